// Infers switches from the tests, where Slurm knows no topology. Pure.
#pragma once

#include <vector>

#include "nodes/fabric.hpp"

namespace hpclaunch::nodes {

/// Adds an unnamed switch over each group of nodes that has none, and whose pairs go well within
/// the group and badly outside it. The largest group of a pool gets no switch. These are only
/// guesses, which fabric.cpp confirms or not.
Fleet with_inferred_switches(const Fleet& fleet, const std::vector<TestResult>& tests,
                             const std::vector<PathResult>& paths);

}  // namespace hpclaunch::nodes
