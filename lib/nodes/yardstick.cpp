// Distances are natural logarithms of ratios, so 0.08 is about 8%.
#include "nodes/yardstick.hpp"

#include <algorithm>
#include <cmath>

namespace hpclaunch::nodes {
namespace {

/// Half way to a node that is 15% slow.
constexpr double least_tolerance = 0.08;
/// On one machine, where the ranks are placed can cost a factor of four.
constexpr double crowded_tolerance = 1.4;
/// Noise beyond this comes from other work, and has a longer tail than measuring error has.
constexpr double ordinary_noise = 0.15;
/// What a further hop through the fabric may cost a large message.
constexpr double cost_of_crossing = 0.98;

struct Sample {
  const Test* test;
  double value;
};

/// About 2.6 standard deviations, by the smaller of two estimates: a few outliers among a few tests
/// must not widen it.
double tolerance_for(const std::vector<double>& values, double centre) {
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double value : values) distances.push_back(std::abs(value - centre));
  const double noise = std::min(2 * quantile(distances, 0.8), 4 * quantile(distances, 0.5));
  return std::max(noise + std::max(noise - ordinary_noise, 0.0), least_tolerance);
}

/// With a node in every test, all of them may be slow because of it.
bool has_independent_tests(const std::vector<Sample>& samples) {
  const auto is_in_all = [&](int node) {
    return std::all_of(samples.begin(), samples.end(), [&](const Sample& sample) {
      return sample.test->first == node || sample.test->second == node;
    });
  };
  const auto members = samples.front().test->members();
  return std::none_of(members.begin(), members.end(), is_in_all);
}

/// By node: the upper median of its tests, but for those with a partner that is never as fast.
std::map<int, double> usual_figures(const std::vector<Sample>& samples) {
  std::map<int, double> best;
  for (const auto& [test, value] : samples) {
    for (const int node : test->members()) {
      auto& known = best.try_emplace(node, value).first->second;
      known = std::max(known, value);
    }
  }
  std::map<int, std::vector<double>> by_node;
  for (const auto& [test, value] : samples) {
    for (const int node : test->members()) {
      if (!test->is_pair() || best[test->partner_of(node)] > best[node] - least_tolerance)
        by_node[node].push_back(value);
    }
  }
  std::map<int, double> usual;
  for (auto& [node, values] : by_node) usual[node] = quantile(std::move(values), 0.5);
  return usual;
}

/// Goes by the nodes that were good in an earlier round, whatever they give later.
std::map<int, double> find_dips(const std::vector<Sample>& samples, double centre,
                                double tolerance) {
  std::map<int, bool> began_well;
  std::map<int, std::vector<double>> by_round;
  for (const auto& [test, value] : samples) {
    bool is_control = true;
    for (const int node : test->members()) {
      const auto [known, is_new] = began_well.emplace(node, value >= centre - tolerance);
      is_control = is_control && !is_new && known->second;
    }
    if (is_control) by_round[test->round].push_back(value);
  }
  std::map<int, double> dips;
  for (const auto& [round, values] : by_round) {
    const double dip = quantile(values, 0.5) - centre;
    if (values.size() >= 4 && dip < -tolerance / 2) dips[round] = std::exp(dip);
  }
  return dips;
}

/// Starts from the faster nodes and takes in those that are usually near them, so that slow nodes
/// move neither the centre nor the tolerance, however often they are retested.
///
/// With few switches every crossing may be slow, so crossings are also held to `local` pairs.
Yardstick compare_peers(const std::vector<Sample>& samples, const Standard& standard, Figure figure,
                        const Yardstick* local) {
  auto usual = usual_figures(samples);
  std::vector<double> values;
  values.reserve(samples.size());
  for (const auto& entry : usual) values.push_back(entry.second);
  // One freak node must not set the pace. Pairs start higher, since a few nodes can spoil most.
  const bool are_pairs = samples.front().test->is_pair();
  double centre = quantile(values, are_pairs ? 0.97 : values.size() < 3 ? 1 : 0.74);
  // The fastest pairs were also the luckiest.
  if (are_pairs) centre -= least_tolerance / 2;
  const auto tolerance_given = [&](double measured) {
    if (local != nullptr) return -std::log(local->ratio);
    if (!standard.is_crowded) return measured;
    const double by_chance = figure == lookup_bw ? 0 : standard.busbw_by_chance;
    return std::max(crowded_tolerance, by_chance > 0 ? centre - std::log(by_chance) : 0);
  };
  double tolerance = tolerance_given(least_tolerance);
  std::vector<double> weaker_member;
  weaker_member.reserve(samples.size());
  for (const auto& [test, value] : samples) {
    weaker_member.push_back(
        std::min(usual[test->first], usual[test->is_pair() ? test->second : test->first]));
  }

  for (int pass = 0; pass < 4; ++pass) {
    const double cut = std::min(centre - tolerance, quantile(weaker_member, 1));
    values.clear();
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (weaker_member[i] >= cut) values.push_back(samples[i].value);
    }
    centre = quantile(values, 0.5);
    tolerance = tolerance_given(tolerance_for(values, centre));
  }

  // As if some more tests had gone well, or one outlier among a few would look like a habit.
  constexpr double assumed_good = 40;
  const double typical =
      std::max(std::exp(centre), local != nullptr ? local->typical * cost_of_crossing : 0);
  const auto alarms = std::count_if(values.begin(), values.end(),
                                    [&](double value) { return value < centre - tolerance; });
  return {
      .typical = typical,
      .ratio = std::exp(-tolerance),
      .is_established = local != nullptr || (usual.size() >= 3 && has_independent_tests(samples)),
      .false_alarms =
          static_cast<double>(alarms) / (static_cast<double>(values.size()) + assumed_good),
      .dips = local != nullptr ? local->dips : find_dips(samples, centre, tolerance)};
}

/// A baseline judges the type as a whole. Held to each test, it would turn noise into accusations
/// once all had drifted near its limit.
void apply_standard(Yardstick& yardstick, double baseline, double floor) {
  if (baseline + floor <= 0) return;
  yardstick.is_established = true;
  const double least = std::max(baseline * yardstick.ratio, floor);
  if (yardstick.typical < least) yardstick.missed_standard = least;
  if (yardstick.typical >= floor) yardstick.floor = floor;
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

double Yardstick::limit(int round) const {
  const auto dip = dips.find(round);
  return std::max(typical * ratio, floor) * (dip == dips.end() ? 1 : dip->second);
}

std::vector<ByFigure<Yardstick>> make_yardsticks(const Fleet& fleet,
                                                 const std::vector<Test>& tests) {
  std::vector<ByFigure<std::vector<Sample>>> samples(fleet.standards.size());
  for (const auto& test : tests) {
    for (const auto figure : all_figures) {
      if (test.verdict != Verdict::passed || test.figures[figure] <= 0) continue;
      samples[fleet.nodes[test.first].type][figure].push_back(
          {&test, std::log(test.figures[figure])});
    }
  }
  std::vector<ByFigure<Yardstick>> yardsticks(samples.size());
  for (std::size_t type = 0; type < samples.size(); ++type) {
    const auto& standard = fleet.standards[type];
    auto& own = yardsticks[type];
    for (const auto figure : all_figures) {
      if (samples[type][figure].empty()) continue;
      const bool is_like_local = figure == cross_busbw && own[pair_busbw].is_established &&
                                 !fleet.has_blocks && !standard.covers(figure);
      own[figure] = compare_peers(samples[type][figure], standard, figure,
                                  is_like_local ? &own[pair_busbw] : nullptr);
      apply_standard(own[figure], standard.baseline[figure], standard.floor[figure]);
    }
  }
  return yardsticks;
}

}  // namespace hpclaunch::nodes
