// Runner jobs: those whose GitLab runner, such as Jacamar CI, passes `before_script` and `script`
// to sbatch, with the options from a variable. Their code runs once, as the batch script, in a
// checkout.
#pragma once

#include "gitlab/job_variables.hpp"

namespace hpclaunch::gitlab {

/// The variables that may hold the job's sbatch options. Empty unless it is a runner job.
std::vector<std::string> scheduler_variables(const PipelineJob& job, const Context& context);

struct RunnerScript {
  /// Shell lines that enter the job's copy of the checkout and export its variables.
  std::string prologue{};
  std::string code{};
  /// For the `files` key.
  std::vector<std::string> files{};
  ScriptFacts facts{};
};

/// Throws `InputError` when part of the job's code is in a file that was not read.
RunnerScript runner_script(const PipelineJob& job, const JobVariables& variables,
                           const Context& context);

struct RunnerOptions {
  std::vector<std::string> sbatch{};
  /// GitLab's `timeout`, if it is shorter than the options' time limit; otherwise empty.
  std::string walltime{};
  /// Whether the job's time limit is known to be within its `timeout`.
  bool keeps_timeout = false;
};

/// `words` are the options with `${NAME}` references kept, and `filled` the same with the defined
/// ones expanded. Throws `InputError` for options that a suite refuses.
RunnerOptions runner_options(const PipelineJob& job, const std::vector<std::string>& words,
                             const std::vector<std::string>& filled);

}  // namespace hpclaunch::gitlab
