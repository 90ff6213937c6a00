// Brings a job's artifacts to this machine.
#pragma once

#include <filesystem>

#include "run/driver.hpp"

namespace hpclaunch::run {

/// Writes below `folder` and nowhere else, whatever the cluster sends and whatever links are there.
/// Returns the job's patterns that matched nothing. Safe to repeat.
std::vector<std::string> fetch_artifacts(Driver& driver, std::size_t job,
                                         const std::filesystem::path& folder);

}  // namespace hpclaunch::run
