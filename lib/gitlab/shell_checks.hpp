// Warnings about what a job loses because the import runs no shell code.
#pragma once

#include "gitlab/job_variables.hpp"

namespace hpclaunch::gitlab {

/// Warns that `before_script`, `script` and `after_script` are dropped. Returns a reason to leave
/// the job out for each needed value that they compute, except those in `unresolved`, which `--var`
/// can give. `script` is null when the batch script was not read.
std::vector<Diagnostic> check_runner_code(const JobVariables& variables, const ScriptFacts* script,
                                          const std::vector<UnresolvedVariable>& unresolved,
                                          const Mapping& mapping, Notes& notes);

/// Warns of variables that the batch script reads and nothing defines, and of any mention of a
/// retry.
void check_batch_script(const ScriptFacts& script, const JobVariables& variables,
                        const Mapping& mapping, Notes& notes);

}  // namespace hpclaunch::gitlab
