// Every reason that hpclaunch knows for a job not to pass: how it shows, whose it is, what to do.
#pragma once

#include <chrono>
#include <span>
#include <string_view>

#include "hpclaunch/report.hpp"

namespace hpclaunch::verdict {

/// The text that a cause's signature is matched against.
enum class Source {
  records,      ///< None: the cause follows from exit codes and the job's own records.
  sbatch,       ///< sbatch's refusal.
  pending,      ///< Why the job is pending.
  state,        ///< The job's last state.
  node_reason,  ///< Why a node is out of service.
  slurm_line,   ///< A line that Slurm wrote in the log.
  output,       ///< What the job wrote as it failed. Anyone can write it, so it only steers advice.
  workload,     ///< The reason in a workload's result.
};

struct Cause {
  /// Stored, and shown in JSON, so it never changes.
  std::string_view id;
  Owner owner;
  /// Words that follow "1 job" or "2 jobs" in the summary.
  std::string_view meaning;
  std::string_view next_step;
  Source source = Source::records;
  /// An RE2 pattern, and a text that it must find.
  std::string_view signature{};
  std::string_view sample{};
  /// `retries` repeats a job that failed for this cause.
  bool retryable = false;
  /// For a refusal: the cluster is too small for the job.
  bool about_size = false;
  /// For a pending reason: how long it must last before the job is given up.
  std::chrono::seconds must_last{2};
};

std::span<const Cause> all_causes();

/// Null for an id that this release does not know.
const Cause* cause_named(std::string_view id);
/// The first row of that source whose signature is in `text`, or null.
const Cause* cause_in(Source source, std::string_view text);

/// Whether the owner is a node, the network or the site.
bool is_clusters(Owner owner);

}  // namespace hpclaunch::verdict
