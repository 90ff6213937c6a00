// What the stored runs say over time (docs/history.md). Only run folders are read, and Slurm is not
// asked: a job that no launcher has judged yet is unfinished here. The functions that take clusters
// throw `ClusterError` when one cannot be used.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "hpclaunch/report.hpp"

namespace hpclaunch {

/// How a job ended in one run.
struct HistoryPoint {
  std::string run{};
  std::chrono::system_clock::time_point created{};
  std::string commit{};
  Verdict verdict = Verdict::passed;
  /// Those of one size, such as `busbw@64KiB`, only where they had a limit or were asked for.
  std::map<std::string, double> metrics{};
  std::map<std::string, Baseline> baselines{};
  std::vector<std::string> nodes{};
  /// Its figures were accepted as a new baseline.
  bool accepted = false;
};

/// A node that keeps appearing in failures.
struct RepeatOffender {
  std::string node{};
  /// Of the jobs that ran on it.
  int failures = 0;
  int jobs = 0;
};

/// The main line's runs of one job with one suite, cluster and shape. Drills and emulated results
/// are left out.
struct JobHistory {
  /// Oldest first.
  std::vector<HistoryPoint> points{};
  /// When the job has failed since it last passed or was accepted: the first of those runs that
  /// failed as the last one did, and its commit. A fault of the cluster is no failure of the job.
  std::string first_bad_run{};
  std::string first_bad_commit{};
  /// It flips between passing and failing.
  bool flaky = false;
  std::string job{};
  std::string suite{};
  std::string cluster{};
  std::string shape{};
  /// As far as this job alone shows. Worst first.
  std::vector<RepeatOffender> nodes{};
};

struct History {
  /// By the job's name.
  std::map<std::string, JobHistory> jobs{};
  /// Worst first.
  std::vector<RepeatOffender> nodes{};
  /// Which of the suite's runs cannot be read, and what to do about it; empty when all can.
  std::string unreadable{};
};

struct RunSummary {
  std::string run{};
  std::string suite{};
  std::string cluster{};
  std::chrono::system_clock::time_point created{};
  std::string commit{};
  Verdict verdict = Verdict::pending;
  /// How many jobs have each verdict.
  std::map<Verdict, int> jobs{};
  bool pruned = false;
  /// As in `Report`.
  std::string branch{};
  bool older_commit = false;

  [[nodiscard]] bool is_main_line() const { return branch.empty() && !older_commit; }
};

struct HistoryOptions {
  /// Empty means every suite.
  std::string suite{};
  /// Only the newest this many runs.
  std::optional<std::size_t> last{};
  /// For `job_history`: the figures of every size too.
  bool all_sizes = false;
  /// Told why a run cannot be read, which is then left out. Without it, that is a `ClusterError`.
  std::function<void(const std::string&)> on_unreadable{};
  std::stop_token stop{};
};

/// Newest first.
std::vector<RunSummary> list_runs(const std::vector<Cluster>& clusters,
                                  const HistoryOptions& options = {});

/// One history for each suite, cluster and shape that the job has had; the one that ran last comes
/// first. Throws `InputError` when no run has a job of that name.
std::vector<JobHistory> job_history(const std::vector<Cluster>& clusters, const std::string& job,
                                    const HistoryOptions& options = {});

/// Something that is not the same in two runs. A side that lacks it is empty.
struct Change {
  /// The job; empty for the run as a whole.
  std::string job{};
  /// `commit`, `suite`, `cluster`, `verdict`, `shape`, `image`, `drill`, `backend`, `nodes`, or
  /// `version` with the library's name after a space.
  std::string what{};
  std::string before{};
  std::string after{};
};

struct MetricChange {
  std::string job{};
  std::string metric{};
  std::optional<double> before{};
  std::optional<double> after{};
};

struct Comparison {
  /// The runs' names.
  std::string before{};
  std::string after{};
  std::vector<Change> changes{};
  /// Of the jobs that both runs have.
  std::vector<MetricChange> metrics{};
};

Comparison compare(const Report& before, const Report& after);

struct PruneOptions {
  /// Counted from the end of the run's last job.
  std::chrono::seconds older_than = std::chrono::days(30);
  /// Only measure.
  bool dry_run = false;
  std::stop_token stop{};
};

struct PrunedRun {
  std::string run{};
  std::string cluster{};
  std::int64_t files = 0;
  std::int64_t bytes = 0;
  /// Why it was left, in whole or in part; empty when it was pruned.
  std::string kept_because{};
  /// That reason is a fault, and not just that the run is unfinished.
  bool failed = false;
};

/// Removes the logs, output folders and staged files of this user's finished runs, and keeps all
/// that reports and history need. Lists the old runs that were not pruned before, oldest first.
std::vector<PrunedRun> prune(const std::vector<Cluster>& clusters, const PruneOptions& options);

/// The documents of docs/history.md.
std::string to_json(const std::vector<RunSummary>& runs);
std::string to_json(const std::vector<JobHistory>& histories);
std::string to_json(const History& history);
std::string to_json(const Comparison& comparison);
std::string to_json(const std::vector<PrunedRun>& runs);

}  // namespace hpclaunch
