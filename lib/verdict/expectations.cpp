#include "verdict/expectations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/format.hpp"
#include "base/strings.hpp"

namespace hpclaunch::verdict {
namespace {

/// Four digits, or as many as it takes to differ from the limit.
std::string beside_limit(double value, double limit) {
  const auto brief = text::format_value(value);
  const auto shown = text::parse_number(brief).value_or(limit);
  return shown == limit || (shown < limit) != (value < limit) ? fmt::format("{}", value) : brief;
}

bool is_speed(const Criteria& criteria, const std::string& metric) {
  const auto own = criteria.log.metrics.find(metric);
  return own != criteria.log.metrics.end() ? own->second.is_speed : metric != "ranks";
}

std::string describe_regression(const std::string& metric, double value, const BaselineState& state,
                                const HistoryLimit& rule) {
  const double level = state.baseline.value.value_or(0);
  const double limit = state.baseline.limit.value_or(0);
  auto words = fmt::format(
      "{} is {}, {}{} its baseline of {} (the limit is {})", metric, beside_limit(value, limit),
      level == 0 ? "" : fmt::format("{:.1f}% ", std::abs(value / level - 1) * 100),
      value < level ? "below" : "above", text::format_value(level), beside_limit(limit, value));
  if (!state.first_bad_run.empty()) {
    words += "; first bad run " + state.first_bad_run;
    if (!state.first_bad_commit.empty())
      words += ", commit " + text::short_commit(state.first_bad_commit);
  }
  if (state.disagreement > 0) {
    words += fmt::format(
        "; the first runs disagree by {:.0f}%, so accept this run if its figure is the right one",
        state.disagreement);
  }
  if (rule.better == HistoryLimit::Better::neither)
    words += "; it is judged both ways until its expect has better: higher or better: lower";
  return words;
}

std::string describe_short_history(const std::string& metric, double value,
                                   const BaselineState& state) {
  constexpr double worth_saying = 10;
  auto words = fmt::format("too little history to judge {}: {} of {} passing runs", metric,
                           state.baseline.runs, fewest_runs_for_baseline);
  auto values = state.basis;
  values.push_back(value);
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  const double percent = (*most - *least) / std::abs(values.front()) * 100;
  if (std::isfinite(percent) && percent >= worth_saying)
    words += fmt::format("; the first runs disagree by {:.0f}%", percent);
  return words;
}

/// Fills in `Outcome::baselines`, and returns the states that apply.
BaselineStates apply_baselines(const Criteria& criteria, const BaselineStates& states,
                               Outcome& outcome, std::vector<std::string>& remarks) {
  BaselineStates applied;
  for (const auto& [metric, limits] : criteria.expect) {
    if (!limits.history || !outcome.metrics.contains(metric)) continue;
    const auto state = states.find(metric);
    if (outcome.drill || outcome.emulated || state == states.end()) {
      remarks.push_back(metric + " is not held against its baseline");
      continue;
    }
    auto& past = applied[metric] = state->second;
    const double value = outcome.metrics.at(metric);
    auto& limit = past.baseline.limit;
    const double level = past.baseline.value.value_or(0);
    if (limits.history->better == HistoryLimit::Better::neither && limit && value > level)
      limit = level + std::abs(level - limit.value_or(0));
    outcome.baselines[metric] = past.baseline;
    if (past.baseline_is_unreadable) continue;
    if (!limit) remarks.push_back(describe_short_history(metric, value, past));
    if (!past.unreadable.empty() &&
        std::find(remarks.begin(), remarks.end(), past.unreadable) == remarks.end())
      remarks.push_back(past.unreadable);
  }
  return applied;
}

}  // namespace

std::string_view check_expectations(const Criteria& criteria, const BaselineStates& states,
                                    const std::map<std::string, JudgedCurve>& curves,
                                    Outcome& outcome, std::vector<std::string>& remarks) {
  const auto applied = apply_baselines(criteria, states, outcome, remarks);
  std::vector<std::string> missed;
  bool only_speeds = true;
  bool has_new_curve = false;
  // Whether `hpclaunch accept`, which changes only baselines and golden files, could clear every
  // miss. A speed says nothing of a curve.
  bool is_acceptable = true;
  for (const auto& [metric, limits] : criteria.expect) {
    const auto found = outcome.metrics.find(metric);
    const auto state = applied.find(metric);
    const auto curve = curves.find(metric);
    const bool is_missing =
        found == outcome.metrics.end() || (limits.golden && curve == curves.end());
    const bool differs = !is_missing && limits.golden && !curve->second.failure.empty();
    if (differs) missed.push_back(curve->second.failure);
    has_new_curve = has_new_curve || differs;
    const auto before = missed.size();
    if (is_missing) {
      missed.push_back("the result has no metric " + metric);
    } else if (limits.min && found->second < *limits.min) {
      missed.push_back(fmt::format("{} is {}, below the minimum of {}", metric,
                                   beside_limit(found->second, *limits.min), *limits.min));
    } else if (limits.max && found->second > *limits.max) {
      missed.push_back(fmt::format("{} is {}, above the maximum of {}", metric,
                                   beside_limit(found->second, *limits.max), *limits.max));
    }
    const bool is_only_slow = !is_missing && is_speed(criteria, metric);
    if (missed.size() > before) {
      is_acceptable = is_acceptable && is_only_slow;
    } else if (limits.history && state != applied.end() &&
               misses(found->second, state->second.baseline, *limits.history)) {
      missed.push_back(describe_regression(metric, found->second, state->second, *limits.history));
    } else if (!differs) {
      continue;
    }
    only_speeds = only_speeds && is_only_slow && !(differs && curve->second.is_incomplete);
  }
  if (!missed.empty()) outcome.verdict = only_speeds ? Verdict::slow : Verdict::failed;
  const auto unjudged = std::find_if(applied.begin(), applied.end(), [](const auto& entry) {
    return entry.second.baseline_is_unreadable;
  });
  if (unjudged != applied.end()) {
    if (missed.empty()) outcome.verdict = Verdict::error;
    missed.push_back(
        fmt::format("{} was not judged: {}", unjudged->first, unjudged->second.unreadable));
  }
  if (missed.empty()) return {};
  if (!outcome.reason.empty()) missed.push_back(outcome.reason);
  outcome.reason = text::join(missed, "; ");
  // A workload's `slow` stands even if the job then crashes.
  if (!criteria.workload.empty() && outcome.verdict == Verdict::slow) return {};
  return has_new_curve && is_acceptable ? golden_differs : "";
}

std::set<std::string> missed_metrics(const JobReport& job) {
  std::set<std::string> missed;
  // A job that crashed may also have printed a value outside its limit. Only the reason tells that
  // from a real miss.
  const auto reason = "; " + job.outcome().reason;
  for (const auto& [metric, limits] : job.expect) {
    const auto start = fmt::format("; {} is ", metric);
    const auto at = reason.find(start);
    if (at != std::string::npos &&
        reason.find_first_of("-0123456789", at + start.size()) == at + start.size())
      missed.insert(metric);
  }
  return missed;
}

}  // namespace hpclaunch::verdict
