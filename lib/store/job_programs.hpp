// The guard and the stand-in for srun, which run inside each job. A run holds those of each release
// that submitted a job of it, so that a new launcher's jobs never run under an old guard.
#pragma once

#include <string>

#include "shell/remote.hpp"

namespace hpclaunch::store {

/// Of this release's guard.
std::string guard_path(const std::string& run_path);

/// Puts them in the run's folder, unless they are there. `program` must be using that run.
void publish_guard(shell::Program& program, const std::string& run_path);

}  // namespace hpclaunch::store
