// The values of a run's secrets, which live only in the launcher's memory.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "hpclaunch/job.hpp"
#include "model/stored_plan.hpp"

namespace hpclaunch::run {

class Secrets {
 public:
  /// For a run opened without its suite: only the environment is left to ask.
  Secrets() = default;
  explicit Secrets(const std::vector<Job>& jobs);

  /// As `NAME=VALUE`. Throws `InputError` when one is missing or empty.
  [[nodiscard]] std::vector<std::string> of(const StoredJob& job) const;

 private:
  /// By job and name.
  std::map<std::pair<std::string, std::string>, std::string> given_;
};

/// The variables that a job must not inherit from the shell that calls sbatch.
std::set<std::string> withheld_names(const Cluster& cluster, const StoredPlan& plan);

}  // namespace hpclaunch::run
