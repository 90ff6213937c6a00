// Rules as tags. Each tag stands for one kind of pipeline, such as a schedule with DAILY=1, and a
// job has the tag when GitLab would start it there.
#pragma once

#include "gitlab/rules.hpp"

namespace hpclaunch::gitlab {

struct PipelineKind {
  std::string tag{};
  /// Such as `a schedule with DAILY=1`.
  std::string description{};
  bool has_push_event = false;
  /// GitLab's predefined variables. The pipeline's own variables override these.
  std::map<std::string, std::string> predefined{};
  /// The variables that the pipeline is started with. These override all others.
  std::map<std::string, std::string> settings{};
  /// The `variables` of the workflow rule that lets it run; may be null.
  NodePtr workflow_variables{};
};

struct KindSearch {
  /// The rules of each cluster job.
  std::vector<const std::vector<Rule>*> rules{};
  std::vector<Rule> workflow{};
  Definitions globals{};
  /// The `--var` values.
  Definitions given{};
  /// The variables for which no values are tried: those that `--var` or a job sets.
  std::set<std::string> fixed{};
};

/// Returns the usual kinds (push, merge request, tag, schedule), plus, for each rule's condition, a
/// kind with the fewest settings that meet it. Kinds that `workflow: rules` rejects are left out.
std::vector<PipelineKind> find_pipeline_kinds(const KindSearch& search, Notes& notes);

/// The result of a job's rules over all kinds of pipeline.
struct Selection {
  /// The tags of the kinds that start the job, plus `manual` if any kind leaves that to a person.
  std::vector<std::string> tags{};
  std::vector<Definition> changes{};
  /// The `when`, `variables`, `allow_failure` and `needs` on which all matching rules agree.
  std::map<std::string, NodePtr> overrides{};
};

/// Evaluates a job's rules in each kind. `own` has the variables that override the workflow's: the
/// job's and the `--var` values.
Selection select(const std::vector<Rule>& rules, const Definitions& globals, const Definitions& own,
                 const std::vector<PipelineKind>& kinds, Notes& notes);

/// The workflow rules' `variables`, if they are the same in all kinds. Otherwise warns, and returns
/// none.
Definitions shared_workflow_variables(const std::vector<PipelineKind>& kinds, Notes& notes);

}  // namespace hpclaunch::gitlab
