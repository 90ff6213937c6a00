// What all inspections of a check show, node by node and against each node's peers. Pure.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

/// The sum of one node's inspections.
struct InspectedNode {
  /// A counter, over the steps in which it rose by enough to matter.
  struct Rise {
    int steps = 0;
    std::int64_t total = 0;
    /// The total, in multiples of the least rise that matters in those steps.
    double strength = 0;
    std::set<int> partners{};
  };
  struct Part {
    std::string kind{};
    std::map<std::string, std::string> values{};
    std::map<std::string, Rise> rises{};
    /// The highest readings, since the steps of a round are not stored in the order of time.
    std::optional<std::map<std::string, std::int64_t>> counters{};

    /// Empty when unknown.
    [[nodiscard]] std::string value(const std::string& key) const;
  };
  struct Finding : Inspection::Finding {
    int steps = 0;
    int last_step = 0;
  };

  /// How many inspections it has had. Each workload step gives one.
  int steps = 0;
  bool has_passed_uninspected = false;
  /// By name.
  std::map<std::string, Part> parts{};
  /// By part and id.
  std::map<std::pair<std::string, std::string>, Finding> findings{};
  /// The other nodes of the pairs in which it was inspected.
  std::set<int> partners{};
  /// The NICs that carried the data of its pairs, as `TestResult::nics` names them.
  std::set<std::string> used_nics{};
};

class Inspections {
 public:
  explicit Inspections(const Fleet& fleet) : fleet_(fleet), nodes_(fleet.nodes.size()) {}

  void add(const std::vector<TestResult>& tests);
  /// Removes the values that `add` would not change, which are nearly all after a node's first
  /// inspection. That keeps the records of a large check small.
  void drop_known_values(std::vector<TestResult>& tests) const;
  /// Adds parts, findings and notes. The report's `nodes` and `types` must be there.
  void report_on(NodeReport& report) const;

 private:
  const Fleet& fleet_;
  std::vector<InspectedNode> nodes_;
};

/// Inspected nodes that are compared with each other, and the report on them.
struct PeerGroup {
  const Fleet& fleet;
  /// All of the fleet's, by index.
  const std::vector<InspectedNode>& nodes;
  std::vector<int> members;
  NodeReport& report;

  /// Whether `count` members are the majority. What those share is no single node's fault.
  [[nodiscard]] bool is_most(std::size_t count) const {
    return count >= 2 && 2 * count > members.size();
  }
  /// Whether `count` members with one symptom are too few to point to a switch, a rack or a batch
  /// of hardware.
  [[nodiscard]] bool is_rare(std::size_t count) const {
    return count <= std::max<std::size_t>(1, members.size() / 100);
  }
  /// Null when the node has no such part.
  [[nodiscard]] const InspectedNode::Part* part_of(int node, const std::string& name) const;
  [[nodiscard]] std::string names_of(const std::set<int>& some) const {
    return fleet.hosts(some).to_string();
  }

  void add_finding(int node, const std::string& part, NodeVerdict verdict, std::string words,
                   std::string next_step) const;
  /// `words` follow `nodes of type T`.
  void add_note(const std::string& words) const;
};

/// A finding's node, part and id.
using FindingKey = std::tuple<int, std::string, std::string>;

/// Reports the values in which a member differs from most. Returns what it has reported, with a
/// value's key as the id.
std::set<FindingKey> report_differences(const PeerGroup& group);

/// The least rise of the counter that matters in a step of this length. 0 when none does.
double least_rise(const std::string& counter, double seconds);
void report_rises(const PeerGroup& group);

}  // namespace hpclaunch::nodes
