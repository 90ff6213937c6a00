// The baseline's arithmetic, on seeded series. docs/history.md quotes what the first test prints.
#include "history/band.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <numbers>
#include <random>

#include "base/strings.hpp"

namespace hpclaunch::test {
namespace {

/// One metric, judged and fed as a nightly does it.
class Series {
 public:
  explicit Series(double noise, std::uint64_t seed = 1, HistoryLimit limit = {})
      : noise_(noise), random_(seed), limit_(limit) {}

  /// Normal, and the same with every standard library.
  double draw(double level) {
    const auto uniform = [&] { return std::ldexp(static_cast<double>(random_() >> 11) + 1, -53); };
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return level * (1 + noise_ * radius * std::cos(2 * std::numbers::pi * uniform()));
  }

  [[nodiscard]] bool would_miss(double value) const { return misses(value, baseline, limit_); }

  /// Whether all the nights passed.
  bool run(double level, int nights = 1) {
    bool passed = true;
    for (int night = 0; night < nights; ++night) {
      const double value = draw(level);
      passed = passed && !would_miss(value);
      if (would_miss(value)) continue;
      history::add_value(state, value, limit_);
      baseline = history::baseline_of(state, limit_);
    }
    return passed;
  }

  void accept(double value) {
    history::accept_value(state, value, 1);
    baseline = history::baseline_of(state, limit_);
  }

  BaselineState state;
  Baseline baseline;

 private:
  double noise_;
  std::mt19937_64 random_;
  HistoryLimit limit_;
};

struct Rates {
  double caught = 0;
  double false_alarms = 0;
};

/// By the number of earlier nights. At each of those, every series is tried with 100 nights that
/// are 10% worse and 100 that are not.
std::map<int, Rates> simulate(double noise, std::int64_t count, const std::vector<int>& ages) {
  constexpr int trials = 100;
  const double share = 1.0 / static_cast<double>(count * trials);
  std::map<int, Rates> rates;
  for (std::int64_t seed = 0; seed < count; ++seed) {
    Series series(noise, seed);
    int age = 0;
    for (const int next : ages) {
      series.run(100, next - std::exchange(age, next));
      for (int trial = 0; trial < trials; ++trial) {
        rates[age].caught += series.would_miss(series.draw(90)) ? share : 0;
        rates[age].false_alarms += series.would_miss(series.draw(100)) ? share : 0;
      }
    }
  }
  for (const auto& [age, rate] : rates) {
    fmt::print("noise {}%, after {} nights: {:.1f}% caught, {:.2f}% false alarms\n", noise * 100,
               age, rate.caught * 100, rate.false_alarms * 100);
  }
  return rates;
}

TEST(Band, CatchesATenthAtTwoPercentNoiseWithFewFalseAlarms) {
  const char* asked = std::getenv("HISTORY_SERIES");
  const auto count = text::parse_digits(asked != nullptr ? asked : "");
  const auto ages = count ? std::vector{5, 10, 20, 60, 365} : std::vector{5, 10, 20};
  for (const auto& [age, rate] : simulate(0.02, count.value_or(500), ages)) {
    EXPECT_GE(rate.caught, 0.95) << age;
    EXPECT_LE(rate.false_alarms, 1.0 / 200) << age;
  }
  if (!count) return;
  for (const double noise : {0.005, 0.05}) simulate(noise, *count, ages);
}

TEST(Band, FollowsTheNoise) {
  Series quiet(0.003);
  quiet.run(100, 30);
  EXPECT_TRUE(quiet.would_miss(96));
  EXPECT_FALSE(quiet.would_miss(98));
  EXPECT_LT(simulate(0.08, 100, {60}).at(60).false_alarms, 0.015);
}

TEST(Band, ASlowDriftCannotDragItDown) {
  for (const double fall_per_night : {0.05, 0.3, 1.0}) {
    for (const int steady_nights : {0, 30}) {
      Series series(0.02);
      series.run(100, steady_nights);
      for (int night = 0; night * fall_per_night < 25; ++night)
        series.run(100 - night * fall_per_night);
      SCOPED_TRACE(fmt::format("{} after {}", fall_per_night, steady_nights));
      EXPECT_GT(series.baseline.value, steady_nights > 0 ? 99 : 93);
      EXPECT_TRUE(series.would_miss(steady_nights > 0 ? 92 : 87));
    }
  }
}

TEST(Band, ALastingImprovementRaisesItAndAFreakDoesNot) {
  Series series(0.01);
  series.run(100, 3);
  series.run(40);
  series.run(100, 20);
  series.run(300);
  EXPECT_NEAR(series.baseline.value.value_or(0), 100, 1);
  EXPECT_TRUE(series.would_miss(94));
  EXPECT_TRUE(series.run(130, 5));
  EXPECT_NEAR(series.baseline.value.value_or(0), 130, 2);
  EXPECT_TRUE(series.would_miss(120));
  EXPECT_FALSE(series.would_miss(126));
}

TEST(Band, TheBetterOfTheFirstRunsSetIt) {
  const auto level_after = [](const std::vector<double>& values, HistoryLimit::Better better) {
    BaselineState state;
    for (const double value : values) history::add_value(state, value, {better});
    return history::baseline_of(state, {better}).value.value_or(0);
  };
  using enum HistoryLimit::Better;
  for (const std::vector<double>& values : {std::vector<double>{101, 99, 71, 69, 70},
                                            {100, 70, 70, 70, 70},
                                            {100, 100, 92, 92, 92},
                                            {100, 70, 100, 70, 70},
                                            {100, 100, 100, 90, 90},
                                            {100, 300, 100, 100, 100},
                                            {70, 70, 100, 100, 100}})
    EXPECT_NEAR(level_after(values, higher), 100, 0.1) << testing::PrintToString(values);
  EXPECT_NEAR(level_after({100, 100, 130, 130, 130}, lower), 100, 0.1);
  EXPECT_NEAR(level_after({100, 100, 130, 130, 130}, neither), 100, 0.1);
  EXPECT_EQ(level_after({0, 0, 5, 5, 5}, lower), 0);
}

TEST(Band, AnAcceptedValueIsJudgedAgainstAtOnce) {
  Series series(0.02);
  series.run(100, 30);
  series.accept(50);
  EXPECT_FALSE(series.would_miss(47.5));
  EXPECT_TRUE(series.would_miss(45));
  Series fresh(0.02);
  fresh.accept(50);
  EXPECT_TRUE(fresh.would_miss(45));
}

TEST(Band, TakesADirectionAToleranceAndAnyValue) {
  Series latency(0, 1, {HistoryLimit::Better::lower, 20});
  latency.run(10, 5);
  EXPECT_EQ(latency.baseline.limit, 12);
  EXPECT_FALSE(latency.would_miss(1));
  for (const double level : {0.0, -50.0, 1e-300, 1e308}) {
    Series series(0);
    EXPECT_TRUE(series.run(level, 12)) << level;
    EXPECT_TRUE(series.would_miss(level == 0 ? -1 : level - std::abs(level) / 10)) << level;
  }
}

}  // namespace
}  // namespace hpclaunch::test
