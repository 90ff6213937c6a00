// Host key checks by OpenSSH's rules. libssh's own skip `@revoked` lines, negated patterns,
// HostKeyAlias and every file but the first.
#pragma once

#include <libssh/libssh.h>

#include <string>
#include <vector>

#include "shell/ssh/config.hpp"

namespace hpclaunch::ssh {

/// What the known_hosts files say about one destination.
class KnownHosts {
 public:
  /// Throws `Refusal` when a list of revoked keys cannot be read.
  explicit KnownHosts(const Config& config);

  [[nodiscard]] std::vector<std::string> key_types() const;

  /// Throws `Refusal` unless the server's key is known and not revoked.
  void verify(ssh_session session) const;

 private:
  struct Entry {
    std::string marker;
    std::string type;
    std::string key;
    std::string file;
    int line = 0;
    /// The entry names the host with no port. ssh accepts it for any port that has no entry of its
    /// own.
    bool is_portless = false;
  };

  void read_known(const std::string& file, const std::string& bare_name);
  void read_revoked(const std::string& file);

  std::string name_;
  std::string user_file_;
  bool ssh_may_know_more_;
  std::vector<Entry> entries_;
};

}  // namespace hpclaunch::ssh
