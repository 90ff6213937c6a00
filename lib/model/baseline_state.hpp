// The state of a baseline, as one run hands it to the next.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/job.hpp"
#include "hpclaunch/report.hpp"

namespace hpclaunch {

/// The history of one metric of one job, reduced to what a baseline needs. Each new run stores it,
/// and the next run continues from that copy, so it survives when old runs are pruned.
struct BaselineState {
  /// The values whose mean is the baseline; and the latest passing values, which give the noise.
  std::vector<double> basis{};
  std::vector<double> recent{};
  /// The state includes the runs created up to `through_ms`, and the acceptances up to
  /// `accepted_ms`.
  std::int64_t through_ms = 0;
  std::int64_t accepted_ms = 0;
  /// The first run that missed the baseline after the last one that met it.
  std::string first_bad_run{};
  std::string first_bad_commit{};
  /// The baseline and its limit, computed from `basis` and `recent`.
  Baseline baseline{};
  /// By how many percent the first runs disagreed, when the baseline was taken from only some of
  /// them and no run has met it since. Otherwise 0.
  double disagreement = 0;
  /// Describes the runs that belong in this state but could not be read, as `History::unreadable`
  /// does.
  std::string unreadable{};
  /// There is no baseline, but the unreadable runs might have given one.
  bool baseline_is_unreadable = false;
  /// At most one entry: the state of the branch's own runs, while the main line has no baseline.
  std::vector<BaselineState> of_branch{};
};

/// By metric.
using BaselineStates = std::map<std::string, BaselineState>;

constexpr std::size_t fewest_runs_for_baseline = 5;

inline bool misses(double value, const Baseline& baseline, const HistoryLimit& limit) {
  if (!baseline.limit) return false;
  if (limit.better == HistoryLimit::Better::neither) {
    const double level = baseline.value.value_or(0);
    return std::abs(value - level) > std::abs(*baseline.limit - level);
  }
  return limit.better == HistoryLimit::Better::lower ? value > *baseline.limit
                                                     : value < *baseline.limit;
}

}  // namespace hpclaunch
