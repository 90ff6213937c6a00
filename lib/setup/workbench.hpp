// One connection to a cluster, and the small jobs that the set-up commands run on it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/run.hpp"
#include "shell/remote.hpp"

namespace hpclaunch::setup {

/// Which of several jobs `sbatch --test-only` accepts.
struct Admission {
  /// The index of the first job that Slurm would take.
  std::optional<std::size_t> accepted{};
  /// Why it would not take those before it.
  std::vector<std::string> refusals{};
};

class Workbench {
 public:
  /// Jobs get the partition, account, container and variables of `like`, but none of its checks.
  Workbench(const Cluster& cluster, const Job& like, std::stop_token stop);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }

  /// One task on each node, for five minutes, outside any container.
  [[nodiscard]] Job command_job(const std::string& name, const std::string& command,
                                int nodes = 1) const;
  /// A small checked allreduce, in the container if there is one.
  [[nodiscard]] Job workload_job(int nodes) const;
  /// After the site's rules and the built-in defaults. Throws `InputError`.
  [[nodiscard]] Job planned(const Job& job) const;

  /// With Slurm found, and setup.sh ready for use.
  [[nodiscard]] shell::Program program() const;
  /// The calls below throw `ClusterError`.
  shell::Reply run(const shell::Program& program,
                   std::chrono::minutes timeout = std::chrono::minutes(4));
  /// `USER on HOST`. Needs no Slurm.
  std::string identify();
  /// As `run`, even after a stop.
  void clean_up(const shell::Program& program);
  /// Submits nothing.
  Admission try_jobs(const std::vector<Job>& jobs);
  /// Runs them apart from the user's runs, and leaves files only when one did not pass.
  /// `inspect` is called while the files are still there.
  Report run_jobs(const std::string& purpose, const std::vector<Job>& jobs, WaitOptions options,
                  const std::function<void(const Report&)>& inspect = {});

 private:
  Cluster cluster_;
  Job base_;
  shell::Remote remote_;
  std::stop_token stop_;
};

}  // namespace hpclaunch::setup
