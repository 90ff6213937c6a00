// What each node still needs before it can be judged. Pure.
#pragma once

#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// After this many bad tests that cannot be blamed on one node, retesting stops. One that hangs or
/// fails counts twice, since it may cost a timeout.
inline constexpr int most_fruitless_tests = 8;

class Needs {
 public:
  Needs(const std::vector<TestResult>& tests, const NodeScores& scores,
        const std::vector<int>& pool, int min_passes);

  [[nodiscard]] bool has_no_pair(int node) const;
  [[nodiscard]] bool was_slow_in(int node, MetricId metric) const;
  /// Whether the node needs another test alone. With very noisy values, as on shared cores, a fault
  /// that comes and goes looks like luck. The node is then tested only until its good tests
  /// outnumber its bad ones.
  [[nodiscard]] bool lacks_tests_alone(int node) const;
  [[nodiscard]] bool lacks_pairs(int node) const;
  /// The node's next pair must leave its switch, because only such pairs go badly. After just one
  /// bad crossing, any good pair will do.
  [[nodiscard]] bool must_cross(int node) const;
  /// The node's crossings are in doubt, but it does well alone and within its switch.
  [[nodiscard]] bool is_good_within_switch(int node) const;
  /// How often the two were tested together.
  [[nodiscard]] int meetings(int node, int other) const;
  /// Too few other pairs have run to judge the speed of the node's pairs.
  [[nodiscard]] bool lacks_comparison(int node) const;
  /// The node was flagged in its latest round, on that round alone, and so gets one more test.
  [[nodiscard]] bool has_second_chance(int node) const;

 private:
  [[nodiscard]] const NodeScore& record(int node) const { return scores_.records[node]; }
  [[nodiscard]] const ByMetric<Threshold>& thresholds(int node) const {
    return scores_.thresholds[scores_.fleet.nodes[node].type];
  }
  /// More tests would settle nothing, because the node has no good partner or no peers.
  [[nodiscard]] bool is_stuck(int node, MetricId metric) const;
  /// The node has yet to pass `passes` tests, or to make up for its bad ones.
  [[nodiscard]] bool lacks(int node, MetricId metric, int passes) const;

  const std::vector<TestResult>& tests_;
  const NodeScores& scores_;
  int min_passes_;
  int passes_in_pairs_;
};

}  // namespace hpclaunch::nodes
