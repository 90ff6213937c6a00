// The artifacts of earlier jobs, which GitLab unpacks in a job's checkout. They matter to the jobs
// whose own code is carried over (runner_jobs.hpp): without them, one could test something else.
#pragma once

#include "gitlab/needs.hpp"

namespace hpclaunch::gitlab {

/// Leaves out each job whose artifacts cannot be brought to it. False when there is no new one.
bool leave_out_jobs_that_lack_artifacts(std::vector<ClusterJob>& jobs, const Context& context,
                                        Notes& notes);

/// A cluster job's artifacts are copied from its output folder, and another job's are sent as
/// `files`. Comes after `add_needs`.
void pass_artifacts(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
