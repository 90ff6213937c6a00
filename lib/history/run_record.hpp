// What history needs of one run, and its cache: the run folder's `summary` file.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hpclaunch/history.hpp"
#include "store/state.hpp"

namespace hpclaunch::history {

/// Node lists are in Slurm's short form.
struct Try {
  Verdict verdict = Verdict::pending;
  std::string nodes{};
  std::string suspects{};
};

struct JobRecord {
  std::string shape{};
  /// Never empty. The last decides.
  std::vector<Try> tries{};
  /// The folder of the last one.
  int attempt = 1;
  /// Neither a drill nor emulated.
  bool is_real = true;
  /// Those of one size only where they had a limit.
  std::map<std::string, double> metrics{};
  std::map<std::string, Baseline> baselines{};
  /// The metrics for which the run's plan holds a track.
  std::vector<std::string> tracked{};
  /// The main line had already run it at a later commit.
  bool is_older = false;
  /// How it failed: the metrics that were outside their limits, or else the cause in a few words
  /// that stay the same from night to night.
  std::set<std::string> missed{};
  std::string cause{};
  Owner owner = Owner::unknown;

  [[nodiscard]] Verdict verdict() const { return tries.back().verdict; }
  /// It has a place in the job's history.
  [[nodiscard]] bool counts() const { return is_real && is_final(verdict()); }
};

struct RunRecord {
  /// Its name in `run_dir`.
  std::string folder{};
  std::string token{};
  RunSummary summary{};
  /// When its last job ended.
  std::int64_t ended_ms = 0;
  /// By name. It may hold only those that were asked for.
  std::map<std::string, JobRecord> jobs{};
  /// These two are as in the plan.
  std::optional<std::chrono::system_clock::time_point> commit_time{};
  std::string default_partition{};

  /// Null unless it has the job on this cluster and in this shape. `default_now` is the cluster's
  /// default partition, as last known.
  [[nodiscard]] const JobRecord* find(const std::string& job, const std::string& cluster,
                                      const std::string& shape,
                                      const std::string& default_now) const;
  /// Whether that job of this run is part of the main line's history.
  [[nodiscard]] bool feeds_history(const JobRecord& job) const {
    return summary.branch.empty() && !job.is_older;
  }
};

/// Naming the default partition changes a job's shape as text, and nothing in how it runs.
bool is_same_shape(const std::string& a, const std::string& b,
                   const std::string& default_partition);

/// Jobs that will never be submitted get their verdicts here.
RunRecord record_of(store::RunState state, const store::RunFolder& folder);

std::string encode_record(const RunRecord& digest);
/// From the file's first line, its last, and any of those between. No value when they are damaged
/// or of another release.
std::optional<RunRecord> decode_record(const std::vector<std::string_view>& lines);
/// How the job's line begins.
std::string line_start_for(const std::string& job);

/// Figures that are the baseline from a time on.
struct Acceptance {
  struct Figures {
    std::string shape{};
    std::map<std::string, double> metrics{};
  };

  /// Of the run whose figures they are.
  std::string token{};
  std::string suite{};
  std::string cluster{};
  std::int64_t time_ms = 0;
  std::map<std::string, Figures> jobs{};
  /// The branch for which alone it holds; empty for the main line.
  std::string branch{};
};

std::string encode_acceptance(const Acceptance& acceptance);
/// Throws `ClusterError` when the file is damaged.
Acceptance decode_acceptance(const std::string& text, const std::string& path);

}  // namespace hpclaunch::history
