// Real Slurm behind a real sshd, for the life of an object. docs/sandbox.md describes its folder.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "hpclaunch/host.hpp"
#include "support/files.hpp"

namespace hpclaunch::test {

/// Runs the source tree's sandbox script.
CommandResult run_sandbox_script(const std::vector<std::string>& arguments);

/// A daemon is `sshd`, `munged`, `slurmctld`, a node such as `n1`, or with accounting `slurmdbd` or
/// `mariadbd`. Everything but `shell` and `exec` throws when it fails.
class Sandbox {
 public:
  /// Takes further arguments for `up`, such as `{"--accounting", "--nodes", "2"}`. The variable
  /// `HPCLAUNCH_SLURM_PREFIX` names another installation of Slurm.
  explicit Sandbox(const std::vector<std::string>& up_arguments = {});
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  [[nodiscard]] const std::filesystem::path& dir() const { return dir_.path(); }
  [[nodiscard]] std::filesystem::path cluster_file() const { return dir_ / "cluster.yaml"; }

  /// Runs bash in `dir()` on this machine, with Slurm's commands aimed at the sandbox.
  CommandResult shell(std::string script) const;

  /// Returns when the daemon is gone. Its jobs or logins go on, as after a real restart.
  void stop(const std::string& daemon) const;
  /// Returns when the daemon listens.
  void start(const std::string& daemon) const;
  [[nodiscard]] pid_t pid(const std::string& daemon) const;

  /// With `--network`: injects a fault such as `{"rate", "n2", "50"}`, or heals with `{"heal"}`.
  void fault(const std::vector<std::string>& words) const;
  /// With `--network`: runs a command on `login` or a node, with a login's environment.
  CommandResult exec(const std::string& host, const std::vector<std::string>& command) const;

 private:
  TempDir dir_;
};

}  // namespace hpclaunch::test
