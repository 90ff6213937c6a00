// The variables that one GitLab job sees, by GitLab's order of precedence.
#pragma once

#include "gitlab/job_keys.hpp"

namespace hpclaunch::gitlab {

struct JobVariables {
  /// All the job's variables, including `CI_JOB_NAME` and `CI_JOB_STAGE`.
  Scope scope;
  /// The names that the job sets, itself or through its bases, its rules or a plain `export`.
  std::set<std::string> own{};
  /// Variables that refer to themselves, as `PATH: bin:$PATH` does, and so need a value from
  /// outside the pipeline.
  Definitions from_outside{};
  ShellEffects shell{};
  /// For each mapped variable that shell code computes, a hash of that code and of its inputs.
  std::map<std::string, std::string> computations{};

  /// Whether the pipeline sets the variable in any way.
  [[nodiscard]] bool has(const std::string& name) const {
    return scope.find(name) != nullptr || from_outside.contains(name) ||
           shell.computed.contains(name);
  }
};

/// Every variable that the job may set: under `variables`, in its matrix and in any of its rules.
Definitions own_variables(const PipelineJob& job);

/// The job's `variables` with the cell's over them, without those that `--var` overrides.
Definitions written_variables(const PipelineJob& job, const Cell& cell, const Context& context,
                              Notes& notes);
Definitions inherited_globals(const PipelineJob& job, const Context& context);

/// `from_rules` is the `variables` map of the rule that starts the job, and may be null. With
/// `drops_shell_code`, the job's shell code will not run, so its `export` lines are read here.
JobVariables variables_of(const PipelineJob& job, const Cell& cell, const NodePtr& from_rules,
                          bool drops_shell_code, const Context& context, Notes& notes);

/// Notes each name in the definition that is neither defined, computed nor GitLab's own.
void note_undefined_names(const Definition& definition, const JobVariables& variables,
                          Notes& notes);

/// Moves the variables that refer to themselves out of `definitions`, with a note for each.
Definitions take_self_references(Definitions& definitions, Notes& notes);

}  // namespace hpclaunch::gitlab
