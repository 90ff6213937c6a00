// The baselines that a new run is judged against, and accepting a run's figures as new ones.
#pragma once

#include "history/archive.hpp"
#include "history/commits.hpp"

namespace hpclaunch::history {

/// Fills in a new plan's `default_partition`, `older_jobs` and `tracks`. Each track goes on from
/// the last run that stored it, so the usual night reads one earlier plan.
void place_in_history(StoredPlan& plan, const CommitOrder& order, Archive& archive);

/// For the named jobs, or with none for all that missed a baseline. Throws `InputError` when there
/// is nothing to accept.
Acceptance acceptance_of(const RunRecord& run, const StoredPlan& plan,
                         const std::vector<std::string>& jobs);

}  // namespace hpclaunch::history
