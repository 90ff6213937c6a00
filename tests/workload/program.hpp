// Runs the real hpclaunch-workload on real MPI, and reads its result.
#pragma once

#include <string>
#include <vector>

#include "support/sandbox.hpp"

namespace hpclaunch::test {

struct WorkloadRun {
  int code = 0;
  std::string out;
  std::string err;
  /// Empty when none was written, as are the next three.
  std::string document;
  std::string verdict;
  std::string reason;
  /// As `RANK@NODE`.
  std::vector<std::string> suspects;
  /// What else the run left beside the document.
  std::vector<std::string> litter;

  /// These take a JSON pointer, and throw when the document lacks it.
  [[nodiscard]] double number(const std::string& pointer) const;
  [[nodiscard]] std::string text(const std::string& pointer) const;
  /// An object's keys.
  [[nodiscard]] std::vector<std::string> keys(const std::string& pointer) const;
};

/// Shell words that plant a fault of faulty_mpi.cpp, to put before the program.
std::string with_fault(const std::string& fault);

/// `launcher` is shell words. In all of these, an empty `program` is the one that gets installed.
WorkloadRun run_locally(const std::string& launcher, const std::string& prefix,
                        const std::string& arguments, const std::string& program);

/// Under mpirun, with rank R on a node called nR. `prefix` is shell words before the program.
WorkloadRun run_ranks(int ranks, const std::string& arguments, const std::string& prefix = "",
                      const std::string& program = "");

/// With no launcher.
WorkloadRun run_alone(const std::string& arguments, const std::string& prefix = "");

/// With one rank on each of the sandbox's four nodes.
WorkloadRun run_on_slurm(const Sandbox& sandbox, const std::string& arguments,
                         const std::string& prefix = "",
                         const std::string& srun_flags = "--mpi=pmix --kill-on-bad-exit=1",
                         const std::string& program = "");

}  // namespace hpclaunch::test
