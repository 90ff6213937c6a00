// Chooses the next round's tests. Pure.
#pragma once

#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

struct RoundLimits {
  /// By node.
  std::vector<bool> is_available{};
  /// No later round could follow up on a doubt that this one raises.
  bool is_last = false;
  /// How many tests of each kind a node is to pass before it is left alone.
  int min_passes = 1;
};

/// A node is tested at most once alone, and with at most one partner. Empty when the search is
/// over.
std::vector<TestTarget> plan_round(const Fleet& fleet, const std::vector<TestResult>& tests,
                                   const NodeScores& scores, const RoundLimits& limits);

}  // namespace hpclaunch::nodes
