// Rules as tags. Each tag stands for one kind of pipeline, such as a schedule with DAILY=1, and a
// job has the tag when GitLab would start it there.
#pragma once

#include "gitlab/rules.hpp"

namespace hpclaunch::gitlab {

struct PipelineKind {
  std::string tag{};
  /// `a schedule with DAILY=1`.
  std::string description{};
  bool has_push_event = false;
  /// Under the pipeline's own variables.
  std::map<std::string, std::string> predefined{};
  /// Over them.
  std::map<std::string, std::string> settings{};
  /// The `variables` of the workflow rule that lets it run; may be null.
  NodePtr workflow_variables{};
};

struct KindSearch {
  /// Those of all the cluster jobs.
  std::vector<const std::vector<Rule>*> rules{};
  std::vector<Rule> workflow{};
  Definitions globals{};
  /// The command line's variables.
  Definitions given{};
  /// The names that no pipeline would set: those of the command line, and the jobs' own.
  std::set<std::string> fixed{};
};

/// The usual kinds, and for each condition the fewest settings that meet it, as far as the workflow
/// allows them.
std::vector<PipelineKind> find_pipeline_kinds(const KindSearch& search, Notes& notes);

/// What a job's rules come to.
struct Selection {
  /// `manual` stands in for each kind of pipeline in which someone has to start the job.
  std::vector<std::string> tags{};
  std::vector<Definition> changes{};
  /// What the rules override, where all that match agree: `when`, `variables`, `allow_failure` and
  /// `needs`.
  std::map<std::string, NodePtr> overrides{};
};

/// `own` are the variables that win over the workflow's: the job's and the command line's.
Selection select(const std::vector<Rule>& rules, const Definitions& globals, const Definitions& own,
                 const std::vector<PipelineKind>& kinds, Notes& notes);

/// The workflow's variables that are the same in all kinds. The others are noted.
Definitions shared_workflow_variables(const std::vector<PipelineKind>& kinds, Notes& notes);

}  // namespace hpclaunch::gitlab
