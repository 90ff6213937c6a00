// Detects runs of an older commit, which must stay out of history.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "history/archive.hpp"

namespace hpclaunch::history {

/// What the caller knows of a new run's commit: `OpenOptions::older_commit` and `is_ancestor_of`.
struct CommitOrder {
  std::optional<bool> is_older;
  std::function<std::optional<bool>(const std::string&)> is_ancestor_of;
};

/// A short hash matches the full hash that starts with it.
bool is_same_commit(const std::string& a, const std::string& b);

/// The plan's jobs that the main line has already run at a later commit. Each job is decided alone,
/// since quick jobs may run at each push while the nightly's commit is still being built. If every
/// job that has run before is older, the jobs that are new count as older too.
std::set<std::string> older_jobs(const StoredPlan& plan, const CommitOrder& order, Archive& archive,
                                 const Listing& listing);

}  // namespace hpclaunch::history
