// What must be the same for two runs of a job to be comparable.
#pragma once

#include <string>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// Words such as `nodes=2`. The code under test (command, image, variables) is no part of it: a
/// change there is what history is meant to catch.
std::string shape_of(const Job& job);

}  // namespace hpclaunch
