// The state of one pool while its next round is planned: which nodes are still free, which may be
// paired, and the pairs so far. planner.cpp decides who is to be paired. Pure.
#pragma once

#include <limits>
#include <map>
#include <set>
#include <vector>

#include "nodes/needs.hpp"
#include "nodes/planner.hpp"

namespace hpclaunch::nodes {

/// Pairs that leave one switch at once. More would measure how the fabric is tapered.
inline constexpr int most_crossings = 4;
/// Without a topology, this many nodes in a row are taken to share a switch.
inline constexpr int guessed_leaf_size = 16;
/// A search for a partner looks this far for a better one than it has.
inline constexpr int partners_compared = 128;
/// A partner on another switch costs more than one met once before, and less than one met twice.
inline constexpr int far_cost = 45;
inline constexpr int forbidden = std::numeric_limits<int>::max();

class Pairing {
 public:
  /// `members` are the nodes of the pool, and `places` is `Fleet::places_in_pools`.
  Pairing(const std::vector<TestResult>& tests, const NodeScores& scores,
          const std::vector<int>& members, const std::vector<int>& places,
          const RoundLimits& limits);

 protected:
  struct Candidate {
    int node;
    bool is_free;
    bool is_clear;
    bool is_fresh;
    bool lacks_pairs;
    bool is_taken = false;
  };

  struct History {
    bool works = false;
    std::set<int> rounds{};
  };

  [[nodiscard]] const NodeScore& record(int node) const { return scores_.records[node]; }
  [[nodiscard]] int leaf(int node) const { return fleet_.nodes[node].leaf; }
  /// Its leaf, or else a number below 0 for its stretch of the pool.
  [[nodiscard]] int zone(int node) const;
  [[nodiscard]] bool crosses(int node, int other) const;
  [[nodiscard]] bool is_control(const Candidate& one) const;
  [[nodiscard]] bool may_pair(int node, int other) const;
  void join(Candidate& a, Candidate& b);

  /// The free partner that costs least, and of those the nearest to `start`. Null if there is none.
  template <class Cost>
  Candidate* best_partner(int node, std::size_t start, Cost cost_of) {
    Candidate* best = nullptr;
    int least = forbidden;
    const auto size = candidates_.size();
    for (std::size_t step = 0; step < size && least > (step < partners_compared ? 0 : 2 * far_cost);
         ++step) {
      auto& other =
          candidates_[(step % 2 == 1 ? start + step / 2 + 1 : start + size - step / 2) % size];
      if (!other.is_free || other.node == node) continue;
      const int cost = cost_of(other);
      if (cost >= least || !may_pair(node, other.node)) continue;
      least = cost;
      best = &other;
    }
    return best;
  }

  const Fleet& fleet_;
  const std::vector<TestResult>& tests_;
  const NodeScores& scores_;
  const RoundLimits& limits_;
  Needs needs_;
  const std::vector<int>& places_;
  /// How many nodes in a row make a zone.
  int stretch_;
  /// Those that are available, by leaf.
  std::vector<Candidate> candidates_;
  History alone_;
  History pairs_;
  std::set<int> closed_switches_;
  std::set<int> dead_leaves_;
  /// By zone: in earlier rounds, and in this one.
  std::map<int, int> past_crossings_;
  std::map<int, int> crossings_;
  /// Rounds.
  int last_crossing_ = 0;
  int last_local_pair_ = 0;
  /// The last round had only crossings. Local pairs must follow, or a time in which all are slower
  /// would look like a bad switch.
  bool must_stay_local_ = false;
  std::vector<TestTarget> planned_;

 private:
  void note_history(int node);
};

}  // namespace hpclaunch::nodes
