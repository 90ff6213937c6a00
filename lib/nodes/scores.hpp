// Weighs all tests so far. Pure, and worked out afresh after each round, so that a later test can
// change what an earlier one means.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/fabric.hpp"
#include "nodes/threshold.hpp"

namespace hpclaunch::nodes {

/// How one figure of a passing test compares with its peers'.
struct Mark {
  /// By the median iteration.
  bool is_slow = false;
  /// By three times the tolerance, which luck does more rarely.
  bool is_very_slow = false;
  /// The median is good, but the mean or the tail is not.
  bool has_stalled = false;
  bool is_fast = false;

  [[nodiscard]] bool is_bad() const { return is_slow || has_stalled; }
};

/// One node's tests of one figure. A test that gave no figure counts under its `main_figure`.
struct Tally {
  int good = 0;
  /// The bad tests that its partner or a switch does not explain.
  std::vector<int> bad{};
  /// Those of them in which nothing else is in doubt.
  std::vector<int> firm{};
  /// It has given a wrong value that nothing else explains. No number of good tests outweighs that.
  bool was_wrong = false;
  /// It has beaten its peers, which it must repeat before they are held to that.
  bool was_fast = false;
  /// For a fault of this node against luck (odds.hpp). Those of `pair_busbw` take in the crossings.
  double odds = 0;
  /// How many good tests it takes to make up for the bad ones.
  double owed = 0;
};

struct NodeScore {
  /// All that it took part in.
  std::vector<int> tests{};
  ByMetric<Tally> tallies{};
  /// `healthy` here means only that it is not accused.
  NodeVerdict verdict = NodeVerdict::healthy;
  /// The tests behind the accusation, how many like them went well, and their figure.
  std::vector<int> proof{};
  int good_despite_proof = 0;
  Metric slow_metric = pair_metric;

  [[nodiscard]] bool is_flagged() const { return verdict != NodeVerdict::healthy; }
  /// A crossing uses the node's own link too, so it speaks for `pair_busbw`.
  [[nodiscard]] int good_for(Metric metric) const;
  /// Its good tests do not outnumber its bad ones, or luck is an unlikely excuse for those.
  [[nodiscard]] bool is_in_doubt(Metric metric) const;
  /// In doubt about nothing, and has passed alone and in a pair.
  [[nodiscard]] bool is_clear() const;
};

struct NodeScores {
  /// With the switches that were inferred. `faults` and `votes` go by these.
  Fleet fleet{};
  /// For the tests' `figures`, `means` and `tails`.
  Thresholds thresholds{};
  Thresholds mean_thresholds{};
  Thresholds tail_thresholds{};
  /// By test.
  std::vector<ByMetric<Mark>> marks{};
  /// By node.
  std::vector<NodeScore> records{};
  std::vector<SwitchFault> faults{};
  /// By switch, without the tests that an accused node or a fault explains.
  std::vector<SwitchVote> votes{};
};

/// `tests` are in the order of their rounds. One-way tests count for and against nobody.
NodeScores weigh(const Fleet& fleet, const std::vector<TestResult>& tests);

/// Wrong, hung or failed.
bool is_broken(const TestResult& test);

}  // namespace hpclaunch::nodes
