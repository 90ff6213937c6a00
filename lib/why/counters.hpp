// What the counters of a job's nodes say about its failure. Pure.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hpclaunch/node_record.hpp"
#include "verdict/diagnosis.hpp"

namespace hpclaunch::why {

/// One node, as `hpclaunch-workload inspect` found it.
struct NodeReading {
  NodeCounters counters{};
  /// By name: the ports that are down, and the interfaces that have no hardware.
  std::set<std::string> down_parts{};
  std::set<std::string> virtual_parts{};
  /// The faults that are certain, in words.
  std::vector<std::string> faults{};
  std::vector<std::string> addresses{};
};

/// No value for a document that is damaged, or of a later release.
std::optional<NodeReading> read_node_reading(const std::string& document,
                                             std::chrono::system_clock::time_point now);

/// What was known of a node before this reading.
struct NodePast {
  std::optional<NodeCounters> counters{};
  std::optional<std::chrono::system_clock::time_point> booted{};
  /// Another job's failure was put down to it since it booted, which may explain a high count.
  bool was_suspected = false;
  /// When Slurm last took it out of service before the job. A repair may unplug its cables.
  std::optional<std::chrono::system_clock::time_point> taken_out{};
};

/// A counter's rise is put down to a job only if the readings around it are at most this far apart,
/// not counting the job's own time.
inline constexpr std::chrono::days longest_unwatched(7);

/// `NodeFault::words` has this for every fault of a link.
constexpr const char* link_went_down = "its link went down";

struct CounterFindings {
  std::vector<verdict::NodeFault> faults{};
  /// Rises that may have nothing to do with the job, or with any one node.
  std::vector<verdict::NodeFault> doubts{};
};

/// Counters have no times. A rise is since the node's last reading before the job, or else since it
/// booted, by comparison with the other nodes that were read. `readings` may include nodes that
/// were not the job's, for that comparison. `facts` needs `nodes` and `started`.
///
/// A link that is up again may have been down while its node was idle, so it is a fault only if it
/// fits `from_log`, the job's diagnosis without any counters.
CounterFindings compare_counters(const std::vector<NodeReading>& readings,
                                 const std::map<std::string, NodePast>& past,
                                 const verdict::JobFacts& facts,
                                 const verdict::Diagnosis& from_log);

/// The readings that may replace their nodes' last ones. A rise that is not among `faults` may
/// explain another job, so its node keeps the reading from before it.
std::vector<NodeReading> readings_to_store(std::vector<NodeReading> readings,
                                           const std::map<std::string, NodePast>& past,
                                           const std::vector<verdict::NodeFault>& faults);

}  // namespace hpclaunch::why
