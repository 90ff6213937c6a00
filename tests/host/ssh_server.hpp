// A real sshd on loopback, behind a link that a test can cut or freeze.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "hpclaunch/host.hpp"
#include "shell/descriptor.hpp"
#include "support/files.hpp"

namespace hpclaunch::test {

/// Runs a local program and returns its output. Throws unless it succeeds.
std::string run_tool(const std::vector<std::string>& argv);

/// Makes a key pair, and returns the private key's path.
std::string make_key(const std::filesystem::path& path, std::vector<std::string> options = {});

/// The type and base64 of the key at `path`.
std::string public_key(const std::string& path);

std::string user_name();

/// Whether the condition comes true within ten seconds.
bool eventually(const std::function<bool()>& condition);

/// Sets an environment variable for its own lifetime.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  std::string name_;
  std::optional<std::string> before_;
};

/// Starts `sshd -i` for each connection, so settings apply from the next one on. Its folder is the
/// login's home, and holds `host_key`, `key`, `authorized_keys` and `known_hosts`, which match.
class SshServer {
 public:
  static constexpr const char* password = "open sesame";

  explicit SshServer(const std::string& login_shell = "bash");
  ~SshServer();

  [[nodiscard]] std::string path(const std::string& name) const { return home_ / name; }
  [[nodiscard]] int port() const { return port_; }
  /// As known_hosts spells it.
  [[nodiscard]] std::string name() const;

  /// sshd_config lines that override the defaults.
  void configure(const std::string& lines) const;
  /// Offers `methods`, as AuthenticationMethods spells them; PAM checks `password`.
  void require(const std::string& methods) const;

  /// An ssh_config block for `alias` in which `lines` override the defaults.
  [[nodiscard]] std::string client_block(const std::string& alias,
                                         const std::string& lines = "") const;
  /// A host for the alias `cluster`, with `more` after its block.
  [[nodiscard]] std::unique_ptr<Host> host(Transport transport, const std::string& lines = "",
                                           Prompt prompt = {}, const std::string& more = "") const;

  [[nodiscard]] int connections() const { return connections_; }
  [[nodiscard]] int open_connections();
  [[nodiscard]] std::string log() const { return read_file(path("log")); }

  void drop_connections();
  /// The connections that exist stay open, and carry nothing any more.
  void freeze_connections();
  /// Freezes them once the clients have sent about that many more bytes.
  void freeze_after(size_t bytes);
  void freeze_new_connections(bool frozen) { born_frozen_ = frozen; }
  void stop_listening();
  void start_listening();

 private:
  class Link;

  void accept_one(const std::string& sshd);

  TempDir home_;
  std::string login_shell_;
  shell::Descriptor listener_;
  int port_ = 0;
  std::atomic<int> connections_ = 0;
  std::atomic<bool> born_frozen_ = false;
  std::mutex mutex_;
  std::list<std::unique_ptr<Link>> links_;
  std::jthread acceptor_;
};

}  // namespace hpclaunch::test
