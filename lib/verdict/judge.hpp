// The verdict on an attempt that is over. Passing needs evidence for every part; the lack of a
// record is never taken for success.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/records.hpp"

namespace hpclaunch::verdict {

struct Evidence {
  /// From the queue or from accounting; none when Slurm has forgotten the job.
  std::optional<SlurmJob> slurm{};
  std::optional<Receipt> receipt{};
  std::optional<Started> started{};
  /// These two are of the job's last start.
  std::optional<End> end{};
  std::optional<std::string> result{};
  bool was_requeued = false;
  std::string log_tail{};
  /// For a job with rules for its log, once it has ended.
  LogFindings log{};
  std::optional<StopOrder> stop{};
  /// Nodes that are down now, with Slurm's reason.
  std::map<std::string, std::string> down_nodes{};
  /// The run's cluster was one of several, so a job that is too large for it is skipped.
  bool cluster_was_chosen = false;
  /// By the login node's clock.
  std::optional<std::chrono::seconds> submitted{};
  /// Each names a first bad run: this one, unless an earlier one has missed the baseline.
  Tracks tracks{};
  /// How many of the job's XML files were read, and what failed in them; empty when nothing did.
  std::size_t test_files = 0;
  std::string test_failure{};
};

/// Leaves `Outcome::log` to the caller.
Outcome judge(const Criteria& criteria, const Evidence& evidence);

/// The names in a node list from Slurm; none when it cannot be read.
std::vector<std::string> node_names(const std::string& list);

}  // namespace hpclaunch::verdict
