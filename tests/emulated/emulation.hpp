// Runs the builds of hpclaunch-workload whose GPU is the test double.
#pragma once

#include "workload/program.hpp"
#include "workload/reference_model.hpp"

namespace hpclaunch::test {

/// `asan`, `tsan`, `asan-mutants`, `tsan-mutants` or `other-mpi`.
std::string emulated_program(const std::string& build);

/// Shell words to put before such a program. `variables` are words for env.
std::string emulated_prefix(const std::string& variables = "");

/// Shell words that set a variable in one rank.
std::string in_rank(int rank, const std::string& assignment);

/// With no MPI, and rank R on a node called nR. `prefix` is words for env, or from `in_rank`.
WorkloadRun run_emulated(int ranks, const std::string& arguments, const std::string& prefix = "",
                         const std::string& build = "asan");

/// The same in the ranks whose number matches a shell pattern.
std::string in_ranks(const std::string& pattern, const std::string& assignment);

/// Shell words for `run_emulated` that put `count` ranks on each node, in an environment that does
/// not ask for sockets.
std::string on_cluster(int count = 1);

/// Widths that allow 16-byte loads and that do not, beyond a warp's reach and far below it. In the
/// tables of two rows, runs of uses cover several whole chunks.
ReferenceModel model_for_every_path();

}  // namespace hpclaunch::test
