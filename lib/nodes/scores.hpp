// Weighs all tests so far. Pure, and worked out afresh after each round, so that a later test can
// change what an earlier one means.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/fabric.hpp"
#include "nodes/threshold.hpp"

namespace hpclaunch::nodes {

/// How one value of a passing test compares with those of the node's peers.
struct Mark {
  /// The median iteration is below the threshold.
  bool is_slow = false;
  /// It is slow by three times the tolerance, which luck causes more rarely.
  bool is_very_slow = false;
  /// The median is good, but the mean or the tail is not.
  bool has_stalled = false;
  bool is_fast = false;

  [[nodiscard]] bool is_bad() const { return is_slow || has_stalled; }
};

/// One node's tests of one metric. A test that broke counts under its `main_metric`.
struct Tally {
  int good = 0;
  /// The bad tests that its partner or a switch does not explain.
  std::vector<int> bad{};
  /// Those bad tests that can only be this node's fault.
  std::vector<int> firm{};
  /// It has given a wrong value that nothing else explains. No number of good tests outweighs that.
  bool was_wrong = false;
  /// The node was faster than its peers. It must repeat that before they are held to its speed.
  bool was_fast = false;
  /// The odds of a fault in this node against luck (odds.hpp). For `pair_metric` they include the
  /// crossings.
  double odds = 0;
  /// How many good tests it takes to make up for the bad ones.
  double owed = 0;
};

struct NodeScore {
  /// Every test that the node took part in.
  std::vector<int> tests{};
  ByMetric<Tally> tallies{};
  /// `healthy` here means only that the node is not flagged.
  NodeVerdict verdict = NodeVerdict::healthy;
  /// For a flagged node: the bad tests that flagged it, how many of that kind went well, and their
  /// metric.
  std::vector<int> proof{};
  int good_despite_proof = 0;
  MetricId slow_metric = pair_metric;

  [[nodiscard]] bool is_flagged() const { return verdict != NodeVerdict::healthy; }
  /// The number of good tests. A crossing uses the node's own link too, so it also counts for
  /// `pair_metric`.
  [[nodiscard]] int good_for(MetricId metric) const;
  /// Its good tests do not outnumber its bad ones, or luck is an unlikely excuse for those.
  [[nodiscard]] bool is_in_doubt(MetricId metric) const;
  /// In doubt about nothing, and has passed alone and in a pair.
  [[nodiscard]] bool is_clear() const;
};

struct NodeScores {
  /// The fleet, with the switches that were inferred. `faults` and `votes` refer to these.
  Fleet fleet{};
  /// For the tests' `medians`, `means` and `tails`.
  Thresholds thresholds{};
  Thresholds mean_thresholds{};
  Thresholds tail_thresholds{};
  /// By test.
  std::vector<ByMetric<Mark>> marks{};
  /// By node.
  std::vector<NodeScore> records{};
  std::vector<SwitchFault> faults{};
  /// By switch, without the tests that a flagged node or a fault explains.
  std::vector<SwitchVote> votes{};
};

/// `tests` are in the order of their rounds. One-way tests count for and against nobody.
NodeScores weigh(const Fleet& fleet, const std::vector<TestResult>& tests);

/// Wrong, hung or failed.
bool is_broken(const TestResult& test);

}  // namespace hpclaunch::nodes
