#include "nodes/planner.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "nodes/pairing.hpp"

namespace hpclaunch::nodes {
namespace {

/// How many good nodes run beside a retest for speed, to show what is normal at that moment.
constexpr int controls = 8;

/// Plans for the nodes of one pool.
class PoolPlanner : Pairing {
 public:
  using Pairing::Pairing;

  void plan(std::vector<TestTarget>& targets) {
    // If no test has passed after a few rounds, more would only cost more timeouts.
    if (pairs_.works || pairs_.rounds.size() < 3) {
      pair_near_suspects();
      test_inferred_groups();
      follow_up_flagged_nodes();
      seek_partners([](const Candidate& one) { return !one.is_clear && !one.is_fresh; }, true);
      probe_switches();
      pair_neighbours();
      for (const bool may_go_far : {false, true})
        seek_partners([](const Candidate&) { return true; }, may_go_far);
      if (needs_controls_) pair_controls();
    }
    if (alone_.works || alone_.rounds.size() < 2) test_alone(targets);
    targets.insert(targets.end(), planned_.begin(), planned_.end());
  }

 private:
  /// The switch that the retest of a bad crossing must leave: the highest one in doubt.
  [[nodiscard]] int switch_to_leave(int node) const {
    int chosen = leaf(node);
    const auto& last = tests_[record(node).tallies[cross_metric].bad.back()];
    for (const int top : fleet_.uplinks(node, last.partner_of(node))) {
      if (scores_.votes[top].is_doubtful()) chosen = top;
    }
    return chosen;
  }

  /// Without a topology, pairs neighbours that both do badly with others. If they do well together,
  /// they share a switch with a bad uplink.
  void pair_near_suspects() {
    const auto is_suspect = [&](const Candidate& one) {
      const auto& own = record(one.node);
      return !one.is_taken && leaf(one.node) == none && own.is_in_doubt(pair_metric) &&
             own.tallies[pair_metric].bad.size() > 1 && own.good_for(alone_metric) > 0 &&
             tests_[own.tallies[pair_metric].bad.back()].culprit == none;
    };
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      for (std::size_t j = i + 1; j < std::min(i + 4, candidates_.size()); ++j) {
        if (is_suspect(candidates_[i]) && is_suspect(candidates_[j]) &&
            needs_.meetings(candidates_[i].node, candidates_[j].node) == 0)
          join(candidates_[i], candidates_[j]);
      }
    }
  }

  /// How the past pairs went between these nodes and those on `other_leaf`.
  [[nodiscard]] Counts pairs_between(const std::vector<Candidate*>& group, int other_leaf) const {
    Counts counts;
    for (const auto* one : group) {
      for (const int index : record(one->node).tests) {
        const auto& test = tests_[index];
        if (test.is_pair() && leaf(test.partner_of(one->node)) == other_leaf)
          counts.add(is_broken(test) || scores_.marks[index][pair_metric].is_bad());
      }
    }
    return counts;
  }

  /// Pairs a free node of `group`, another in each round, with the free one of `others` that it has
  /// met least. Partners that are known to be good come first, and then near ones.
  void pair_one_of(const std::vector<Candidate*>& group, const std::vector<Candidate*>& others) {
    for (std::size_t i = 0; i < group.size(); ++i) {
      auto& one = *group[(i + pairs_.rounds.size()) % group.size()];
      if (!one.is_free) continue;
      const auto cost = [&](const Candidate* other) {
        return std::tuple(!other->is_free || other == &one,
                          crosses(one.node, other->node) && !other->is_clear,
                          needs_.meetings(one.node, other->node), std::abs(other->node - one.node));
      };
      const auto partner = std::ranges::min_element(others, {}, cost);
      if (partner != others.end() && !std::get<0>(cost(*partner))) join(one, **partner);
      return;
    }
  }

  /// An inferred group may be only a part of the next one, or of the rest, or just unlucky. Plans
  /// the pairs that tell: with the next group, within the group, and with the rest.
  void test_inferred_groups() {
    constexpr int most_tries = 2 * most_fruitless_tests;
    const auto may_go_on = [](Counts so_far) { return so_far.good + so_far.bad < most_tries; };
    std::map<int, std::vector<Candidate*>> groups;
    for (auto& one : candidates_) {
      if (one.is_free && (leaf(one.node) == none || fleet_.switches[leaf(one.node)].is_inferred()))
        groups[leaf(one.node)].push_back(&one);
    }
    const auto& rest = groups[none];
    for (auto own = groups.upper_bound(none); own != groups.end(); ++own) {
      const auto& [top, members] = *own;
      if (const auto next = std::next(own); next != groups.end()) {
        const auto links = pairs_between(members, next->first);
        if (links.bad - links.good < 4 && may_go_on(links)) pair_one_of(members, next->second);
      }
      const auto links = pairs_between(members, none);
      if (links.good + links.bad < 4) pair_one_of(members, rest);
      const auto& vote = scores_.votes[top];
      if (closed_switches_.contains(top) || !vote.is_doubtful()) continue;
      if (!vote.holds_together() && may_go_on(vote.fresh_within)) pair_one_of(members, members);
      for (int i = 0; i < 2 && may_go_on(vote.fresh_across); ++i) pair_one_of(members, rest);
    }
  }

  /// Plans more tests for flagged nodes. One with a slow link sends to a good node and receives
  /// from it, twice, to show the direction. One that a single round flagged gets a second chance.
  void follow_up_flagged_nodes() {
    for (std::size_t place = 0; place < candidates_.size(); ++place) {
      auto& flagged = candidates_[place];
      const int node = flagged.node;
      const auto& own = record(node);
      if (!own.is_flagged() || flagged.is_taken || !tests_[own.proof.back()].is_pair()) continue;
      const bool lacks_direction =
          own.verdict == NodeVerdict::slow &&
          !fleet_.expected_speeds[fleet_.nodes[node].type].shares_host &&
          std::ranges::count_if(own.tests, [&](int test) { return tests_[test].is_one_way; }) < 4;
      if (!lacks_direction && !needs_.has_second_chance(node)) continue;
      auto* partner = best_partner(node, place, [&](const Candidate& other) {
        if (!other.is_clear) return forbidden;
        const bool is_alike = crosses(node, other.node) == (own.slow_metric == cross_metric);
        return (is_alike ? 0 : far_cost) + (other.lacks_pairs ? 1 : 0);
      });
      if (partner == nullptr) continue;
      join(flagged, *partner);
      if (!lacks_direction) continue;
      planned_.back() = {node, partner->node, true};
      planned_.push_back({partner->node, node, true});
    }
  }

  /// Finds a partner for one node. The best one is new to it, known to be good, in need of a test
  /// too, and on the same switch unless a crossing is in doubt.
  void seek_partner(std::size_t place, bool may_go_far) {
    auto& seeker = candidates_[place];
    const int node = seeker.node;
    const auto& own = record(node);
    const bool wants_to_cross = needs_.must_cross(node);
    needs_controls_ |= wants_to_cross && must_stay_local_;
    const int behind = wants_to_cross && !must_stay_local_ ? switch_to_leave(node) : none;
    const bool needs_any = seeker.lacks_pairs || behind != none;
    if (!needs_any && !needs_.lacks_comparison(node)) return;
    const auto cost_of = [&](const Candidate& other) {
      const bool is_away = crosses(node, other.node);
      if ((is_away && !may_go_far) || (behind != none && fleet_.is_below(other.node, behind)))
        return forbidden;
      const int met = needs_.meetings(node, other.node);
      const bool suits = other.is_clear || (seeker.is_fresh && other.is_fresh) ||
                         (!is_away && needs_.is_good_within_switch(other.node));
      if ((met > 0 && !needs_any) ||
          (!suits && (!may_go_far || (seeker.is_clear && needs_any && !other.is_fresh))))
        return forbidden;
      // If both have had a bad test, another bad one would not show which is at fault.
      const bool shares_doubt =
          own.tallies[pair_metric].owed > 0 && record(other.node).tallies[pair_metric].owed > 0;
      return (suits ? 0 : 3 * far_cost) + (is_away && behind == none ? far_cost : 0) +
             30 * std::min(met, 2) + std::min(met, 15) + (shares_doubt ? 10 : 0) +
             (other.lacks_pairs ? 0 : 1);
    };
    // Start each search somewhere else, so that the crossings do not all end at one far switch.
    const auto start = behind != none ? place + planned_.size() * 7919 + tests_.size() : place;
    if (auto* partner = best_partner(node, start, cost_of)) {
      join(seeker, *partner);
      needs_controls_ |=
          needs_.was_slow_in(node, pair_metric) || needs_.was_slow_in(node, cross_metric);
    }
  }

  /// Finds partners for the nodes that `takes_part` picks. Those with the fewest pairs so far
  /// choose first.
  template <class Filter>
  void seek_partners(Filter takes_part, bool may_go_far) {
    std::vector<std::pair<std::size_t, std::size_t>> queue;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const auto& own = record(candidates_[i].node);
      if (!takes_part(candidates_[i])) continue;
      queue.emplace_back(own.good_for(pair_metric) + own.tallies[pair_metric].firm.size() +
                             own.tallies[cross_metric].firm.size(),
                         i);
    }
    std::ranges::sort(queue);
    for (const auto& entry : queue) {
      if (candidates_[entry.second].is_free) seek_partner(entry.second, may_go_far);
    }
  }

  /// Pairs each node with the next one. Two rounds link all nodes in a chain, whose bad links show
  /// where an unknown topology is cut.
  void pair_neighbours() {
    for (std::size_t i = 0; i + 1 < candidates_.size(); ++i) {
      auto& a = candidates_[i];
      auto& b = candidates_[i + 1];
      const auto is_ready = [&](const Candidate& one) {
        return one.is_free && one.lacks_pairs && (one.is_fresh || one.is_clear) &&
               !needs_.must_cross(one.node);
      };
      if (is_ready(a) && is_ready(b) && !crosses(a.node, b.node) &&
          needs_.meetings(a.node, b.node) == 0)
        join(a, b);
    }
  }

  [[nodiscard]] bool is_zone_in_doubt(int node) const {
    for (int top = leaf(node); top != none; top = fleet_.switches[top].parent) {
      const auto& vote = scores_.votes[top];
      if (closed_switches_.contains(top) ||
          static_cast<int>(vote.bad_tests.size()) >= most_crossings * most_fruitless_tests)
        return false;
      if (vote.is_doubtful()) return true;
    }
    return false;
  }

  /// Joins each zone to its neighbour and to one half way round, which tests every level of a tree.
  void probe_switches() {
    if (candidates_.size() < 4 && fleet_.switches.empty()) return;
    const int enough = std::max(limits_.min_passes, 2);
    std::map<int, std::vector<Candidate*>> spare;
    std::set<int> wanted;
    for (auto& candidate : candidates_) {
      const int node = candidate.node;
      const bool awaits_chain =
          leaf(node) == none && enough > 2 && pairs_.rounds.size() < 2 && !limits_.is_last;
      if (!candidate.is_free || awaits_chain || !is_control(candidate)) continue;
      spare[zone(node)].push_back(&candidate);
      if (past_crossings_[zone(node)] < enough || (is_zone_in_doubt(node) && !limits_.is_last))
        wanted.insert(zone(node));
    }
    std::vector<int> zones;
    for (auto& [own, its_nodes] : spare) {
      // Nodes are taken from the back. Rotate them for new pairs in each round, and put last those
      // that have not crossed yet, since each adds a vote on its switch.
      const auto shift = zones.size() * pairs_.rounds.size() / 2 % its_nodes.size();
      if (own >= 0)
        std::rotate(its_nodes.begin(), its_nodes.begin() + static_cast<std::ptrdiff_t>(shift),
                    its_nodes.end());
      std::stable_partition(its_nodes.begin(), its_nodes.end(), [&](const Candidate* one) {
        return std::ranges::any_of(record(one->node).tests, [&](int test) {
          return tests_[test].is_pair() && crosses(tests_[test].first, tests_[test].second);
        });
      });
      zones.push_back(own);
    }
    for (const auto offset : {std::size_t{1}, zones.size() / 2}) {
      for (std::size_t i = 0; i < zones.size(); ++i) {
        const int far_zone = zones[(i + offset) % zones.size()];
        auto& near = spare[zones[i]];
        auto& far = spare[far_zone];
        if (near.empty() || wanted.count(zones[i]) + wanted.count(far_zone) == 0) continue;
        const int node = near.back()->node;
        const auto partner = std::find_if(far.rbegin(), far.rend(), [&](const Candidate* other) {
          return crosses(node, other->node) && may_pair(node, other->node);
        });
        if (partner == far.rend()) continue;
        needs_controls_ |= must_stay_local_ || is_zone_in_doubt(node);
        if (must_stay_local_) return;
        join(*near.back(), **partner);
        near.pop_back();
        std::erase(far, static_cast<Candidate*>(*partner));
      }
    }
  }

  void pair_controls() {
    int count = 0;
    for (std::size_t i = 0; i < candidates_.size() && count < controls; ++i) {
      auto& control = candidates_[i];
      if (!control.is_free || !is_control(control)) continue;
      auto* partner = best_partner(control.node, i, [&](const Candidate& other) {
        return is_control(other) && !crosses(control.node, other.node) ? 0 : forbidden;
      });
      if (partner == nullptr) continue;
      join(control, *partner);
      count += 2;
    }
  }

  void test_alone(std::vector<TestTarget>& targets) const {
    std::vector<int> others;
    bool retests_speed = false;
    for (const auto& candidate : candidates_) {
      const int node = candidate.node;
      const auto& own = record(node);
      if (own.is_flagged()) {
        if (!tests_[own.proof.front()].is_pair() && needs_.has_second_chance(node))
          targets.push_back({node});
        continue;
      }
      if (needs_.lacks_tests_alone(node)) {
        targets.push_back({node});
        retests_speed |= std::ranges::any_of(
            metrics_alone(), [&](MetricId metric) { return needs_.was_slow_in(node, metric); });
      } else if (others.size() < controls && !own.is_in_doubt(alone_metric)) {
        others.push_back(node);
      }
    }
    if (!retests_speed) return;
    for (const int node : others) targets.push_back({node});
  }

  bool needs_controls_ = false;
};

}  // namespace

std::vector<TestTarget> plan_round(const Fleet& fleet, const std::vector<TestResult>& tests,
                                   const NodeScores& scores, const RoundLimits& limits) {
  std::map<int, std::vector<int>> pools;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node)
    pools[fleet.nodes[node].pool].push_back(node);
  const auto places = fleet.places_in_pools();
  std::vector<TestTarget> targets;
  for (const auto& entry : pools)
    PoolPlanner(tests, scores, entry.second, places, limits).plan(targets);
  return targets;
}

}  // namespace hpclaunch::nodes
