// The one list of a job's keys, for code that treats them all alike.
#pragma once

#include <string>
#include <string_view>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// Calls `visit(key, pointer to member)` for each key but `workload`, `command` and `script`.
template <class Visit>
void for_each_job_field(Visit visit) {
  visit("options", &Job::options);
  visit("expect", &Job::expect);
  visit("metrics", &Job::metrics);
  visit("reader", &Job::reader);
  visit("must_match", &Job::must_match);
  visit("must_not_match", &Job::must_not_match);
  visit("steps", &Job::steps);
  visit("nodes", &Job::nodes);
  visit("tasks_per_node", &Job::tasks_per_node);
  visit("gpus_per_node", &Job::gpus_per_node);
  visit("gres", &Job::gres);
  visit("cpus_per_task", &Job::cpus_per_task);
  visit("memory", &Job::memory);
  visit("walltime", &Job::walltime);
  visit("exclusive", &Job::exclusive);
  visit("account", &Job::account);
  visit("partition", &Job::partition);
  visit("qos", &Job::qos);
  visit("reservation", &Job::reservation);
  visit("constraint", &Job::constraint);
  visit("comment", &Job::comment);
  visit("nodelist", &Job::nodelist);
  visit("exclude", &Job::exclude);
  visit("container", &Job::container);
  visit("mounts", &Job::mounts);
  visit("workdir", &Job::workdir);
  visit("workload_dir", &Job::workload_dir);
  visit("variables", &Job::variables);
  visit("secrets", &Job::secrets);
  visit("needs", &Job::needs);
  visit("files", &Job::files);
  visit("artifacts", &Job::artifacts);
  visit("template", &Job::templates);
  visit("sbatch", &Job::sbatch);
  visit("srun", &Job::srun);
  visit("retries", &Job::retries);
  visit("allow_failure", &Job::allow_failure);
  visit("tags", &Job::tags);
  visit("changes", &Job::changes);
}

/// The values of `Job::layers` that lie under all of a suite's.
constexpr int built_in_layer = -3;
constexpr int cluster_layer = -2;
constexpr int script_layer = -1;

/// Fills in what `job` leaves unset. Maps merge, and so do secrets; other lists do not.
void apply_defaults(Job& job, const Job& defaults);

/// Where `key` was written; else where the key above it was, or the job; else the job's name.
Location origin_of(const Job& job, const std::string& key);

/// In the order of `Metric::Reduce`.
std::vector<std::string> reduce_names();

bool has_secret(const Job& job, std::string_view name);

/// Roughly the bytes that it takes in memory.
std::size_t approximate_size(const Job& job);

}  // namespace hpclaunch
