// The rules that a job must keep, however it was made.
#pragma once

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

void check_job(const Job& job, Diagnostics& diagnostics);

/// Absolute, or under the home folder on the cluster.
bool is_cluster_path(std::string_view path);

}  // namespace hpclaunch
