// What a cluster says about itself.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "setup/workbench.hpp"

namespace hpclaunch::setup {

struct Partition {
  std::string name{};
  bool is_default = false;
  bool is_up = false;
  std::string time_limit{};
  int nodes = 0;
  /// Those that are running jobs or could.
  int usable_nodes = 0;
  /// The most on one node.
  int gpus = 0;

  /// `4 nodes, 8 GPUs each, up to 4:00:00`.
  [[nodiscard]] std::string describe() const;
};

struct Survey {
  /// Of Slurm's commands: `23.02.7`, and 2302. Empty and 0 when it could not be read.
  std::string version{};
  int release = 0;
  /// Slurm's words when the controller did not answer; the rest is then not to be trusted.
  std::string controller_failure{};
  std::string cluster_name{};
  /// No value when the cluster keeps no accounts; empty when the database answers.
  std::optional<std::string> accounting_failure{};
  /// The default comes first in both.
  std::vector<Partition> partitions{};
  std::vector<std::string> accounts{};
  std::set<std::string> mpi_plugins{};
  /// The site's `MpiDefault`. Empty when that is `none`.
  std::string default_mpi{};
  bool has_pyxis = false;
  /// Those of the container runtimes and build tools that a job would find on the login node.
  std::set<std::string> programs{};

  /// Null when there is none. An empty name means the default.
  [[nodiscard]] const Partition* partition(const std::string& name) const;
};

/// Throws `ClusterError`.
Survey survey_site(Workbench& bench);

}  // namespace hpclaunch::setup
