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
/// Only the main line's runs count, and the one whose token is `own`, which is being reported.
bool trace(JobHistory& history, std::span<const RunRecord> runs, const Listing& listing,
           bool is_whole, const std::string& own = {});

/// That of the newest of the cluster's runs that knew it; empty when none did.
std::string default_partition_in(std::span<const RunRecord> runs, const std::string& cluster);

/// Worst first.
std::vector<RepeatOffender> repeat_offenders(std::span<const RunRecord> runs);

}  // namespace hpclaunch::history
