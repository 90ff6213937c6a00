// What a series of runs shows: since when a job fails, whether it flips, and which nodes keep
// appearing. Pure. Runs come newest first.
#pragma once

#include <span>

#include "history/archive.hpp"

namespace hpclaunch::history {

/// How many runs a report's trends and the search for nodes look at.
constexpr std::size_t recent_runs = 30;

/// Fills in `history`, whose job, suite, cluster and shape are set. `is_whole` says that no earlier
/// run exists. False when the job has failed for so long that the first bad run is not among these.
bool trace(JobHistory& history, std::span<const Digest> runs, const Listing& listing,
           bool is_whole);

/// Worst first.
std::vector<RepeatOffender> repeat_offenders(std::span<const Digest> runs);

}  // namespace hpclaunch::history
