// Opens the socket or proxy under a libssh session. libssh's own code for this looks names up with
// no deadline, runs ProxyJump without the chosen ssh_config, and loses a proxy's error messages.
#pragma once

#include <memory>

#include "shell/descriptor.hpp"
#include "shell/process.hpp"
#include "shell/ssh/askpass.hpp"
#include "shell/ssh/config.hpp"

namespace hpclaunch::ssh {

struct ByteStream {
  shell::Descriptor socket{};
  /// The program at the socket's other end, for ProxyJump and ProxyCommand.
  std::unique_ptr<shell::Process> proxy{};
  /// Answers the proxy's prompts, such as a jump host's password, during the handshake.
  std::unique_ptr<Askpass> askpass{};
};

/// Throws `Failure`.
ByteStream dial(const Config& config, const Prompt& prompt, const Deadline& deadline);

}  // namespace hpclaunch::ssh
