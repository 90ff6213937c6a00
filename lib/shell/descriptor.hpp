// File descriptors that close themselves. Each function that creates one throws `std::system_error`
// on failure.
#pragma once

#include <string>
#include <utility>

namespace hpclaunch::shell {

class Descriptor {
 public:
  Descriptor() = default;
  /// Takes ownership of what `open`, `socket` or the like returned, which must be close-on-exec.
  /// For -1, throws with the current `errno`.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  /// -1 when closed, which `poll` skips.
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close();
  void make_nonblocking() const;

  /// Appends what is there now to `text`, without waiting. Closes at end of file.
  void read_available(std::string& text);

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe make_pipe();

std::pair<Descriptor, Descriptor> make_socket_pair();

}  // namespace hpclaunch::shell
