// What Slurm's refusals and pending reasons mean, from the table of causes.
#pragma once

#include <string_view>

#include "model/records.hpp"
#include "verdict/causes.hpp"

namespace hpclaunch::verdict {

/// How the reason of a stop order for such a job begins. Slurm's reason follows.
inline constexpr std::string_view can_never_start = "it can never start: ";

/// The last row of sbatch's refusals takes any message.
const Cause& cause_of_refusal(std::string_view message);

/// What to change after sbatch refused a job with this message.
std::string_view fix_for_refusal(std::string_view message);

/// Why a pending job will not start; null when it may in time.
const Cause* obstacle_for(const SlurmJob& job);

}  // namespace hpclaunch::verdict
