// Plans and reports the rows of `network_tests`, which follow the search for bad nodes. Pure, and
// worked out afresh from the stored tests after each round.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/network_tests.hpp"
#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

struct NetworkState {
  const Fleet& fleet;
  /// The tests of the search for bad nodes, and what they showed.
  const std::vector<TestResult>& search;
  const NodeScores& scores;
  /// The network's own tests so far, in the order of their rounds.
  const std::vector<TestResult>& tests;
  /// By node: whether it can be tested now, and the most nodes that a job with it may have.
  std::vector<bool> is_available;
  std::vector<int> largest_job;
};

/// The sum of the rows' `most_rounds`.
int most_network_rounds();

/// The next round's tests. Those that share nodes fit in one job. Empty when all is done.
std::vector<TestTarget> plan_network(const NetworkState& state);

/// Adds the tests and what they found to a report that has the search's. With `is_final`, a node
/// that still lacks a test is no longer healthy.
void report_network(const NetworkState& state, bool is_final, NodeReport& report);

/// Leaves all nodes in doubt that were in one of the network's `tests` when it gave a wrong value,
/// unless the report knows one of them to be `wrong`. No later pass makes up for it.
void report_wrong_values(const Fleet& fleet, const std::vector<TestResult>& tests,
                         NodeReport& report);

}  // namespace hpclaunch::nodes
