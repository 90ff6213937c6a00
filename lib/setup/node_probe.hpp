// doctor's checks of the compute nodes: one short job, on all the nodes that Slurm can give it at
// once.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/setup.hpp"
#include "setup/workbench.hpp"

namespace hpclaunch::setup {

inline constexpr const char* apptainer_fix = "load apptainer 1.1 or later in job_setup";
inline constexpr const char* long_queue_fix =
    "try again when the queue is shorter, with another partition, or with a longer --max-pending";

struct NodeProbe {
  int least_nodes = 1;
  int most_nodes = 1;
  /// How many the partition has; 0 when that is not known.
  int listed_nodes = 0;
  /// The workload program's path. Empty leaves it out.
  std::string program{};
  /// Jobs run the program in a container, so it need not start outside one.
  bool is_in_container = false;
  /// The container runtime's program. Empty leaves it out.
  std::string runner{};
};

/// The checks `nodes` and `job_names`, and those of `workload` and `containers` that the nodes
/// decide. Throws `ClusterError`.
std::vector<SiteCheck> probe_nodes(Workbench& bench, const NodeProbe& probe,
                                   const WaitOptions& options);

/// The reason, the last lines of the log, and the log's path.
std::string describe_failure(const Outcome& outcome);

}  // namespace hpclaunch::setup
