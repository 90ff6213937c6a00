// Infers switches from the tests, where Slurm knows no topology. Pure.
#pragma once

#include <vector>

#include "nodes/fabric.hpp"

namespace hpclaunch::nodes {

/// The fleet, with a nameless switch over each group of nodes that are on none, and whose pairs go
/// well among themselves and badly with the rest. The largest group of a pool is the rest.
Fleet with_inferred_switches(const Fleet& fleet, const std::vector<TestResult>& tests,
                             const std::vector<PathResult>& paths);

}  // namespace hpclaunch::nodes
