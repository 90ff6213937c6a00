// What a job loses because the import runs no shell code.
#pragma once

#include "gitlab/job_variables.hpp"

namespace hpclaunch::gitlab {

/// Notes the `before_script` and the like that are dropped. Gives the reasons why the job cannot do
/// without them. `script` is null when the batch script was not read. The `open` variables are no
/// such reason.
std::vector<Diagnostic> check_runner_code(const JobVariables& variables, const ScriptFacts* script,
                                          const std::vector<OpenVariable>& open,
                                          const Mapping& mapping, Notes& notes);

/// Notes the names that the script reads and nothing defines, and a retry.
void check_batch_script(const ScriptFacts& script, const JobVariables& variables,
                        const Mapping& mapping, Notes& notes);

}  // namespace hpclaunch::gitlab
