// From the evidence to verdicts and their reasons. Pure.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Fills in the report's `nodes`, `fabric` and `tests` and the figures of its `types`, which must
/// be there, and adds to its `notes`. Why an untested node was not tested is left to the caller.
void report_findings(const Fleet& fleet, const std::vector<TestResult>& tests,
                     const NodeScores& scores, NodeReport& report);

}  // namespace hpclaunch::nodes
