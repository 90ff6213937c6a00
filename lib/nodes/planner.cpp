#include "nodes/planner.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

namespace hpclaunch::nodes {
namespace {

/// Pairs that leave one switch at once. More would measure how the fabric is tapered.
constexpr int most_crossings = 4;
/// Good nodes that run beside a retest for speed, to show what is normal at that moment.
constexpr int controls = 8;
/// Three slow tests accuse a node, but while there is time it gets a fourth.
constexpr std::size_t confirmed_after = 4;
constexpr int forbidden = std::numeric_limits<int>::max();

/// Plans for the nodes of one pool. With `confirms`, all that are accused of being slow take part.
class PoolPlanner {
 public:
  PoolPlanner(const Fleet& fleet, const std::vector<Test>& tests, const Evidence& evidence,
              const std::vector<int>& members, const RoundLimits& limits, bool confirms)
      : fleet_(fleet), tests_(tests), evidence_(evidence), is_last_(limits.is_last) {
    for (const int node : members) {
      note_history(node);
      const auto& own = record(node);
      const bool is_worth_confirming =
          own.accusation == NodeVerdict::slow && (confirms || own.proof.size() < confirmed_after);
      if (limits.is_available[node] && (!own.is_accused() || is_worth_confirming))
        nodes_.push_back(node);
    }
    for (const auto& fault : evidence.faults) {
      closed_switches_.insert(fault.switches.begin(), fault.switches.end());
      if (fault.is_also_inside) dead_leaves_.insert(fault.switches.front());
    }
    std::stable_sort(nodes_.begin(), nodes_.end(), [&](int a, int b) { return leaf(a) < leaf(b); });
    for (const int node : nodes_) {
      const auto& own = record(node);
      // One that breaks alone would only hold a partner up.
      const bool breaks_alone = own.is_in_doubt(lookup_bw) && !is_slow_in(node, lookup_bw);
      const bool is_free = !breaks_alone && !dead_leaves_.contains(leaf(node));
      candidates_.push_back({node, is_free, own.is_clear(), has_no_pair(node), was_spoiled(node)});
    }
  }

  void plan(std::vector<Trial>& trials) {
    // When nothing works, more rounds would only take more time-outs.
    if (pairs_.works || pairs_.rounds.size() < 3) {
      pair_seekers();
      probe_switches();
      if (retests_pair_speed_) pair_controls();
    }
    if (alone_.works || alone_.rounds.size() < 2) test_alone(trials);
    trials.insert(trials.end(), planned_.begin(), planned_.end());
  }

 private:
  struct Candidate {
    int node;
    bool is_free;
    bool is_clear;
    bool is_fresh;
    bool was_spoiled;
  };

  struct History {
    bool works = false;
    std::set<int> rounds{};
  };

  [[nodiscard]] const Record& record(int node) const { return evidence_.records[node]; }
  [[nodiscard]] int leaf(int node) const { return fleet_.nodes[node].leaf; }

  void note_history(int node) {
    for (const int index : record(node).tests) {
      const auto& test = tests_[index];
      if (test.verdict == Verdict::error) continue;
      auto& history = test.is_pair() ? pairs_ : alone_;
      history.works |= test.verdict == Verdict::passed;
      history.rounds.insert(test.round);
      if (main_figure(fleet_, test) == cross_busbw && !record(node).is_accused() &&
          !record(test.partner_of(node)).is_accused())
        ++past_crossings_[leaf(node)];
    }
  }

  [[nodiscard]] bool is_slow_in(int node, Figure figure) const {
    const auto& bad = record(node).tallies[figure].bad;
    return record(node).is_in_doubt(figure) &&
           std::any_of(bad.begin(), bad.end(), [&](int test) { return !is_broken(tests_[test]); });
  }

  [[nodiscard]] bool has_no_pair(int node) const {
    const auto& own = record(node);
    return own.good_for(pair_busbw) == 0 && own.tallies[pair_busbw].bad.empty() &&
           own.tallies[cross_busbw].bad.empty();
  }

  /// If it is in doubt, then only about crossing.
  [[nodiscard]] bool is_good_within_switch(int node) const {
    const auto& own = record(node);
    return own.is_in_doubt(cross_busbw) && own.tallies[pair_busbw].good > 0 &&
           !own.is_in_doubt(pair_busbw) && !own.is_in_doubt(lookup_bw);
  }

  [[nodiscard]] bool was_spoiled(int node) const {
    const auto& own = record(node).tests;
    return std::any_of(own.begin(), own.end(), [&](int test) {
      const auto& slow = evidence_.is_slow[test];
      return is_broken(tests_[test]) || slow[pair_busbw] || slow[cross_busbw];
    });
  }

  [[nodiscard]] bool have_met(int node, int other) const {
    const auto& own = record(node).tests;
    return std::any_of(own.begin(), own.end(), [&](int test) {
      return tests_[test].partner_of(node) == other && tests_[test].verdict != Verdict::error;
    });
  }

  /// Its pairs passed, but with no others to compare them to.
  [[nodiscard]] bool lacks_comparison(int node) const {
    const auto& yardsticks = evidence_.yardsticks[fleet_.nodes[node].type];
    const auto counts = [&](Figure figure) {
      return record(node).tallies[figure].good > 0 && yardsticks[figure].is_established;
    };
    return !counts(pair_busbw) && !counts(cross_busbw);
  }

  /// The switch that the retest of a bad crossing must leave: the highest one in doubt.
  [[nodiscard]] int switch_to_leave(int node) const {
    int chosen = leaf(node);
    const auto& last = tests_[record(node).tallies[cross_busbw].bad.back()];
    for (const int top : fleet_.uplinks(node, last.partner_of(node))) {
      if (evidence_.votes[top].is_doubtful()) chosen = top;
    }
    return chosen;
  }

  [[nodiscard]] bool may_cross(int node, int other) const {
    const auto is_open = [&](int from, int to) {
      const auto load = crossings_.find(leaf(from));
      if (load != crossings_.end() && load->second >= most_crossings) return false;
      if (closed_switches_.empty()) return true;
      const auto way = fleet_.uplinks(from, to);
      return std::none_of(way.begin(), way.end(),
                          [&](int top) { return closed_switches_.contains(top); });
    };
    return is_open(node, other) && is_open(other, node);
  }

  /// Takes the free partner that costs least, looking first at those after `start`.
  template <class Cost>
  bool pair_up(Candidate& seeker, std::size_t start, Cost cost_of) {
    Candidate* best = nullptr;
    int least = forbidden;
    for (std::size_t step = 0; step < candidates_.size() && least > 0; ++step) {
      auto& other = candidates_[(start + step) % candidates_.size()];
      if (!other.is_free || other.node == seeker.node) continue;
      const int cost = cost_of(other);
      if (cost >= least ||
          (leaf(other.node) != leaf(seeker.node) && !may_cross(seeker.node, other.node)))
        continue;
      least = cost;
      best = &other;
    }
    if (best != nullptr) join(seeker, *best);
    return best != nullptr;
  }

  void join(Candidate& a, Candidate& b) {
    a.is_free = b.is_free = false;
    planned_.push_back({std::min(a.node, b.node), std::max(a.node, b.node)});
    if (leaf(a.node) == leaf(b.node)) return;
    ++crossings_[leaf(a.node)];
    ++crossings_[leaf(b.node)];
  }

  /// Best is a new partner that is known to be good, on the same switch unless a crossing is in
  /// doubt.
  void seek_partner(std::size_t place) {
    auto& seeker = candidates_[place];
    const int node = seeker.node;
    const auto& own = record(node);
    const bool must_cross = own.is_in_doubt(cross_busbw) && !own.is_in_doubt(pair_busbw);
    const bool is_suspect = must_cross || own.is_in_doubt(pair_busbw);
    if (!is_suspect && (own.is_accused() || !lacks_comparison(node))) return;
    const int behind = must_cross ? switch_to_leave(node) : none;
    const auto cost_of = [&](const Candidate& other) {
      if (must_cross && fleet_.is_below(other.node, behind)) return forbidden;
      const bool met = have_met(node, other.node);
      if (met && !is_suspect && !seeker.is_fresh) return forbidden;
      const bool is_neighbour = leaf(other.node) == leaf(node);
      const bool suits = other.is_clear || (seeker.is_fresh && other.is_fresh) ||
                         (is_neighbour && is_good_within_switch(other.node));
      const bool is_away = !must_cross && !is_neighbour;
      return (suits ? 0 : 8) + (is_away ? 4 : 0) + (met ? 3 : 0) + (other.was_spoiled ? 1 : 0);
    };
    // Crossings are spread out, so that no one far switch decides them all.
    const auto start = must_cross ? place + planned_.size() * 7919 + tests_.size() : place;
    if (pair_up(seeker, start, cost_of))
      retests_pair_speed_ |= is_slow_in(node, pair_busbw) || is_slow_in(node, cross_busbw);
  }

  void pair_seekers() {
    for (std::size_t i = 0; i + 1 < candidates_.size(); ++i) {
      auto& a = candidates_[i];
      auto& b = candidates_[i + 1];
      if (a.is_free && b.is_free && a.is_fresh && b.is_fresh && leaf(a.node) == leaf(b.node) &&
          !have_met(a.node, b.node))
        join(a, b);
    }
    // Where good partners are scarce, those go first that have had the fewest.
    std::vector<std::pair<std::size_t, std::size_t>> queue;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const auto& tallies = record(candidates_[i].node).tallies;
      queue.emplace_back(tallies[pair_busbw].firm.size() + tallies[cross_busbw].firm.size(), i);
    }
    std::sort(queue.begin(), queue.end());
    for (const auto& entry : queue) {
      if (candidates_[entry.second].is_free) seek_partner(entry.second);
    }
  }

  /// Joins each leaf to its neighbour and to one half way round, which tests every level of a tree.
  void probe_switches() {
    std::map<int, std::vector<Candidate*>> spare;
    std::set<int> in_doubt;
    for (auto& candidate : candidates_) {
      const int own = leaf(candidate.node);
      if (record(candidate.node).is_in_doubt(cross_busbw) && !is_last_) in_doubt.insert(own);
      if (candidate.is_free && candidate.is_clear) spare[own].push_back(&candidate);
    }
    std::vector<int> leaves;
    std::set<int> wanted;
    for (auto& [own, its_nodes] : spare) {
      leaves.push_back(own);
      if (past_crossings_[own] < 2 || in_doubt.contains(own)) wanted.insert(own);
      // Taken from the back. One that has not crossed yet is a new voter.
      std::stable_partition(its_nodes.begin(), its_nodes.end(), [&](const Candidate* candidate) {
        return record(candidate->node).tallies[cross_busbw].good > 0;
      });
    }
    if (leaves.size() < 2) return;
    for (const auto offset : {std::size_t{1}, leaves.size() / 2}) {
      for (std::size_t i = 0; i < leaves.size(); ++i) {
        const int far_leaf = leaves[(i + offset) % leaves.size()];
        auto& near = spare[leaves[i]];
        auto& far = spare[far_leaf];
        if (near.empty() || far.empty() || wanted.count(leaves[i]) + wanted.count(far_leaf) == 0 ||
            !may_cross(near.back()->node, far.back()->node))
          continue;
        join(*near.back(), *far.back());
        near.pop_back();
        far.pop_back();
      }
    }
  }

  void pair_controls() {
    int count = 0;
    for (std::size_t i = 0; i < candidates_.size() && count < controls; ++i) {
      auto& control = candidates_[i];
      const auto cost_of = [&](const Candidate& other) {
        return other.is_clear && leaf(other.node) == leaf(control.node) ? 0 : forbidden;
      };
      if (control.is_free && control.is_clear && pair_up(control, i, cost_of)) count += 2;
    }
  }

  void test_alone(std::vector<Trial>& trials) const {
    std::vector<int> others;
    bool retests_speed = false;
    for (const int node : nodes_) {
      const auto& own = record(node);
      if (own.good_for(lookup_bw) == 0 || own.is_in_doubt(lookup_bw) ||
          own.is_in_doubt(node_busbw)) {
        trials.push_back({node});
        retests_speed |= is_slow_in(node, lookup_bw) || is_slow_in(node, node_busbw);
      } else if (others.size() < controls) {
        others.push_back(node);
      }
    }
    if (!retests_speed) return;
    for (const int node : others) trials.push_back({node});
  }

  const Fleet& fleet_;
  const std::vector<Test>& tests_;
  const Evidence& evidence_;
  bool is_last_;
  /// Those that can be tested, by leaf; `candidates_` is in step.
  std::vector<int> nodes_;
  std::vector<Candidate> candidates_;
  History alone_;
  History pairs_;
  std::set<int> closed_switches_;
  std::set<int> dead_leaves_;
  /// By leaf: in earlier rounds, and in this one.
  std::map<int, int> past_crossings_;
  std::map<int, int> crossings_;
  std::vector<Trial> planned_;
  bool retests_pair_speed_ = false;
};

}  // namespace

std::vector<Trial> plan_round(const Fleet& fleet, const std::vector<Test>& tests,
                              const Evidence& evidence, const RoundLimits& limits) {
  std::map<int, std::vector<int>> pools;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node)
    pools[fleet.nodes[node].pool].push_back(node);
  std::vector<Trial> trials;
  // A round that is needed anyway is a free chance to overturn an accusation.
  for (const bool confirms : {false, true}) {
    trials.clear();
    for (const auto& entry : pools)
      PoolPlanner(fleet, tests, evidence, entry.second, limits, confirms).plan(trials);
    if (trials.empty()) break;
  }
  return trials;
}

}  // namespace hpclaunch::nodes
