// What srun's lines in a log tell of a step's tasks.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace hpclaunch::verdict {

/// One line such as `srun: error: n2: task 1: Exited with exit code 7`.
struct TaskExit {
  std::vector<std::string> nodes{};
  /// As a shell gives it, with 128 added to a signal; -1 for words that we do not know.
  int code = 0;
  /// Its place among the lines.
  std::size_t line = 0;
  /// It ended so because Slurm was ending the step.
  bool was_stopped = false;
};

/// The tasks of one step that did not end well, in the order in which srun heard of them.
using FailedStep = std::vector<TaskExit>;

/// Oldest first. Lines about other nodes than the job's are left out, as it only quotes them.
std::vector<FailedStep> failed_steps_in(const std::vector<std::string>& lines,
                                        const std::vector<std::string>& job_nodes);

/// The first that failed of its own accord, or null.
const TaskExit* first_to_fail(const FailedStep& step);

}  // namespace hpclaunch::verdict
