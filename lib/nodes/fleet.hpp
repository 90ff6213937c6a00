// What the search works on: nodes, their switches, and the tests so far. Each node, switch, type
// and test is known by its index in these lists.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hpclaunch/report.hpp"
#include "hpclaunch/resources.hpp"
#include "nodes/tests.hpp"
#include "verdict/inspection.hpp"

namespace hpclaunch::nodes {

using verdict::Inspection;

inline constexpr int none = -1;

struct Switch {
  std::string name{};
  int parent = none;
  /// For a switch that was inferred from the tests: the round since which it has had these nodes.
  int inferred_in_round = 0;
  /// For a leaf: how many nodes Slurm lists below it, checked or not.
  int node_count = 0;

  [[nodiscard]] bool is_inferred() const { return inferred_in_round > 0; }
};

struct Node {
  std::string name{};
  int type = 0;
  /// Only nodes of one pool can be paired. They share a type, a partition and a network.
  int pool = 0;
  int leaf = none;
};

/// The speeds that the user expects of one type of node, in GB/s. 0 where none was given.
struct ExpectedSpeed {
  ByMetric<double> baseline{};
  ByMetric<double> floor{};
  /// Several nodes of the type run on one host, as in the sandbox without a network. They compete
  /// for its cores, and have no links of their own.
  bool shares_host = false;
  /// All of the baseline's metrics and all floors, by name, for the network's tests.
  std::map<std::string, double> named_baseline{};
  std::map<std::string, double> named_floors{};
  /// From the record, for a type with too few nodes in this check: the median and the lowest of its
  /// healthy nodes.
  ByMetric<double> usual{};
  ByMetric<double> lowest_usual{};

  [[nodiscard]] bool covers(MetricId metric) const { return baseline[metric] + floor[metric] > 0; }
};

/// The nodes and switches of one check. It has nothing to do with lib/fleet, the nodes' record.
struct Fleet {
  std::vector<Node> nodes{};
  std::vector<Switch> switches{};
  /// By type.
  std::vector<ExpectedSpeed> expected_speeds{};
  /// The leaves are blocks, which by design are faster inside than between them.
  bool has_blocks = false;

  /// The names of these nodes, in the order given.
  [[nodiscard]] HostList hosts(const auto& some) const {
    HostList list;
    for (const int node : some) list.names.push_back(nodes[node].name);
    return list;
  }
  [[nodiscard]] bool is_below(int node, int top) const;
  /// The switches above `node` that its traffic leaves on the way to `partner`, lowest first.
  [[nodiscard]] std::vector<int> uplinks(int node, int partner) const;
  /// By node: its position in its pool. Without a topology, nodes at near positions are assumed to
  /// share a switch, as Slurm assumes too.
  [[nodiscard]] std::vector<int> places_in_pools() const;
};

struct NetworkTest;

/// One node alone, or a pair. Only a test of the network has more nodes.
struct TestTarget {
  int first = none;
  int second = none;
  /// Only `first` sends, which tells the direction of a slow link.
  bool is_one_way = false;
  /// The name of the `PartTest` that `first` runs. Empty for a test of the search.
  std::string part_test{};
  /// A row of `network_tests`. Null for any other test.
  const NetworkTest* network = nullptr;
  /// For `rails`. Empty leaves the choice to NCCL or MPI.
  std::string nic{};
  /// The nodes after the first two. For `uplinks` they are pairs too.
  std::vector<int> others{};

  [[nodiscard]] bool is_pair() const { return second != none; }
  [[nodiscard]] int partner_of(int node) const { return node == first ? second : first; }
  [[nodiscard]] std::vector<int> members() const {
    auto all = is_pair() ? std::vector{first, second} : std::vector{first};
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }
};

/// What one run of a part test measured of a GPU, a pair of GPUs or the CPUs.
struct PartReading {
  /// `GPU 3` or `CPU`; empty for the node as a whole. `peer` is the other GPU of a pair.
  std::string part{};
  std::string peer{};
  std::string bus_id{};
  std::map<std::string, double> metrics{};
  /// Good parts with the same `checksum_key` have the same checksum under each name.
  std::map<std::string, std::string> checksums{};
  std::string checksum_key{};
};

struct TestResult : TestTarget {
  int round = 1;
  /// Never `slow`: that takes a comparison with other tests. `error` says nothing about the nodes.
  Verdict verdict = Verdict::passed;
  /// In GB/s, by the median iteration. 0 for a metric that was not measured.
  ByMetric<double> medians{};
  std::string reason{};
  /// By node name.
  std::map<std::string, std::string> suspect_gpus{};
  std::string log{};
  /// As `medians`, but by the mean iteration and by the 99th percentile.
  ByMetric<double> means{};
  ByMetric<double> tails{};
  /// The node that a failure is known to come from, as when its Prolog failed or it went silent.
  int culprit = none;
  /// What nodes of one type should have in common, such as the workload's version: by node name,
  /// then by the property's name.
  std::map<std::string, std::map<std::string, std::string>> properties{};
  /// One with no parts and no findings stands for a step that passed and left none.
  std::vector<Inspection> inspections{};
  std::vector<PartReading> readings{};
  /// An `error` that another run would repeat, such as a missing library.
  bool is_unsupported = false;
  /// For a test on one rail: the time of the fastest call on a few bytes. Else 0.
  double latency_us = 0;
  /// For a pair of the search: the NICs that carried its data.
  std::vector<std::string> nics{};
};

/// The metric that a test of this kind gives on any hardware, and that it counts against if it
/// breaks.
MetricId main_metric(const Fleet& fleet, const TestTarget& target);

}  // namespace hpclaunch::nodes
