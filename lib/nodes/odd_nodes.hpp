// Nodes that differ from their peers in what they should share, such as the workload's version.
// Pure.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

/// Puts the difference first in the reason of each node that differs from most of its type. Such a
/// node is not `healthy`, for it was not tested as they were. With no majority, a note says who has
/// what.
void report_odd_nodes(const Fleet& fleet, const std::vector<TestResult>& tests, NodeReport& report);

}  // namespace hpclaunch::nodes
