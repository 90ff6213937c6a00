// The order among a plan's jobs.
#pragma once

#include "model/diagnostics.hpp"
#include "plan/plan_data.hpp"

namespace hpclaunch {

/// Fills in the stored jobs' `needs`. Reports unknown jobs, circles, and outputs that a job uses
/// without needing their job.
void link_needs(PlanData& plan, Diagnostics& diagnostics);

}  // namespace hpclaunch
