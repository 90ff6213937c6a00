// Telling a rerun of an older commit from the main line's next run.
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

/// Also when one is a hash and the other its start.
bool is_same_commit(const std::string& a, const std::string& b);

/// The plan's jobs that the main line has already run at a later commit. It goes job by job, since
/// a suite's quick jobs may run at each push while the nightly's commit is still being built. When
/// that is all of them that have run before, the new ones are included.
std::set<std::string> older_jobs(const StoredPlan& plan, const CommitOrder& order, Archive& archive,
                                 const Listing& listing);

}  // namespace hpclaunch::history
