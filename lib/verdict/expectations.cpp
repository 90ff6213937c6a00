#include "verdict/expectations.hpp"

#include <fmt/format.h>

#include <cmath>

#include "text/figures.hpp"
#include "text/strings.hpp"

namespace hpclaunch::verdict {
namespace {

/// Four digits, or as many as it takes to differ from the limit.
std::string beside_limit(double value, double limit) {
  const auto brief = text::format_figure(value);
  const auto shown = text::parse_number(brief).value_or(limit);
  return shown == limit || (shown < limit) != (value < limit) ? fmt::format("{}", value) : brief;
}

bool is_speed(const Criteria& criteria, const std::string& metric) {
  const auto own = criteria.log.metrics.find(metric);
  return own != criteria.log.metrics.end() ? own->second.is_speed : metric != "ranks";
}

std::string describe_regression(const std::string& metric, double figure, const Track& track) {
  const double level = track.baseline.value.value_or(0);
  const double limit = track.baseline.limit.value_or(0);
  const auto& commit = track.first_bad_commit;
  return fmt::format("{} is {}, {}{} its baseline of {} (the limit is {}); first bad run {}{}",
                     metric, beside_limit(figure, limit),
                     level == 0 ? "" : fmt::format("{:.1f}% ", std::abs(figure / level - 1) * 100),
                     figure < level ? "below" : "above", text::format_figure(level),
                     beside_limit(limit, figure), track.first_bad_run,
                     commit.empty() ? "" : ", commit " + text::short_commit(commit));
}

/// Fills in `Outcome::baselines`, and returns the tracks that apply.
Tracks apply_baselines(const Criteria& criteria, const Tracks& tracks, Outcome& outcome,
                       std::vector<std::string>& remarks) {
  Tracks applied;
  for (const auto& [metric, limits] : criteria.expect) {
    if (!limits.history || !outcome.metrics.contains(metric)) continue;
    const auto track = tracks.find(metric);
    if (outcome.drill || outcome.emulated || track == tracks.end()) {
      remarks.push_back(metric + " is not held against its baseline");
      continue;
    }
    applied.insert(*track);
    const auto& baseline = outcome.baselines[metric] = track->second.baseline;
    if (baseline.limit) continue;
    remarks.push_back(fmt::format("too little history to judge {}: {} of {} passing runs", metric,
                                  baseline.runs, fewest_runs_for_baseline));
  }
  return applied;
}

}  // namespace

void check_expectations(const Criteria& criteria, const Tracks& tracks, Outcome& outcome,
                        std::vector<std::string>& remarks) {
  const auto applied = apply_baselines(criteria, tracks, outcome, remarks);
  std::vector<std::string> missed;
  bool only_speeds = true;
  for (const auto& [metric, limits] : criteria.expect) {
    const auto found = outcome.metrics.find(metric);
    const auto track = applied.find(metric);
    if (found == outcome.metrics.end()) {
      missed.push_back("the result has no metric " + metric);
    } else if (limits.min && found->second < *limits.min) {
      missed.push_back(fmt::format("{} is {}, below the minimum of {}", metric,
                                   beside_limit(found->second, *limits.min), *limits.min));
    } else if (limits.max && found->second > *limits.max) {
      missed.push_back(fmt::format("{} is {}, above the maximum of {}", metric,
                                   beside_limit(found->second, *limits.max), *limits.max));
    } else if (limits.history && track != applied.end() &&
               misses(found->second, track->second.baseline, *limits.history)) {
      missed.push_back(describe_regression(metric, found->second, track->second));
    } else {
      continue;
    }
    only_speeds = only_speeds && found != outcome.metrics.end() && is_speed(criteria, metric);
  }
  if (missed.empty()) return;
  outcome.verdict = only_speeds ? Verdict::slow : Verdict::failed;
  if (!outcome.reason.empty()) missed.push_back(outcome.reason);
  outcome.reason = text::join(missed, "; ");
}

}  // namespace hpclaunch::verdict
