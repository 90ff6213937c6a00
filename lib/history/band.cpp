#include "history/band.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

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

double median_of(std::vector<double> figures) {
  std::sort(figures.begin(), figures.end());
  return std::midpoint(figures[(figures.size() - 1) / 2], figures[figures.size() / 2]);
}

/// Without the freaks, such as a bad night from before there was a limit. Never empty.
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
double noise_of(const Track& track, double level) {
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

void follow_improvement(Track& track, const HistoryLimit& limit) {
  if (track.basis.size() < fewest_runs_for_baseline || track.recent.size() < 2 * runs_to_improve)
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

void add_figure(Track& track, double figure, const HistoryLimit& limit) {
  if (track.basis.size() < runs_in_basis) track.basis.push_back(figure);
  track.recent.push_back(figure);
  if (track.recent.size() > runs_for_noise) track.recent.erase(track.recent.begin());
  follow_improvement(track, limit);
}

void accept_figure(Track& track, double figure, std::int64_t time_ms) {
  if (!track.recent.empty()) rescale(track.recent, median_of(track.recent), figure);
  track = {.basis = {figure},
           .recent = std::move(track.recent),
           .through_ms = std::max(track.through_ms, time_ms),
           .accepted_ms = time_ms};
}

Baseline baseline_of(const Track& track, const HistoryLimit& limit) {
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
