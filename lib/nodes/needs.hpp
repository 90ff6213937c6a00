// What each node still needs before it can be judged. Pure.
#pragma once

#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Bad tests that count against no one node, after which more of them will settle nothing. One that
/// hangs or fails counts twice, since it may cost a time-out.
inline constexpr int most_fruitless_tests = 8;

class Needs {
 public:
  Needs(const std::vector<TestResult>& tests, const NodeScores& scores,
        const std::vector<int>& pool, int min_passes);

  [[nodiscard]] bool has_no_pair(int node) const;
  [[nodiscard]] bool was_slow_in(int node, Metric metric) const;
  /// Where the figures are this noisy, as on shared cores, a fault that comes and goes cannot be
  /// told from luck. So it is only tested until its good tests outnumber its bad ones.
  [[nodiscard]] bool lacks_tests_alone(int node) const;
  [[nodiscard]] bool lacks_pairs(int node) const;
  /// Only its crossings go badly. After one of them, any good pairs will make up for it.
  [[nodiscard]] bool must_cross(int node) const;
  /// If it is in doubt, then only about crossing.
  [[nodiscard]] bool is_good_within_switch(int node) const;
  [[nodiscard]] int meetings(int node, int other) const;
  /// Its pairs passed, but with no others to compare them to.
  [[nodiscard]] bool lacks_comparison(int node) const;
  /// It is accused by one round, and has had no other since.
  [[nodiscard]] bool has_second_chance(int node) const;

 private:
  [[nodiscard]] const NodeScore& record(int node) const { return scores_.records[node]; }
  [[nodiscard]] const ByMetric<Threshold>& thresholds(int node) const {
    return scores_.thresholds[scores_.fleet.nodes[node].type];
  }
  /// More tests would settle nothing: it has no good partner, or no peers.
  [[nodiscard]] bool is_stuck(int node, Metric metric) const;
  /// It has not passed `passes` tests and made up for its bad ones.
  [[nodiscard]] bool lacks(int node, Metric metric, int passes) const;

  const std::vector<TestResult>& tests_;
  const NodeScores& scores_;
  int min_passes_;
  int passes_in_pairs_;
};

}  // namespace hpclaunch::nodes
