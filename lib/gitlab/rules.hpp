// GitLab's `rules`, and the older `only` and `except` in the same form.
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
bool has_rules(const Stanza& job);
/// Its `rules`; else its `only` and `except`, or what GitLab assumes without them.
std::vector<Rule> rules_of(const Stanza& job, const Pipeline& pipeline, Repository& repository,
                           Notes& notes);

/// By its `if` and `exists`.
bool applies(const Rule& rule, const Lookup& lookup);
/// Without a push event, GitLab takes every path to have changed.
bool depends_on_changes(const Rule& rule, bool has_push_event);

struct RuleMatch {
  /// Null when the job is not in the pipeline.
  const Rule* rule = nullptr;
  /// When not empty, the job is in it only if one of these paths changed.
  std::vector<Definition> changes{};
};

RuleMatch first_match(const std::vector<Rule>& rules, const Lookup& lookup, bool has_push_event);

}  // namespace hpclaunch::gitlab
