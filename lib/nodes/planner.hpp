// Chooses the next round's tests. Pure.
#pragma once

#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

struct RoundLimits {
  /// By node.
  std::vector<bool> is_available{};
  /// This is the last round, so it should start no test whose result would need a follow-up.
  bool is_last = false;
  /// How many tests of each kind a node is to pass before it is left alone.
  int min_passes = 1;
};

/// The next round's tests: for each node, at most one alone and one partner. Empty when the search
/// is over.
std::vector<TestTarget> plan_round(const Fleet& fleet, const std::vector<TestResult>& tests,
                                   const NodeScores& scores, const RoundLimits& limits);

}  // namespace hpclaunch::nodes
