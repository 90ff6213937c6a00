#include "history/band.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "flags/quantiles.hpp"

namespace hpclaunch::history {
namespace {

constexpr std::size_t runs_for_noise = 60;
/// The band, in standard deviations. At 2% noise it lies between what makes one false alarm in 200
/// and what misses one 10% drop in 20.
constexpr double band_in_deviations = 2.75;
/// As shares of the baseline.
constexpr double narrowest_band = 0.03;
constexpr double assumed_noise = 0.02;
/// So many runs in a row, each this much better, are an improvement. Chance does that once in a
/// million runs.
constexpr std::size_t runs_to_improve = 5;
constexpr double improvement_in_deviations = 1.5;

/// Drops outliers: figures over 5 standard deviations, and 10%, from the median. Never empty.
std::vector<double> usual(std::vector<double> figures) {
  const double middle = median_of(figures);
  auto distances = figures;
  for (auto& distance : distances) distance = std::abs(distance - middle);
  // About five standard deviations.
  const double reach = std::max(7.5 * median_of(distances), 0.1 * std::abs(middle));
  std::erase_if(figures, [&](double figure) { return std::abs(figure - middle) > reach; });
  return figures;
}

double mean_of(const std::vector<double>& figures) {
  double mean = 0;
  double count = 0;
  for (const double figure : figures) mean += (figure - mean) / ++count;
  return mean;
}

/// A standard deviation. It comes from the steps between runs, so a drift does not widen the band.
double noise_of(const BaselineState& track, double level) {
  const double assumed = assumed_noise * std::abs(level);
  if (track.recent.size() < fewest_runs_for_baseline) return assumed;
  const auto figures = usual(track.recent);
  const auto steps = static_cast<double>(figures.size() - 1);
  double squares = 0;
  for (std::size_t i = 1; i < figures.size(); ++i)
    squares += std::pow(figures[i] - figures[i - 1], 2);
  const double measured = std::sqrt(squares / (2 * steps));
  // Few runs measure noise badly, so the assumed figure stands until they clearly show another.
  if (measured > assumed * (1 + 4 / steps)) return measured * (1 + 2 / steps);
  return std::min(assumed, measured * (1 + 8 / steps));
}

/// Noise is taken to grow with the level.
void rescale(std::vector<double>& figures, double from, double to) {
  for (auto& figure : figures) figure = from * to > 0 ? figure / from * to : figure - from + to;
}

double sign_of_better(const HistoryLimit& limit) {
  return limit.better == HistoryLimit::Better::lower ? -1 : 1;
}

bool has_direction(const HistoryLimit& limit) {
  return limit.better != HistoryLimit::Better::neither;
}

double squares_about_mean(const std::vector<double>& figures) {
  const double mean = mean_of(figures);
  double squares = 0;
  for (const double figure : figures) squares += std::pow(figure - mean, 2);
  return squares;
}

/// Whether a step between the first few figures is more than noise. So few say little of the noise,
/// so the smaller the step is as a share of the level, the more deviations it must span.
bool is_real_step(double step, double level, double deviation) {
  const double share = step / std::abs(level);
  return share > 0.25 || (share > 0.095 && step > 5 * deviation) ||
         (share > 0.04 && step > 15 * deviation);
}

/// Which of the first figures make the baseline. Empty when the usual ones do.
std::vector<bool> trusted_figures(const BaselineState& track, const HistoryLimit& limit) {
  const auto& figures = track.basis;
  std::vector<bool> trusted(figures.size());
  if (const auto drop = start_of_early_drop(track, limit)) {
    std::fill_n(trusted.begin(), *drop, true);
    return trusted;
  }
  // One good outlier may be chance. Two show what the job can do.
  const auto kept = usual(figures);
  for (std::size_t i = 0; i < figures.size(); ++i) {
    trusted[i] = std::all_of(kept.begin(), kept.end(), [&](double other) {
      return sign_of_better(limit) * (figures[i] - other) > 0;
    });
  }
  if (!has_direction(limit) || std::count(trusted.begin(), trusted.end(), true) < 2) return {};
  return trusted;
}

/// The first runs pass unjudged, so a drop among them would become the baseline. Its figures are
/// brought to the level of the others, and then tell only of the noise.
void undo_early_drop(BaselineState& track, const HistoryLimit& limit) {
  const auto trusted = trusted_figures(track, limit);
  if (trusted.empty()) return;
  std::vector<double> good;
  std::vector<double> bad;
  for (std::size_t i = 0; i < trusted.size(); ++i)
    (trusted[i] ? good : bad).push_back(track.basis[i]);
  const double level = mean_of(good);
  const double percent = std::abs(mean_of(bad) / level - 1) * 100;
  track.disagreement = std::isfinite(percent) ? percent : 100;
  rescale(bad, mean_of(bad), level);
  good.insert(good.end(), bad.begin(), bad.end());
  track.basis = track.recent = good;
}

void follow_improvement(BaselineState& track, const HistoryLimit& limit) {
  if (!has_direction(limit) || track.basis.size() < fewest_runs_for_baseline ||
      track.recent.size() < 2 * runs_to_improve)
    return;
  const double level = mean_of(usual(track.basis));
  const double margin = std::max(improvement_in_deviations * noise_of(track, level),
                                 narrowest_band / 3 * std::abs(level));
  const std::vector last(track.recent.end() - runs_to_improve, track.recent.end());
  const auto is_better = [&](double figure) {
    return sign_of_better(limit) * (figure - level) > margin;
  };
  if (!std::all_of(last.begin(), last.end(), is_better)) return;
  track.recent.resize(track.recent.size() - last.size());
  rescale(track.recent, level, median_of(last));
  track.recent.insert(track.recent.end(), last.begin(), last.end());
  track.basis = last;
}

}  // namespace

std::optional<std::size_t> start_of_early_drop(const BaselineState& track,
                                               const HistoryLimit& limit) {
  const auto& figures = track.basis;
  std::optional<std::size_t> start;
  double least_deviation = INFINITY;
  for (std::ptrdiff_t place = 1; place < std::ssize(figures); ++place) {
    const std::vector before(figures.begin(), figures.begin() + place);
    const std::vector after(figures.begin() + place, figures.end());
    const bool fell = std::ranges::max(after) < std::ranges::min(before);
    const bool rose = std::ranges::min(after) > std::ranges::max(before);
    if (!(has_direction(limit) ? (sign_of_better(limit) > 0 ? fell : rose) : fell || rose))
      continue;
    const double deviation = std::sqrt((squares_about_mean(before) + squares_about_mean(after)) /
                                       std::max(static_cast<double>(figures.size()) - 2, 1.0));
    const double level = mean_of(before);
    if (deviation < least_deviation &&
        is_real_step(std::abs(mean_of(after) - level), level, deviation)) {
      start = static_cast<std::size_t>(place);
      least_deviation = deviation;
    }
  }
  return start;
}

void add_figure(BaselineState& track, double figure, const HistoryLimit& limit) {
  if (track.basis.size() < runs_in_basis) track.basis.push_back(figure);
  track.recent.push_back(figure);
  if (track.recent.size() > runs_for_noise) track.recent.erase(track.recent.begin());
  track.disagreement = 0;
  if (track.accepted_ms == 0 && track.basis.size() == fewest_runs_for_baseline)
    undo_early_drop(track, limit);
  follow_improvement(track, limit);
}

void accept_figure(BaselineState& track, double figure, std::int64_t time_ms) {
  if (!track.recent.empty()) rescale(track.recent, median_of(track.recent), figure);
  track = {.basis = {figure},
           .recent = std::move(track.recent),
           .through_ms = std::max(track.through_ms, time_ms),
           .accepted_ms = time_ms};
}

Baseline baseline_of(const BaselineState& track, const HistoryLimit& limit) {
  const auto runs = static_cast<int>(track.basis.size());
  if (track.basis.size() < (track.accepted_ms > 0 ? 1 : fewest_runs_for_baseline)) return {runs};
  const auto basis = usual(track.basis);
  const double level = mean_of(basis);
  // The baseline has an error of its own.
  const double spread =
      noise_of(track, level) * std::sqrt(1 + 1 / static_cast<double>(basis.size()));
  const double band = limit.tolerance
                          ? *limit.tolerance / 100 * std::abs(level)
                          : std::max(band_in_deviations * spread, narrowest_band * std::abs(level));
  const double worst = level - sign_of_better(limit) * band;
  if (!std::isfinite(worst)) return {runs};
  return {runs, level, worst};
}

}  // namespace hpclaunch::history
