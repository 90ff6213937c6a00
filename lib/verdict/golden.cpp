#include "verdict/golden.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch::verdict {
namespace {

bool is_within_band(double value, double golden, const GoldenLimit& limit, bool is_rounded) {
  constexpr double half_of_fifth_decimal = 0.5e-5;
  const double size = std::max(std::abs(value), std::abs(golden));
  // Megatron-LM's values have passed through TensorBoard, which keeps single precision.
  if (is_rounded && size < FLT_MAX && static_cast<float>(value) == static_cast<float>(golden))
    return true;
  const double band = std::abs(golden) * (limit.tolerance / 100) + limit.absolute_tolerance +
                      (is_rounded ? half_of_fifth_decimal : 0);
  // The margin lets a value pass that is exactly on the band's edge in decimal.
  return std::abs(value - golden) <= band + (band > 0 ? 2 * DBL_EPSILON * size : 0);
}

/// Keeps the lowest and highest value of each stretch, and one golden value.
std::vector<CurvePoint> thinned(std::vector<CurvePoint> points, std::optional<std::int64_t> step) {
  constexpr std::ptrdiff_t stretches = 166;
  const auto count = std::ssize(points);
  if (count <= 3 * stretches + 2) return points;
  std::set kept{points.begin(), points.end() - 1};
  if (step) kept.insert(std::ranges::lower_bound(points, *step, {}, &CurvePoint::step));
  for (std::ptrdiff_t i = 0; i < stretches; ++i) {
    const auto begin = points.begin() + count * i / stretches;
    const auto end = points.begin() + count * (i + 1) / stretches;
    const auto [low, high] = std::ranges::minmax_element(begin, end, {}, &CurvePoint::value);
    kept.insert({low, high});
    const auto golden = std::find_if(begin, end, [](const auto& point) { return point.golden; });
    if (golden != end && !low->golden && !high->golden) kept.insert(golden);
  }
  std::vector<CurvePoint> few;
  few.reserve(kept.size());
  for (const auto point : kept) few.push_back(*point);
  return few;
}

class CurveJudge {
 public:
  CurveJudge(const std::string& metric, const ValuesByStep& values)
      : metric_(metric), values_(values) {
    judged_.curve.steps = std::ssize(values);
    for (const auto& [step, given] : values) points_[step] = {step, given.high};
  }

  void compare(const GoldenLimit& limit, const GoldenCurve* golden, int warmup) {
    const auto file = limit.file.string();
    if (golden == nullptr)
      return lack(fmt::format("{} is missing, or has no {}", file, in_quotes(limit.key)));
    auto from = limit.from_step.value_or(0);
    const auto to = limit.to_step.value_or(INT64_MAX);
    const auto first_from = [&](std::int64_t step) {
      return std::ranges::lower_bound(golden->values, step, {},
                                      &std::pair<std::int64_t, double>::first);
    };
    const auto end = golden->values.end();
    if (warmup > 0 && first_from(from) != end) {
      // The warm-up begins where the job does, but a job cannot put it off by leaving steps out.
      const auto due = first_from(from)->first;
      from = std::max(from, std::min(due, values_.empty() ? due : values_.begin()->first) + warmup);
    }
    if (first_from(from) == end || first_from(from)->first > to)
      return lack(
          fmt::format("{} has no value for the steps to compare, from step {} on", file, from));
    for (auto point = first_from(from); point != end && point->first <= to; ++point) {
      auto& shown = points_[point->first];
      shown.step = point->first;
      shown.golden = point->second;
    }
    std::int64_t judged_steps = 0;
    for (auto& [step, point] : points_) {
      const bool is_beyond = step < golden->first_step || step > golden->last_step;
      if (step < from || step > to || (!point.golden && !is_beyond)) continue;
      ++judged_steps;
      compare_step(point, limit, *golden);
    }
    if (const auto bad = judged_.curve.bad_steps; bad > 0) {
      judged_.failure += fmt::format(" ({} of {} {})", bad, text::count_of(judged_steps, "step"),
                                     bad == 1 ? "differs" : "differ");
    }
  }

  JudgedCurve finish() {
    std::vector<CurvePoint> points;
    points.reserve(points_.size());
    for (const auto& entry : points_) points.push_back(entry.second);
    judged_.curve.points = thinned(std::move(points), judged_.curve.first_bad_step);
    return std::move(judged_);
  }

 private:
  void lack(const std::string& why) {
    judged_.curve.bad_steps = judged_.curve.steps;
    judged_.is_incomplete = true;
    judged_.failure =
        fmt::format("{} has no golden curve: {}; hpclaunch accept writes it", metric_, why);
  }

  /// Counts a bad step, and says whether it is the first.
  bool is_first_bad(std::int64_t step) {
    if (judged_.curve.bad_steps++ > 0) return false;
    judged_.curve.first_bad_step = step;
    return true;
  }

  void compare_step(CurvePoint& point, const GoldenLimit& limit, const GoldenCurve& curve) {
    const auto& file = limit.file.native();
    if (!point.value || !point.golden) {
      judged_.is_incomplete = true;
      if (!is_first_bad(point.step)) return;
      judged_.failure =
          point.golden
              ? fmt::format("{} has no value for step {}, where {} has {}", metric_, point.step,
                            file, *point.golden)
              : fmt::format("{} has a step {}, which {} does not reach; accept the run, or set {}",
                            metric_, point.step, file,
                            point.step < curve.first_step ? "from_step" : "to_step");
      return;
    }
    const double golden = *point.golden;
    const auto& given = values_.at(point.step);
    const bool is_low = golden - given.low > given.high - golden;
    const double value = is_low ? given.low : given.high;
    point.value = value;
    if (is_within_band(value, golden, limit, curve.is_rounded) || !is_first_bad(point.step)) return;
    const auto rank = is_low ? given.low_rank : given.high_rank;
    const auto whose = given.low == given.high ? ""
                       : rank >= 0             ? fmt::format(" on rank {}", rank)
                                               : " in one of several lines";
    judged_.failure = fmt::format("{} is {} at step {}{}, where {} has {}", metric_, value,
                                  point.step, whose, file, golden);
    if (limit.tolerance > 0 && golden != 0) {
      judged_.failure +=
          fmt::format(": {}% apart, with a tolerance of {}%",
                      text::format_value(std::abs(value / golden - 1) * 100), limit.tolerance);
    }
  }

  const std::string& metric_;
  const ValuesByStep& values_;
  std::map<std::int64_t, CurvePoint> points_;
  JudgedCurve judged_;
};

}  // namespace

JudgedCurve judge_curve(const Criteria& criteria, const std::string& metric,
                        const ValuesByStep& values) {
  CurveJudge judge(metric, values);
  const auto limits = criteria.expect.find(metric);
  const auto limit = limits == criteria.expect.end() ? std::nullopt : limits->second.golden;
  if (limit) {
    const auto golden = criteria.goldens.find(metric);
    judge.compare(*limit, golden == criteria.goldens.end() ? nullptr : &golden->second,
                  criteria.log.metrics.at(metric).warmup);
  }
  return judge.finish();
}

std::map<std::string, JudgedCurve> judge_curves(const Criteria& criteria, const LogFindings& log) {
  std::map<std::string, JudgedCurve> judged;
  for (const auto& [metric, values] : log.curves)
    judged[metric] = judge_curve(criteria, metric, values);
  return judged;
}

}  // namespace hpclaunch::verdict
