// GitLab's `rules`. The older `only` and `except` are converted to rules.
#pragma once

#include "gitlab/expression.hpp"
#include "gitlab/pipeline.hpp"

namespace hpclaunch::gitlab {

struct Rule {
  Location where{};
  /// The text of the condition; empty without one.
  std::string written{};
  Expression condition{};
  std::vector<Definition> changes{};
  /// `compare_to` makes `changes` count even in a pipeline that no push started.
  bool always_compares = false;
  bool files_exist = true;
  std::string when{};
  /// The rule's map, for the keys that it overrides. Null for a rule made from `only` or `except`.
  NodePtr keys{};
};

/// Throws `InputError` for a condition that GitLab would refuse.
std::vector<Rule> read_rules(const NodePtr& rules, Repository& repository, Notes& notes);

/// Whether the job itself says in which pipelines it runs.
bool has_rules(const PipelineJob& job);
/// The job's `rules`; else its `only` and `except`, or GitLab's defaults for them, as rules.
std::vector<Rule> rules_of(const PipelineJob& job, const Pipeline& pipeline, Repository& repository,
                           Notes& notes);

/// Whether the rule's `if` and `exists` hold. Its `changes` are not considered.
bool applies(const Rule& rule, const Lookup& lookup);
/// Whether the rule's `changes` can keep it from matching. Without a push event, GitLab treats
/// every path as changed.
bool depends_on_changes(const Rule& rule, bool has_push_event);

struct RuleMatch {
  /// The rule that starts the job; null when the job is not in the pipeline.
  const Rule* rule = nullptr;
  /// When not empty, the job is in the pipeline only if one of these paths changed.
  std::vector<Definition> changes{};
};

RuleMatch first_match(const std::vector<Rule>& rules, const Lookup& lookup, bool has_push_event);

}  // namespace hpclaunch::gitlab
