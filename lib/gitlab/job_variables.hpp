// The variables that one GitLab job sees, by GitLab's order of precedence.
#pragma once

#include "gitlab/job_keys.hpp"

namespace hpclaunch::gitlab {

struct JobVariables {
  /// All of them, with the job's name and stage.
  Scope scope;
  /// Those that the job sets, itself or through its bases, its rules or a plain `export`.
  std::set<std::string> own{};
  /// Written in terms of themselves, which gives a value only when one comes from outside.
  Definitions from_outside{};
  ShellEffects shell{};
  /// For each mapped variable that shell code computes, that code and the values that it reads.
  std::map<std::string, std::string> computations{};

  /// Whether the pipeline sets it in any way.
  [[nodiscard]] bool has(const std::string& name) const {
    return scope.find(name) != nullptr || from_outside.contains(name) ||
           shell.computed.contains(name);
  }
};

/// All that the job may set: under `variables`, in its matrix and in its rules.
Definitions own_variables(const Stanza& job);

/// The job's `variables`, then the cell's, less those that the command line overrides.
Definitions written_variables(const Stanza& job, const Cell& cell, const Context& context,
                              Notes& notes);
Definitions inherited_globals(const Stanza& job, const Context& context);

/// `from_rules` is the `variables` map of the rule that starts the job, and may be null. Shell code
/// counts only when it `is_dropped`; otherwise it sets its variables as the job runs.
JobVariables variables_of(const Stanza& job, const Cell& cell, const NodePtr& from_rules,
                          bool is_dropped, const Context& context, Notes& notes);

/// Notes each name in the definition that is neither defined, computed nor GitLab's own.
void note_undefined_names(const Definition& definition, const JobVariables& variables,
                          Notes& notes);

/// Moves the variables that refer to themselves out of `definitions`, with a note for each.
Definitions take_self_references(Definitions& definitions, Notes& notes);

}  // namespace hpclaunch::gitlab
