// Works out the baselines that a new run is judged against, and accepts a run's values as new ones.
#pragma once

#include "history/archive.hpp"
#include "history/commits.hpp"

namespace hpclaunch::history {

/// Fills in a new plan's `default_partition`, `older_jobs` and `tracks`. Each baseline continues
/// from the state that the last run stored, so a normal night reads only one earlier plan.
void place_in_history(StoredPlan& plan, const CommitOrder& order, Archive& archive);

/// Builds the acceptance for the named jobs or, when none is named, for all that missed a baseline.
/// Throws `InputError` when there is nothing to accept.
Acceptance acceptance_of(const RunRecord& run, const StoredPlan& plan,
                         const std::vector<std::string>& jobs);

}  // namespace hpclaunch::history
