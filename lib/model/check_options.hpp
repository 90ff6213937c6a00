// The rules for the options that a job gives to sbatch and srun.
#pragma once

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

/// Checks `sbatch`, `srun` and a script's directives, each alone and against the job's keys.
void check_options(const Job& job, Diagnostics& diagnostics);

}  // namespace hpclaunch
