// Checks a job, whether it came from a file or from C++.
#pragma once

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

void check_job(const Job& job, Diagnostics& diagnostics);

/// Absolute, or under the home folder on the cluster.
bool is_cluster_path(std::string_view path);

/// Starts with `/`, `.` or the output folder of another job.
bool is_mount_path(std::string_view path);

/// What pyxis takes before the first colon of a mount.
bool is_mount_source(std::string_view source);

/// Relative, and with no `..`.
bool is_inner_path(std::string_view path);

}  // namespace hpclaunch
