#include "nodes/pairing.hpp"

#include <algorithm>
#include <cstdlib>

namespace hpclaunch::nodes {

Pairing::Pairing(const std::vector<TestResult>& tests, const NodeScores& scores,
                 const std::vector<int>& members, const std::vector<int>& places,
                 const RoundLimits& limits)
    : fleet_(scores.fleet),
      tests_(tests),
      scores_(scores),
      limits_(limits),
      needs_(tests, scores, members, limits.min_passes),
      places_(places),
      stretch_(std::clamp(static_cast<int>(members.size() + 1) / 2, 2, guessed_leaf_size)) {
  for (const auto& fault : scores.faults) {
    closed_switches_.insert(fault.switches.begin(), fault.switches.end());
    if (fault.is_also_inside) dead_leaves_.insert(fault.switches.front());
  }
  for (const int node : members) {
    note_history(node);
    if (!limits.is_available[node]) continue;
    const auto& own = record(node);
    // A node that hangs or fails alone would only hold up a partner.
    const bool breaks_alone =
        own.is_in_doubt(alone_metric) && is_broken(tests_[own.tallies[alone_metric].bad.back()]);
    const bool is_free = !own.is_flagged() && !breaks_alone && !dead_leaves_.contains(leaf(node));
    candidates_.push_back(
        {node, is_free, own.is_clear(), needs_.has_no_pair(node), needs_.lacks_pairs(node)});
  }
  std::ranges::stable_sort(candidates_, {}, [&](const Candidate& one) { return leaf(one.node); });
  const auto are_neighbours = [&](const Candidate& a, const Candidate& b) {
    return is_control(a) && is_control(b) && !crosses(a.node, b.node);
  };
  must_stay_local_ = last_crossing_ > last_local_pair_ &&
                     std::ranges::adjacent_find(candidates_, are_neighbours) != candidates_.end();
}

void Pairing::note_history(int node) {
  for (const int index : record(node).tests) {
    const auto& test = tests_[index];
    if (test.verdict == Verdict::error || test.is_one_way) continue;
    auto& history = test.is_pair() ? pairs_ : alone_;
    history.works |= test.verdict == Verdict::passed;
    history.rounds.insert(test.round);
    if (!test.is_pair()) continue;
    const bool is_crossing = crosses(test.first, test.second);
    auto& last = is_crossing ? last_crossing_ : last_local_pair_;
    last = std::max(last, test.round);
    if (is_crossing && !record(test.first).is_flagged() && !record(test.second).is_flagged())
      ++past_crossings_[zone(node)];
  }
}

int Pairing::zone(int node) const {
  return leaf(node) != none ? leaf(node) : -1 - places_[node] / stretch_;
}

bool Pairing::crosses(int node, int other) const {
  if (leaf(node) != none || leaf(other) != none) return leaf(node) != leaf(other);
  return zone(node) != zone(other) &&
         std::abs(places_[node] - places_[other]) >= std::min(stretch_, 4);
}

bool Pairing::is_control(const Candidate& one) const {
  return one.is_clear || needs_.is_good_within_switch(one.node);
}

bool Pairing::may_pair(int node, int other) const {
  const auto is_open = [&](int from, int to) {
    const auto load = crossings_.find(zone(from));
    if (load != crossings_.end() && load->second >= most_crossings) return false;
    return closed_switches_.empty() || std::ranges::none_of(fleet_.uplinks(from, to), [&](int top) {
             return closed_switches_.contains(top);
           });
  };
  return !crosses(node, other) || (is_open(node, other) && is_open(other, node));
}

void Pairing::join(Candidate& a, Candidate& b) {
  a.is_free = b.is_free = false;
  a.is_taken = b.is_taken = true;
  planned_.push_back({std::min(a.node, b.node), std::max(a.node, b.node)});
  if (!crosses(a.node, b.node)) return;
  ++crossings_[zone(a.node)];
  ++crossings_[zone(b.node)];
}

}  // namespace hpclaunch::nodes
