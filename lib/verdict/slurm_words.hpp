// What Slurm's messages and reasons mean, and what to do about them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "model/records.hpp"

namespace hpclaunch::verdict {

/// What to change after sbatch refused a job with this message.
std::string_view fix_for_refusal(std::string_view message);

/// The refusal says that the cluster is too small for the job.
bool is_about_size(std::string_view message);

struct Obstacle {
  /// How long the reason must last before it is believed.
  std::chrono::seconds patience;
  std::string_view fix;
};

/// No value when the pending job may start in time.
std::optional<Obstacle> obstacle_for(const SlurmJob& job);

/// The state that Slurm's last message in a log tells of, such as `TIMEOUT`; empty without one.
std::string state_told_by_log(std::string_view log_tail);

/// The node that srun says it lost, or nothing.
std::string node_lost_in_log(std::string_view log_tail);

/// The nodes of the first task that srun says failed of its own accord, as a node list.
std::string nodes_blamed_by_log(std::string_view log_tail);

}  // namespace hpclaunch::verdict
