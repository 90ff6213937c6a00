// Where Slurm's commands run: this machine, or a login node over SSH.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace hpclaunch {

struct Command {
  /// The program, looked up on the host's PATH, and its arguments. Any byte but NUL arrives intact.
  std::vector<std::string> argv{};
  /// Standard input. The command sees end of file after it, and may see only a part when the
  /// connection breaks.
  std::string input{};
  /// The time limit of the whole call, connecting included. Time spent in a `Prompt` is not
  /// counted.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  /// Ends the call early, as the timeout does.
  std::stop_token stop{};
};

enum class Ending {
  exited,       ///< `code` is the exit status; 127 when the program was not found.
  signalled,    ///< `code` is the signal's number.
  not_started,  ///< It certainly did not run, and trying again may help.
  refused,      ///< It certainly did not run, and no retry will help, as with a bad host key.
  unknown,      ///< It may have run, or still be running. Never repeat it blindly.
};

struct CommandResult {
  Ending ending = Ending::unknown;
  int code = 0;
  /// Only what the command wrote: nothing from the login shell's start-up files.
  std::string out{};
  std::string err{};
  /// For `not_started`, `refused` and `unknown`: what happened and what to change.
  std::string problem{};

  [[nodiscard]] bool succeeded() const { return ending == Ending::exited && code == 0; }
};

/// One thread at a time may use a host.
class Host {
 public:
  virtual ~Host() = default;

  /// Runs a command and waits for it. Failures are results, not exceptions. A remote host connects
  /// on first use, keeps that one connection, and connects again on the call after it broke.
  virtual CommandResult run(const Command& command) = 0;
};

/// Asks the user for a passphrase, password or one-time code. `echo` says whether the answer may be
/// shown. No value means that the user gave up.
using Prompt = std::function<std::optional<std::string>(const std::string& question, bool echo)>;

enum class Transport { libssh, openssh };

struct SshOptions {
  /// An ssh_config alias, or `[user@]host[:port]`.
  std::string destination{};
  /// Read in place of the user's and the system's ssh_config, as by `ssh -F`.
  std::filesystem::path config{};
  Transport transport = Transport::libssh;
  /// Leave this empty for unattended use: a login that needs an answer is then refused.
  Prompt prompt{};
};

std::unique_ptr<Host> local_host();
std::unique_ptr<Host> ssh_host(SshOptions options);

}  // namespace hpclaunch
