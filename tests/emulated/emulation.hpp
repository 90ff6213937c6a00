// Runs the builds of hpclaunch-workload whose GPU is the test double.
#pragma once

#include "workload/program.hpp"
#include "workload/reference_model.hpp"

namespace hpclaunch::test {

/// `asan`, `tsan`, `asan-mutants` or `tsan-mutants`.
std::string emulated_program(const std::string& build);

/// Shell words to put before such a program. `variables` are words for env.
std::string emulated_prefix(const std::string& variables = "");

/// Shell words that set a variable in one rank.
std::string in_rank(int rank, const std::string& assignment);

/// With no MPI, and rank R on a node called nR. `prefix` is words for env, or from `in_rank`.
WorkloadRun run_emulated(int ranks, const std::string& arguments, const std::string& prefix = "",
                         const std::string& build = "asan");

/// Widths that allow 16-byte loads and that do not, beyond a warp's reach and far below it. In the
/// tables of two rows, runs of uses cover several whole chunks.
ReferenceModel model_for_every_path();

}  // namespace hpclaunch::test
