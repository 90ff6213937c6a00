// Jobs whose runner gives `before_script` and `script` to sbatch itself, with the options in a
// variable, as Jacamar CI does. Their code runs once, as the batch script, in a checkout.
#pragma once

#include "gitlab/job_variables.hpp"

namespace hpclaunch::gitlab {

/// The variables that may hold the job's sbatch options. Empty when it is no such job.
std::vector<std::string> scheduler_variables(const Stanza& job, const Context& context);

struct RunnerScript {
  /// Enters the job's copy of the checkout.
  std::string prologue{};
  std::string code{};
  /// For the `files` key.
  std::vector<std::string> files{};
  ScriptFacts facts{};
};

/// Throws `InputError` when the code is not known in full.
RunnerScript runner_script(const Stanza& job, const JobVariables& variables,
                           const Context& context);

struct RunnerOptions {
  std::vector<std::string> sbatch{};
  /// GitLab's `timeout`, where that ends the job before Slurm would. Else empty.
  std::string walltime{};
  /// Whether the job can run no longer than its `timeout`.
  bool keeps_timeout = false;
};

/// `words` keep their references, and `filled` has the defined ones filled in. Throws `InputError`
/// for options that a suite cannot take.
RunnerOptions runner_options(const Stanza& job, const std::vector<std::string>& words,
                             const std::vector<std::string>& filled);

}  // namespace hpclaunch::gitlab
