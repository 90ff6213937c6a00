// GitLab unpacks earlier jobs' artifacts into a job's checkout. A job whose own shell code is
// imported (runner_jobs.hpp) must get them too, or it could pass while testing something else.
#pragma once

#include "gitlab/needs.hpp"

namespace hpclaunch::gitlab {

/// Leaves out each job that receives artifacts which cannot be passed on. Returns whether it left
/// out any job that was still in.
bool leave_out_jobs_that_lack_artifacts(std::vector<ClusterJob>& jobs, const Context& context,
                                        Notes& notes);

/// Gives each job its artifacts: a cluster job's are copied from that job's output folder, and any
/// other job's are sent as `files`. Call it after `add_needs`.
void pass_artifacts(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
