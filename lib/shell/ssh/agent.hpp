// Logging in with the keys in ssh-agent.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shell/descriptor.hpp"
#include "shell/ssh/session.hpp"

namespace hpclaunch::ssh {

/// A public key or certificate in SSH's wire format.
using KeyBlob = std::string;

KeyBlob blob_of(ssh_key key);
bool is_certificate_for(const KeyBlob& certificate, const KeyBlob& key);

/// A proxy between libssh and ssh-agent. libssh's own agent client has no timeout, dies of SIGPIPE
/// when the agent does, ignores IdentitiesOnly, and stops at the first key that it cannot use. The
/// proxy shows it one key at a time, and forwards only requests to sign.
class Agent {
 public:
  /// An agent that cannot be reached has no keys. Throws `Failure` at the deadline.
  Agent(const Config& config, const Deadline& deadline);

  [[nodiscard]] const std::vector<KeyBlob>& keys() const { return keys_; }

  /// Offers `shown`, which is `key` or a certificate for it, and returns an `SSH_AUTH_` code.
  int log_in(Session& session, const KeyBlob& shown, const KeyBlob& key, Deadline& deadline);

 private:
  std::optional<std::string> request(std::string_view message, const Deadline& deadline);

  shell::Descriptor socket_;
  shell::Descriptor proxy_socket_;
  std::vector<KeyBlob> keys_;
};

}  // namespace hpclaunch::ssh
