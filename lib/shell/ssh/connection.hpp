// What a transport provides: a login, and programs started over it.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "hpclaunch/host.hpp"
#include "shell/deadline.hpp"

namespace hpclaunch::ssh {

using shell::Deadline;

/// A failure that trying again may mend. It never leaves this module.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A failure that lasts until someone acts.
class Refusal : public Failure {
 public:
  using Failure::Failure;
};

/// One remote program. No call waits longer than a `Deadline::slice`. Destruction ends the
/// program's input and leaves it running.
class Channel {
 public:
  virtual ~Channel() = default;

  /// Queues bytes for its standard input.
  virtual void send(std::string_view bytes) = 0;
  /// Moves input and output along. Throws `Failure` once all that will ever come has been read.
  virtual void pump() = 0;
  /// What it has written so far. Callers may consume it.
  virtual std::string& out() = 0;
  virtual std::string& err() = 0;
  [[nodiscard]] virtual std::optional<int> exit_status() const = 0;
};

/// A finished login. It must outlive its channels.
class Connection {
 public:
  virtual ~Connection() = default;

  /// Has the login shell run `command`. Does not wait: failures show in `Channel::pump`.
  virtual std::unique_ptr<Channel> open(const std::string& command) = 0;
};

/// Logs in, and remembers what helps with the next login.
class Connector {
 public:
  virtual ~Connector() = default;

  /// Postpones the deadline by the time spent in prompts. Throws `Failure`.
  virtual std::unique_ptr<Connection> connect(Deadline& deadline) = 0;
};

std::unique_ptr<Connector> libssh_connector(SshOptions options);
std::unique_ptr<Connector> openssh_connector(SshOptions options);

}  // namespace hpclaunch::ssh
