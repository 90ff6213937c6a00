// What srun or mpirun told this process, which is all that it knows before MPI has started.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace hpclaunch::workload {

struct Launch {
  int rank = 0;
  /// How many ranks should take part. Zero when nothing says.
  int ranks = 0;
  /// How many srun or mpirun says that it started. Zero in a batch script's own shell.
  int started_ranks = 0;
  std::string node;
  /// Equal on all ranks of one launch. Empty under a launcher that gives nothing to derive it from.
  std::string id;
  /// The node of each task, in the order of the nodes. Empty where the launcher does not say.
  std::vector<std::string> task_nodes;
  bool by_mpirun = false;
  /// Whether a PMI or PMIx server is offered, through which MPI finds the other ranks.
  bool has_process_manager = false;
  bool has_pmix = false;
  bool was_given_gpus = false;
};

/// `expected_ranks`, unless zero, overrides the environment.
Launch read_launch(int expected_ranks);

/// Slurm's `n[1-3,07],login`. Empty when malformed.
std::vector<std::string> expand_host_list(const std::string& list);

/// The CPUs that this process may run on. Empty when unknown.
std::vector<int> allowed_cpus();

/// The variables that tune MPI and NCCL, sorted. None that may hold a secret.
std::vector<std::pair<std::string, std::string>> tuning_variables();

}  // namespace hpclaunch::workload
