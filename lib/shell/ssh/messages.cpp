#include "shell/ssh/messages.hpp"

#include <array>

#include <fmt/format.h>

#include "shell/ssh/connection.hpp"

namespace hpclaunch::ssh {
namespace {

struct PermanentError {
  std::string_view wording;
  std::string_view fix;
};

// Messages of ssh and libssh that no retry will fix. The first match counts. Neither program
// translates its messages.
constexpr std::array<PermanentError, 13> permanent_errors{{
    {"REVOKED HOST KEY", "Do not connect; ask the site for its new host key."},
    {"revoked by file", "Do not connect; ask the site for its new host key."},
    {"IDENTIFICATION HAS CHANGED",
     "If the site confirms the new key, remove the old one with `ssh-keygen -R` and log in once "
     "with ssh."},
    {"Host key verification failed",
     "Log in once with ssh and compare the fingerprint with the site's, or add the site's key to "
     "known_hosts."},
    {"ssh_askpass: exec(", "Set TMPDIR to a folder where programs may run."},
    {"Too many authentication failures",
     "Name the right key with IdentityFile in ssh_config, and set IdentitiesOnly yes."},
    {"Permission denied (",
     "Check User and IdentityFile in ssh_config. With no terminal, the login needs a key without a "
     "passphrase, a key in ssh-agent, or a live ControlMaster with `transport: openssh`."},
    {"Unable to negotiate", "Allow one of the server's algorithms in ssh_config."},
    {"kex error : no match",
     "Allow one of the server's algorithms in ssh_config, or set `transport: openssh` in the "
     "cluster file."},
    {"administratively prohibited", "The jump host does not forward there; check ProxyJump."},
    {"bad configuration options", "Correct the ssh_config file."},
    {"Bad owner or permissions", "Make the file writable by you alone."},
    {"Can't open user config file", "Correct `ssh_config` in the cluster file."},
}};

}  // namespace

std::string printable_tail(std::string_view text) {
  constexpr size_t most = 2000;
  if (text.size() > most) text.remove_prefix(text.size() - most);
  std::string words;
  for (const char c : text) {
    const bool is_control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
    const bool ends_line = c == '\n' && !words.empty() && words.back() != '\n';
    if (!is_control || ends_line || c == '\t') words += c;
  }
  if (words.ends_with('\n')) words.pop_back();
  return words;
}

std::string with_output(std::string_view what, std::string_view text) {
  const std::string words = printable_tail(text);
  if (words.empty()) return std::string(what);
  return fmt::format("{}:{}{}", what, words.find('\n') == std::string::npos ? ' ' : '\n', words);
}

void throw_failure_or_refusal(const std::string& problem) {
  for (const auto& [wording, fix] : permanent_errors) {
    if (problem.find(wording) != std::string::npos) {
      throw Refusal(fmt::format("{}\n{}", problem, fix));
    }
  }
  throw Failure(problem);
}

}  // namespace hpclaunch::ssh
