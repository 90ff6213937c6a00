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
  /// Those that are up, but held by a reservation, as for maintenance.
  int reserved_nodes = 0;

  /// `4 nodes, 8 GPUs each, up to 4:00:00`.
  [[nodiscard]] std::string describe() const;
};

/// One that is in force now.
struct Reservation {
  std::string name{};
  /// Empty when it has none.
  std::string partition{};
  std::string end{};
  bool is_maintenance = false;
  /// Takes jobs that do not name it.
  bool is_magnetic = false;
};

struct SetupFacts {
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
  /// pyxis does not tell its version. This option came with 0.15.
  bool has_container_env = false;
  /// What `apptainer --version` prints on the login node.
  std::string apptainer_version{};
  /// sinfo's words when it failed, as it does under `PrivateData=nodes` or `partitions`.
  std::string sinfo_failure{};
  /// Under `PrivateData=reservations`, only those that the user may use.
  std::vector<Reservation> reservations{};
  bool shows_only_own_jobs = false;
  /// Those of the container runtimes and build tools that a job would find on the login node.
  std::set<std::string> programs{};

  /// Null when there is none. An empty name means the default.
  [[nodiscard]] const Partition* partition(const std::string& name) const;
  /// `r1 until 2030-01-01T08:00:00, m (maintenance) until ...`.
  [[nodiscard]] std::string describe_reservations() const;
};

/// Whether this text of `apptainer --version` names one before 1.1, which has no `--no-eval`.
bool is_old_apptainer(const std::string& version_line);

/// Throws `ClusterError`.
SetupFacts gather_facts(Workbench& bench);

}  // namespace hpclaunch::setup
