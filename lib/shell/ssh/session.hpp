// A libssh session that never blocks.
#pragma once

#include <libssh/libssh.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "shell/ssh/config.hpp"
#include "shell/ssh/dial.hpp"

namespace hpclaunch::ssh {

struct FreeKey {
  void operator()(ssh_key key) const { ssh_key_free(key); }
};
using Key = std::unique_ptr<ssh_key_struct, FreeKey>;

/// The public key as it stands in a `.pub` file, without its type; empty if there is none.
std::string base64_of(ssh_key key);

class Session {
 public:
  /// Offers the `known_key_types` first, so that the server shows a key that can be checked.
  Session(const Config& config, const std::vector<std::string>& known_key_types, ByteStream stream);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  [[nodiscard]] ssh_session get() const { return session_.get(); }

  /// Does the key exchange. The caller must then verify the host key. Throws `Failure`.
  void handshake(Deadline& deadline);

  /// Repeats a libssh call until it returns something other than `again`. Throws `Failure` at the
  /// deadline and when the connection is lost.
  int await(const std::function<int()>& call, int again, Deadline& deadline);

  /// Handles traffic for at most one poll interval.
  void pump();
  [[nodiscard]] bool is_lost() const;
  /// Why the connection was lost: libssh's message, and the proxy's.
  std::string last_error();

 private:
  struct Free {
    void operator()(ssh_session session) const { ssh_free(session); }
    void operator()(ssh_event event) const { ssh_event_free(event); }
  };

  void set(ssh_options_e option, const std::string& value);
  [[noreturn]] void throw_lost();

  ByteStream stream_;
  std::unique_ptr<ssh_session_struct, Free> session_{ssh_new()};
  std::unique_ptr<ssh_event_struct, Free> event_{ssh_event_new()};
  bool poll_failed_ = false;
};

}  // namespace hpclaunch::ssh
