// Turns the scores into verdicts and their reasons. Pure.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Fills in the report's `nodes`, `fabric` and `tests` and the metrics of its `types`, and adds to
/// its `notes`. The `types` must be listed already. The caller says why an untested node was not
/// tested.
void report_findings(const Fleet& fleet, const std::vector<TestResult>& tests,
                     const NodeScores& scores, NodeReport& report);

}  // namespace hpclaunch::nodes
