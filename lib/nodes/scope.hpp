// Which nodes a check covers, and how they group. Pure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/cluster_info.hpp"
#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

/// A type of node. In an allocation, the counts are what the job holds.
struct Hardware {
  std::string name{};
  int cpus = 0;
  int gpus = 0;
};

struct Pool {
  int type = 0;
  SlurmPartition partition{};
  /// The job's constraint, if these nodes meet it.
  std::string constraint{};
  /// Under `topology/block`, a job stays within one block unless it asks for segments.
  bool has_blocks = false;
};

struct Scope {
  /// Its expected speeds do not have the baseline and the floors yet.
  Fleet fleet{};
  std::vector<Hardware> types{};
  std::vector<Pool> pools{};
  /// The running job whose steps the tests are; empty when they get jobs of their own.
  std::string allocation{};
  std::string reservation{};
};

/// The job that this process runs in, by its environment; empty outside one.
struct OwnJob {
  std::string id{};
  std::string nodes{};
};

/// The query whose answer `make_scope` needs.
ClusterQuery query_for(const Cluster& cluster, const NodeCheckOptions& options,
                       const OwnJob& own_job);

/// Throws `InputError` when the options name what does not exist, or select nothing.
Scope make_scope(const ClusterInfo& info, const Cluster& cluster, const NodeCheckOptions& options,
                 const OwnJob& own_job);

/// By node name: why it cannot be tested now. Nodes that can be tested are left out.
std::map<std::string, std::string> find_obstacles(const Scope& scope, const ClusterInfo& info);

/// Whether a node with these features meets sbatch's `--constraint`, which is read from left to
/// right.
bool meets_constraint(const std::vector<std::string>& features, std::string_view constraint);

}  // namespace hpclaunch::nodes
