#include "history/band.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "flags/quantiles.hpp"

namespace hpclaunch::history {
namespace {

constexpr std::size_t runs_for_noise = 60;
/// How far a value may fall from the baseline, in standard deviations. At 2% noise, this gives
/// under one false alarm in 200 runs and misses under one 10% drop in 20.
constexpr double band_in_deviations = 2.75;
/// Fractions of the baseline: the narrowest band, and the noise assumed until runs show otherwise.
constexpr double narrowest_band = 0.03;
constexpr double assumed_noise = 0.02;
/// The baseline rises after this many runs in a row that are each better by this many standard
/// deviations. Noise alone does that once in a million runs.
constexpr std::size_t runs_to_improve = 5;
constexpr double improvement_in_deviations = 1.5;

/// Drops outliers: values over 5 standard deviations, and 10%, from the median. Never empty.
std::vector<double> without_outliers(std::vector<double> values) {
  const double middle = median_of(values);
  auto distances = values;
  for (auto& distance : distances) distance = std::abs(distance - middle);
  // 7.5 median absolute deviations are about five standard deviations.
  const double reach = std::max(7.5 * median_of(distances), 0.1 * std::abs(middle));
  std::erase_if(values, [&](double value) { return std::abs(value - middle) > reach; });
  return values;
}

double mean_of(const std::vector<double>& values) {
  double mean = 0;
  double count = 0;
  for (const double value : values) mean += (value - mean) / ++count;
  return mean;
}

/// Estimates the standard deviation from the differences between consecutive runs, so that a drift
/// does not widen the band.
double noise_of(const BaselineState& state, double level) {
  const double assumed = assumed_noise * std::abs(level);
  if (state.recent.size() < fewest_runs_for_baseline) return assumed;
  const auto values = without_outliers(state.recent);
  const auto steps = static_cast<double>(values.size() - 1);
  double squares = 0;
  for (std::size_t i = 1; i < values.size(); ++i) squares += std::pow(values[i] - values[i - 1], 2);
  const double measured = std::sqrt(squares / (2 * steps));
  // A few runs give a poor estimate, so keep the assumed noise until they clearly differ from it.
  if (measured > assumed * (1 + 4 / steps)) return measured * (1 + 2 / steps);
  return std::min(assumed, measured * (1 + 8 / steps));
}

/// Moves values from the level `from` to the level `to`. They are scaled, since noise grows with
/// the level.
void rescale(std::vector<double>& values, double from, double to) {
  for (auto& value : values) value = from * to > 0 ? value / from * to : value - from + to;
}

double sign_of_better(const HistoryLimit& limit) {
  return limit.better == HistoryLimit::Better::lower ? -1 : 1;
}

bool has_direction(const HistoryLimit& limit) {
  return limit.better != HistoryLimit::Better::neither;
}

double squares_about_mean(const std::vector<double>& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += std::pow(value - mean, 2);
  return squares;
}

/// Whether a change of level among a metric's first few values is more than noise. So few values
/// give a poor estimate of the noise, so a smaller change must span more standard deviations.
bool is_real_step(double step, double level, double deviation) {
  const double share = step / std::abs(level);
  return share > 0.25 || (share > 0.095 && step > 5 * deviation) ||
         (share > 0.04 && step > 15 * deviation);
}

/// Marks which of the first values should set the baseline. Empty when all but the outliers should.
std::vector<bool> trusted_values(const BaselineState& state, const HistoryLimit& limit) {
  const auto& values = state.basis;
  std::vector<bool> trusted(values.size());
  if (const auto drop = start_of_early_drop(state, limit)) {
    std::fill_n(trusted.begin(), *drop, true);
    return trusted;
  }
  // One good outlier may be chance. Two show what the job can do.
  const auto kept = without_outliers(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    trusted[i] = std::all_of(kept.begin(), kept.end(), [&](double other) {
      return sign_of_better(limit) * (values[i] - other) > 0;
    });
  }
  if (!has_direction(limit) || std::count(trusted.begin(), trusted.end(), true) < 2) return {};
  return trusted;
}

/// The first runs pass unjudged, so a drop among them would become the baseline. This scales the
/// dropped values to the level of the others, so that they count only towards the noise.
void undo_early_drop(BaselineState& state, const HistoryLimit& limit) {
  const auto trusted = trusted_values(state, limit);
  if (trusted.empty()) return;
  std::vector<double> good;
  std::vector<double> bad;
  for (std::size_t i = 0; i < trusted.size(); ++i)
    (trusted[i] ? good : bad).push_back(state.basis[i]);
  const double level = mean_of(good);
  const double percent = std::abs(mean_of(bad) / level - 1) * 100;
  state.disagreement = std::isfinite(percent) ? percent : 100;
  rescale(bad, mean_of(bad), level);
  good.insert(good.end(), bad.begin(), bad.end());
  state.basis = state.recent = good;
}

void follow_improvement(BaselineState& state, const HistoryLimit& limit) {
  if (!has_direction(limit) || state.basis.size() < fewest_runs_for_baseline ||
      state.recent.size() < 2 * runs_to_improve)
    return;
  const double level = mean_of(without_outliers(state.basis));
  const double margin = std::max(improvement_in_deviations * noise_of(state, level),
                                 narrowest_band / 3 * std::abs(level));
  const std::vector last(state.recent.end() - runs_to_improve, state.recent.end());
  const auto is_better = [&](double value) {
    return sign_of_better(limit) * (value - level) > margin;
  };
  if (!std::all_of(last.begin(), last.end(), is_better)) return;
  state.recent.resize(state.recent.size() - last.size());
  rescale(state.recent, level, median_of(last));
  state.recent.insert(state.recent.end(), last.begin(), last.end());
  state.basis = last;
}

}  // namespace

std::optional<std::size_t> start_of_early_drop(const BaselineState& state,
                                               const HistoryLimit& limit) {
  const auto& values = state.basis;
  std::optional<std::size_t> start;
  double least_deviation = INFINITY;
  for (std::ptrdiff_t place = 1; place < std::ssize(values); ++place) {
    const std::vector before(values.begin(), values.begin() + place);
    const std::vector after(values.begin() + place, values.end());
    const bool fell = std::ranges::max(after) < std::ranges::min(before);
    const bool rose = std::ranges::min(after) > std::ranges::max(before);
    if (!(has_direction(limit) ? (sign_of_better(limit) > 0 ? fell : rose) : fell || rose))
      continue;
    const double deviation = std::sqrt((squares_about_mean(before) + squares_about_mean(after)) /
                                       std::max(static_cast<double>(values.size()) - 2, 1.0));
    const double level = mean_of(before);
    if (deviation < least_deviation &&
        is_real_step(std::abs(mean_of(after) - level), level, deviation)) {
      start = static_cast<std::size_t>(place);
      least_deviation = deviation;
    }
  }
  return start;
}

void add_value(BaselineState& state, double value, const HistoryLimit& limit) {
  if (state.basis.size() < runs_in_basis) state.basis.push_back(value);
  state.recent.push_back(value);
  if (state.recent.size() > runs_for_noise) state.recent.erase(state.recent.begin());
  state.disagreement = 0;
  if (state.accepted_ms == 0 && state.basis.size() == fewest_runs_for_baseline)
    undo_early_drop(state, limit);
  follow_improvement(state, limit);
}

void accept_value(BaselineState& state, double value, std::int64_t time_ms) {
  if (!state.recent.empty()) rescale(state.recent, median_of(state.recent), value);
  state = {.basis = {value},
           .recent = std::move(state.recent),
           .through_ms = std::max(state.through_ms, time_ms),
           .accepted_ms = time_ms};
}

Baseline baseline_of(const BaselineState& state, const HistoryLimit& limit) {
  const auto runs = static_cast<int>(state.basis.size());
  if (state.basis.size() < (state.accepted_ms > 0 ? 1 : fewest_runs_for_baseline)) return {runs};
  const auto basis = without_outliers(state.basis);
  const double level = mean_of(basis);
  // The second factor allows for the error of the baseline itself, which is a mean of few runs.
  const double spread =
      noise_of(state, level) * std::sqrt(1 + 1 / static_cast<double>(basis.size()));
  const double band = limit.tolerance
                          ? *limit.tolerance / 100 * std::abs(level)
                          : std::max(band_in_deviations * spread, narrowest_band * std::abs(level));
  const double worst = level - sign_of_better(limit) * band;
  if (!std::isfinite(worst)) return {runs};
  return {runs, level, worst};
}

}  // namespace hpclaunch::history
