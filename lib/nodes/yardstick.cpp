// Distances are natural logarithms of ratios, so 0.08 is about 8%.
#include "nodes/yardstick.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace hpclaunch::nodes {
namespace {

/// Noise beyond this comes from other work, and has a longer tail than measuring error has.
constexpr double ordinary_noise = 0.15;
/// What a further hop through the fabric may cost a large message.
constexpr double cost_of_crossing = 0.98;
/// A speed is the standard only when this many tests have repeated it.
constexpr std::size_t least_repeats = 3;
constexpr double unknown = -std::numeric_limits<double>::infinity();

struct Sample {
  const Test* test;
  double value;
  /// False for a pair that may have crossed switches that Slurm does not know of.
  bool is_near;
};

/// The smallest loss that counts, however steady the figures are.
double least_tolerance(Statistic statistic, Figure figure) {
  // Three times as long. One such iteration in 20 costs the mean 10%.
  if (statistic == &Test::tails) return 1.1;
  if (statistic == &Test::means) return 0.12;
  // Half of what must be found: 10% in a link, and 15% in GPUs, which differ more.
  return figure >= pair_busbw ? 0.05 : 0.08;
}

/// About 2.6 standard deviations, by the smaller of two estimates: a few outliers among a few tests
/// must not widen it.
double noise_of(const std::vector<double>& values, double centre) {
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double value : values) distances.push_back(std::abs(value - centre));
  const double noise = std::min(2 * quantile(distances, 0.8), 4 * quantile(distances, 0.499));
  return noise + std::max(noise - ordinary_noise, 0.0);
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

/// A node's two fastest tests.
struct Fastest {
  double first = unknown;
  double second = unknown;

  [[nodiscard]] double besides(double value) const { return value < first ? first : second; }
};

std::map<int, Fastest> fastest_by_node(const std::vector<Sample>& samples) {
  std::map<int, Fastest> by_node;
  for (const auto& sample : samples) {
    for (const int node : sample.test->members()) {
      auto& own = by_node[node];
      own.second = std::max(own.second, std::min(own.first, sample.value));
      own.first = std::max(own.first, sample.value);
    }
  }
  return by_node;
}

/// The values of the tests whose nodes reached `cut` in their other tests, or all if those are too
/// few. A test never vouches for itself, so lucky ones are no commoner here than among all.
std::vector<double> values_of_fast_nodes(const std::vector<Sample>& samples,
                                         const std::vector<double>& elsewhere, double cut) {
  std::vector<double> values;
  for (const bool needs_speed : {true, false}) {
    for (const bool needs_nearness : {true, false}) {
      values.clear();
      for (std::size_t i = 0; i < samples.size(); ++i) {
        if ((!needs_speed || elsewhere[i] >= cut) && (!needs_nearness || samples[i].is_near))
          values.push_back(samples[i].value);
      }
      if (values.size() >= least_repeats) return values;
    }
  }
  return values;
}

/// Goes by the nodes that were good in an earlier round, whatever they give later.
std::map<int, double> find_dips(const std::vector<Sample>& samples, double centre,
                                double tolerance) {
  std::map<int, bool> began_well;
  std::map<int, std::vector<double>> by_round;
  for (const auto& [test, value, is_near] : samples) {
    bool is_control = is_near;
    for (const int node : test->members()) {
      const auto [known, is_new] = began_well.emplace(node, value >= centre - tolerance);
      is_control = is_control && !is_new && known->second;
    }
    if (is_control) by_round[test->round].push_back(value);
  }
  std::map<int, double> dips;
  for (const auto& [round, values] : by_round) {
    const double dip = quantile(values, 0.5) - centre;
    if (values.size() >= 3 && dip < -tolerance / 2) dips[round] = std::exp(dip);
  }
  return dips;
}

/// Starts from the faster nodes and takes in those that come near them, so that slow nodes move
/// neither the centre nor the tolerance, however often they are retested.
Yardstick compare_peers(const std::vector<Sample>& samples, double least) {
  auto fastest = fastest_by_node(samples);
  std::vector<double> values;
  values.reserve(fastest.size());
  for (const auto& entry : fastest) values.push_back(entry.second.first);
  // One freak node must not set the pace. Pairs start higher, since a few nodes can spoil most.
  double centre = quantile(values, samples.front().test->is_pair() ? 0.97 : 0.74) - least / 2;
  double tolerance = least;
  std::vector<double> elsewhere;
  elsewhere.reserve(samples.size());
  for (const auto& [test, value, is_near] : samples) {
    elsewhere.push_back(
        std::min(fastest[test->first].besides(value),
                 fastest[test->is_pair() ? test->second : test->first].besides(value)));
  }
  for (int pass = 0; pass < 4; ++pass) {
    values = values_of_fast_nodes(samples, elsewhere, centre - tolerance);
    centre = quantile(values, 0.5);
    tolerance = std::max(noise_of(values, centre), least);
  }
  return {.typical = std::exp(centre),
          .ratio = std::exp(-tolerance),
          .is_established = fastest.size() >= 3 && has_independent_tests(samples),
          .dips = find_dips(samples, centre, tolerance)};
}

/// With few switches every crossing may be slow, so crossings are held to the pairs within a switch.
void hold_to(const Yardstick& local, Yardstick& crossing) {
  const double typical =
      std::clamp(crossing.typical, local.typical * cost_of_crossing, local.typical);
  crossing = {.typical = typical, .ratio = local.ratio, .is_established = true, .dips = local.dips};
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

bool Yardstick::is_coarse() const { return std::max(ratio * typical, floor) < 0.8 * typical; }

Yardsticks make_yardsticks(const Fleet& fleet, const std::vector<Test>& tests, Statistic statistic) {
  const auto places = fleet.places_in_pools();
  const int reach = fleet.nodes.size() > 6 ? 2 : 1;
  std::vector<ByFigure<std::vector<Sample>>> samples(fleet.standards.size());
  for (const auto& test : tests) {
    if (test.verdict != Verdict::passed || test.is_one_way) continue;
    const auto& node = fleet.nodes[test.first];
    const bool is_near = !test.is_pair() || node.leaf != none ||
                         std::abs(places[test.first] - places[test.second]) <= reach;
    for (const auto figure : all_figures) {
      if (const double value = (test.*statistic)[figure]; value > 0)
        samples[node.type][figure].push_back({&test, std::log(value), is_near});
    }
  }
  Yardsticks yardsticks(samples.size());
  for (std::size_t type = 0; type < samples.size(); ++type) {
    const auto& standard = fleet.standards[type];
    auto& own = yardsticks[type];
    for (const auto figure : all_figures) {
      if (samples[type][figure].empty()) continue;
      own[figure] = compare_peers(samples[type][figure], least_tolerance(statistic, figure));
      if (const auto& local = own[pair_busbw]; figure == cross_busbw && local.is_established) {
        const bool may_be_slower = fleet.has_blocks || standard.covers(figure);
        if (!may_be_slower || own[figure].typical > local.typical) hold_to(local, own[figure]);
      }
      if (statistic == &Test::figures)
        apply_standard(own[figure], standard.baseline[figure], standard.floor[figure]);
    }
  }
  return yardsticks;
}

}  // namespace hpclaunch::nodes
