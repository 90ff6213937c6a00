// File descriptors that close themselves. Whatever creates one throws `std::system_error`.
#pragma once

#include <string>
#include <utility>

namespace hpclaunch::shell {

class Descriptor {
 public:
  Descriptor() = default;
  /// Takes over the result of a call that made a close-on-exec descriptor; -1 throws its `errno`.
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
