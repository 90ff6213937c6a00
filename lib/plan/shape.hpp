// What must be the same for two runs of a job to be comparable.
#pragma once

#include <string>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// The job's size and workload options, as words such as `nodes=2`. Stored history is found by this
/// text, so it must not change. It leaves out the code under test (command, image, variables),
/// because history is meant to catch a change there.
std::string shape_of(const Job& job);

}  // namespace hpclaunch
