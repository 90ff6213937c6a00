#include "nodes/rails.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <tuple>

#include "base/containers.hpp"
#include "nodes/network_steps.hpp"
#include "nodes/pair_tally.hpp"
#include "nodes/pairing.hpp"

namespace hpclaunch::nodes {
namespace {

/// A NIC gets no more tests than this, and no more than `most_rail_errors` that do not run.
constexpr int most_rail_tests = 16;
constexpr int most_rail_errors = 3;
/// A partner is sought among this many nodes on either side, which is more than a leaf holds.
constexpr int rail_partner_reach = 72;
/// How many pairs of good NICs run beside a round's retests.
constexpr int rail_control_pairs = 3;
constexpr const char* rail_metric = "rail_busbw";

/// The node works by itself, so its NICs can be tested. One that is bad in pairs takes part, since
/// that may be the work of one NIC.
bool works_alone(const NetworkState& state, int node) {
  const auto& record = state.scores.records[node];
  return record.good_for(alone_metric) > 0 &&
         (!record.is_flagged() || state.search[record.proof.front()].is_pair());
}

void use_one_nic(const Fleet& /*fleet*/, const TestTarget& target, Flags& flags) {
  // One rank on a node cannot meet a requirement of the paths within it.
  flags.erase("require");
  if (!target.nic.empty()) flags["nic"] = target.nic;
  // The smallest size gives the latency.
  if (flags.contains("sizes")) flags["sizes"].insert(0, "8,");
}

/// 0 when the user gave none.
double rail_floor_in(const ExpectedSpeed& expected) {
  return value_in(expected.named_floors, rail_metric).value_or(0);
}

/// Holds a rail's usual speed and latency to the user's floor and baseline.
std::string find_shortfall(const ExpectedSpeed& expected, const std::string& nic, double speed,
                           double latency_us) {
  const auto baseline_of = [&](const char* metric) {
    return value_in(expected.named_baseline, metric_of_rail(nic, metric)).value_or(0);
  };
  const double floor = rail_floor_in(expected);
  const bool misses_floor = speed < floor;
  if (misses_floor || speed < baseline_of(rail_metric) * rail_speed.least_share) {
    return fmt::format("{} {:.3g} GB/s, against a {} of {:.3g}", rail_metric, speed,
                       misses_floor ? "floor" : "baseline",
                       misses_floor ? floor : baseline_of(rail_metric));
  }
  const double before = baseline_of(latency_metric);
  if (before <= 0 || latency_us * rail_latency.least_share <= before) return {};
  return fmt::format("latency {:.4g} us, against a baseline of {:.4g}", latency_us, before);
}

}  // namespace

constexpr NetworkTest rails_test{.name = "rails",
                                 .metric = rail_metric,
                                 .words = "through one NIC",
                                 .most_rounds = 8,
                                 // The job's script lists each pair once for each rail.
                                 .most_nodes_in_job = 128,
                                 .takes_floor = true,
                                 .is_of_one_nic = true,
                                 .judges_each_node = true,
                                 .change_flags = use_one_nic,
                                 .judge = make_judge<Rails>};

std::string metric_of_rail(const std::string& nic, const std::string& metric) {
  return nic.empty() ? metric : nic + "." + metric;
}

std::map<int, std::vector<std::string>> find_rails(const Fleet& fleet,
                                                   const std::vector<TestResult>& search) {
  std::map<int, int> pairs;
  std::map<int, int> types;
  std::map<int, std::map<std::string, int>> uses;
  for (const auto& test : search) {
    if (!test.is_pair() || test.is_one_way || test.verdict != Verdict::passed) continue;
    const int pool = fleet.nodes[test.first].pool;
    ++pairs[pool];
    types[pool] = fleet.nodes[test.first].type;
    for (const auto& nic : test.nics) ++uses[pool][nic];
  }
  std::map<int, std::vector<std::string>> rails;
  for (const auto& [pool, count] : pairs) {
    const auto suffix = std::string(".") + rail_metric;
    for (const auto& [name, speed] : fleet.expected_speeds[types[pool]].named_baseline) {
      const auto nic = name.substr(0, name.rfind('.'));
      if (name == nic + suffix && is_nic_name(nic)) uses[pool][nic] = count;
    }
    for (const auto& [nic, used] : uses[pool]) {
      if (2 * used > count) rails[pool].push_back(nic);
    }
    rails.try_emplace(pool, 1, "");
  }
  return rails;
}

Rails::Rails(const NetworkState& state, const std::vector<bool>& /*is_sound*/)
    : state_(state), is_clear_(state.fleet.nodes.size(), true) {
  const auto& fleet = state.fleet;
  std::vector<bool> takes_part;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node) {
    int zone = fleet.nodes[node].leaf;
    bool is_on_bad_leaf = false;
    for (const auto& fault : state.scores.faults) {
      for (const int top : fault.switches) {
        if (!state.scores.fleet.is_below(node, top)) continue;
        if (zone == none) zone = top;
        is_on_bad_leaf |= fault.is_also_inside;
      }
    }
    zones_.push_back(zone);
    takes_part.push_back(works_alone(state, node) && !is_on_bad_leaf &&
                         state.largest_job[node] >= 2 &&
                         !fleet.expected_speeds[fleet.nodes[node].type].shares_host);
  }
  const auto nics = find_rails(fleet, state.search);
  for (auto& team : teams_of(fleet, takes_part)) {
    const auto own = nics.find(fleet.nodes[team.front()].pool);
    if (own == nics.end()) continue;
    std::ranges::stable_sort(team, {}, [&](int node) { return zones_[node]; });
    add_team(team, own->second, fleet.nodes.size() * own->second.size());
  }
}

void Rails::add_team(const std::vector<int>& team, const std::vector<std::string>& nics,
                     std::size_t suspects) {
  std::map<int, std::vector<int>> by_zone;
  for (const int node : team) by_zone[zones_[node]].push_back(node);
  const auto& expected = state_.fleet.expected_speeds[state_.fleet.nodes[team.front()].type];
  const auto first_rail = rails_.size();
  double fastest = 0;
  for (const auto& nic : nics) {
    std::map<int, std::vector<int>> by_node;
    for (const int node : team) by_node.try_emplace(node);
    std::vector<int> own;
    for (int index = 0; index < std::ssize(state_.tests); ++index) {
      const auto& test = state_.tests[index];
      if (test.network != &rails_test || test.nic != nic || !by_node.contains(test.first)) continue;
      own.push_back(index);
      for (const int node : test.members()) by_node[node].push_back(index);
    }
    auto& rail = rails_.emplace_back(
        Rail{nic,
             team,
             std::move(by_node),
             {state_.tests, own, zones_, rail_speed, suspects, rail_floor_in(expected)},
             {state_.tests, own, zones_, rail_latency, suspects}});
    fastest = std::max(fastest, rail.speed.usual());
    if (rail.speed.usual() > 0) {
      rail.shortfall = find_shortfall(expected, nic, rail.speed.usual(),
                                      rail.latency.usual() > 0 ? 1 / rail.latency.usual() : 0);
    }
    for (const auto& [zone, members] : by_zone) {
      if (auto proof = rail.speed.proof_against_leaf(members); !proof.empty())
        rail.bad_leaves[zone] = std::move(proof);
    }
    for (const int node : team) {
      if ((rail.speed.usual() > 0 && !rail.speed.of(node).is_clear) || rail.latency.is_named(node))
        is_clear_[node] = false;
    }
  }
  for (auto place = first_rail; place < rails_.size(); ++place) rails_[place].fastest = fastest;
}

/// Plans one round on one rail.
class Rails::Planner {
 public:
  Planner(const Rails& rails, const Rail& rail, std::vector<TestTarget>& targets)
      : state_(rails.state_), zones_(rails.zones_), rail_(rail), targets_(targets) {
    for (const int node : rail.members) {
      for (const int index : rail.tests_of(node))
        partners_[node].push_back(state_.tests[index].partner_of(node));
    }
  }

  void plan() {
    const bool works = rail_.speed.usual() > 0;
    int wanted = passes_to_clear * (rail_.speed.is_settled() ? 1 : 2);
    // Retests need a partner that is clear. Until there is one, every node gets another test.
    if (works && !rail_.speed.has_clear_nic()) {
      const auto tests_of = [&](int node) { return static_cast<int>(rail_.tests_of(node).size()); };
      wanted = std::max(wanted, tests_of(std::ranges::max(rail_.members, {}, tests_of)) + 1);
    }
    for (int pass = 1; pass <= wanted; ++pass) {
      for (int place = 0; place < std::ssize(rail_.members); ++place) {
        if (std::ssize(partners_[rail_.members[place]]) < pass) pair_with_neighbour(place);
      }
    }
    if (works) {
      retest_suspects();
      return;
    }
    // No test has passed yet. Only the nodes whose tests did not run get another.
    for (int place = 0; place < std::ssize(rail_.members); ++place) {
      const int node = rail_.members[place];
      if (uses_[node] == 0 && errors_of(node) == std::ssize(rail_.tests_of(node)))
        pair_with_neighbour(place);
    }
  }

 private:
  [[nodiscard]] std::ptrdiff_t errors_of(int node) const {
    return std::ranges::count_if(rail_.tests_of(node),
                                 [&](int index) { return !is_evidence(state_.tests[index]); });
  }
  [[nodiscard]] bool may_test(int node) const {
    return state_.is_available[node] && std::ssize(rail_.tests_of(node)) < most_rail_tests &&
           errors_of(node) < most_rail_errors;
  }
  [[nodiscard]] bool is_good_partner(int node, const RailEvidence& evidence) const {
    return evidence.of(node).is_clear && rail_.speed.of(node).is_clear &&
           !state_.scores.records[node].is_flagged();
  }
  std::ptrdiff_t meetings(int node, int other) {
    return std::ranges::count(partners_[node], other);
  }

  /// Pairs the node at `place` with the partner that costs least, and of those the nearest. `cost`
  /// gives no value for a node that will not do. Returns whether it found one.
  template <class Cost>
  bool pair_at(int place, Cost cost) {
    const int node = rail_.members[place];
    int partner = none;
    decltype(cost(node)) least;
    for (int step = 1; step <= 2 * rail_partner_reach; ++step) {
      const int there = place + (step % 2 == 1 ? step / 2 + 1 : -step / 2);
      if (there < 0 || there >= std::ssize(rail_.members)) continue;
      const int other = rail_.members[there];
      if (!state_.is_available[other] || !has_room(node, other)) continue;
      const auto own = cost(other);
      if (!own || (least && *least <= *own)) continue;
      least = own;
      partner = other;
    }
    if (partner == none) return false;
    targets_.push_back({.first = node, .second = partner});
    targets_.back().network = &rails_test;
    targets_.back().nic = rail_.nic;
    for (const int member : {node, partner}) {
      partners_[member].push_back(targets_.back().partner_of(member));
      ++uses_[member];
      if (zones_[node] != zones_[partner]) ++crossings_[zones_[member]];
    }
    return true;
  }

  /// Whether the pair fits in this round. It must not be planned already, since both tests would
  /// write the same files. Nor may too many pairs leave a zone, or they fill a tapered uplink.
  bool has_room(int node, int other) {
    const auto& met = partners_[node];
    if (std::find(met.end() - uses_[node], met.end(), other) != met.end()) return false;
    return zones_[node] == zones_[other] ||
           std::max(crossings_[zones_[node]], crossings_[zones_[other]]) < most_crossings;
  }

  void pair_with_neighbour(int place) {
    const int node = rail_.members[place];
    if (!may_test(node)) return;
    pair_at(place, [&](int other) {
      return std::optional(std::tuple(zones_[node] != zones_[other], meetings(node, other),
                                      partners_[other].size()));
    });
  }

  /// The measure by which the node is in doubt; null for none.
  [[nodiscard]] const RailEvidence* doubt_about(int node) const {
    if (rail_.bad_leaves.contains(zones_[node]) || rail_.tests_of(node).empty()) return nullptr;
    if (!rail_.speed.of(node).is_clear) return rail_.speed.is_named(node) ? nullptr : &rail_.speed;
    const bool is_late = !rail_.latency.of(node).bad.empty() && !rail_.latency.is_named(node) &&
                         !rail_.latency.is_within_noise(node);
    return is_late ? &rail_.latency : nullptr;
  }

  void retest_suspects() {
    std::vector<int> places;
    for (int place = 0; place < std::ssize(rail_.members); ++place) {
      const int node = rail_.members[place];
      if (may_test(node) && doubt_about(node) != nullptr) places.push_back(place);
    }
    std::ranges::stable_sort(
        places, {}, [&](int place) { return rail_.tests_of(rail_.members[place]).size(); });
    std::optional<int> retested;
    for (int pass = 0; pass < 2; ++pass) {
      for (const int place : places) {
        const int node = rail_.members[place];
        const auto& evidence = *doubt_about(node);
        const bool has_partner = pair_at(place, [&](int other) {
          const auto cost = std::tuple(!evidence.is_path_good(node, other), meetings(node, other),
                                       zones_[node] != zones_[other], uses_[other] / 2);
          return is_good_partner(other, evidence) ? std::optional(cost) : std::nullopt;
        });
        if (has_partner) retested = place;
      }
    }
    if (retested) pair_controls(*retested);
  }

  /// Pairs good nodes, which show what is normal at the time of the retests.
  void pair_controls(int near) {
    const int size = static_cast<int>(rail_.members.size());
    for (int step = 1, pairs = 0; step < size && pairs < rail_control_pairs; ++step) {
      const int place = (near + step) % size;
      const int node = rail_.members[place];
      const auto is_control = [&](int one) {
        return is_good_partner(one, rail_.speed) && doubt_about(one) == nullptr &&
               !rail_.latency.is_named(one);
      };
      if (!state_.is_available[node] || !is_control(node)) continue;
      const bool has_partner = pair_at(place, [&](int other) {
        const auto cost = std::tuple(zones_[node] != zones_[other], uses_[other]);
        return is_control(other) ? std::optional(cost) : std::nullopt;
      });
      pairs += has_partner ? 1 : 0;
    }
  }

  const NetworkState& state_;
  const std::vector<int>& zones_;
  const Rail& rail_;
  std::vector<TestTarget>& targets_;
  /// By node: its partners in all rounds, in order.
  std::map<int, std::vector<int>> partners_;
  /// By node: its tests in this round.
  std::map<int, int> uses_;
  /// By zone: the pairs that leave it in this round.
  std::map<int, int> crossings_;
};

std::vector<TestTarget> Rails::plan() const {
  std::vector<TestTarget> targets;
  for (const auto& rail : rails_) Planner(*this, rail, targets).plan();
  return targets;
}

}  // namespace hpclaunch::nodes
