// The baselines that a new run is judged against, and accepting a run's figures as new ones.
#pragma once

#include "history/archive.hpp"

namespace hpclaunch::history {

/// By job, for each metric that has `baseline: history`. Each goes on from the last run that stored
/// it, so the usual night reads one earlier run. With no such metric, nothing is read.
std::map<std::string, Tracks> tracks_for(const store::StoredPlan& plan, Archive& archive);

/// For the named jobs, or with none for all that missed a baseline. Throws `InputError` when there
/// is nothing to accept.
Acceptance acceptance_of(const Digest& run, const store::StoredPlan& plan,
                         const std::vector<std::string>& jobs);

}  // namespace hpclaunch::history
