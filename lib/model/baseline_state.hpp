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

/// What the earlier runs say of one metric of one job. Each run stores it as it is created and the
/// next run goes on from there, so it outlives the runs that it came from.
struct BaselineState {
  /// The figures whose mean is the baseline, and the last passing ones, which give the noise.
  std::vector<double> basis{};
  std::vector<double> recent{};
  /// It has taken in the runs created up to this time, and the acceptances made up to this one.
  std::int64_t through_ms = 0;
  std::int64_t accepted_ms = 0;
  /// The first run to miss the baseline since one met it.
  std::string first_bad_run{};
  std::string first_bad_commit{};
  /// What follows from the figures.
  Baseline baseline{};
  /// By how many percent the first runs disagreed, when the baseline was taken from only some of
  /// them and no run has met it since. Otherwise 0.
  double disagreement = 0;
  /// As `History::unreadable`, of the runs that it should have taken in.
  std::string unreadable{};
  /// There is no baseline, and those runs may well hold one.
  bool baseline_is_unreadable = false;
  /// In a branch's run while the main line has no baseline: one track, of the branch's own runs.
  std::vector<BaselineState> of_branch{};
};

/// By metric.
using BaselineStates = std::map<std::string, BaselineState>;

constexpr std::size_t fewest_runs_for_baseline = 5;

inline bool misses(double figure, const Baseline& baseline, const HistoryLimit& limit) {
  if (!baseline.limit) return false;
  if (limit.better == HistoryLimit::Better::neither) {
    const double level = baseline.value.value_or(0);
    return std::abs(figure - level) > std::abs(*baseline.limit - level);
  }
  return limit.better == HistoryLimit::Better::lower ? figure > *baseline.limit
                                                     : figure < *baseline.limit;
}

}  // namespace hpclaunch
