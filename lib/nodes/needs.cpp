#include "nodes/needs.hpp"

#include <algorithm>

namespace hpclaunch::nodes {

Needs::Needs(const std::vector<TestResult>& tests, const NodeScores& scores,
             const std::vector<int>& pool, int min_passes)
    : tests_(tests), scores_(scores), min_passes_(min_passes), passes_in_pairs_(min_passes) {
  const auto stands_out = [&](int node) {
    return std::ranges::any_of(record(node).tests, [&](int test) {
      const auto& mark = scores.marks[test][pair_metric];
      return mark.is_fast || mark.is_slow;
    });
  };
  // In a small pool, one slow link can be in most of the first pairs and so look typical. If any
  // pair stands out, all nodes need more pairs.
  if (pool.size() < 12 && std::ranges::any_of(pool, stands_out))
    passes_in_pairs_ = std::max(min_passes, 4);
}

bool Needs::has_no_pair(int node) const {
  const auto& own = record(node);
  return own.good_for(pair_metric) == 0 && own.tallies[pair_metric].bad.empty() &&
         own.tallies[cross_metric].bad.empty();
}

bool Needs::was_slow_in(int node, MetricId metric) const {
  return std::ranges::any_of(record(node).tallies[metric].bad,
                             [&](int test) { return !is_broken(tests_[test]); });
}

bool Needs::is_stuck(int node, MetricId metric) const {
  const auto& own = record(node).tallies[metric];
  int fruitless = 0;
  for (const int test : own.bad) {
    const bool broke = is_broken(tests_[test]);
    if (!std::ranges::binary_search(own.firm, test) ||
        !(broke || thresholds(node)[metric].is_established))
      fruitless += broke ? 2 : 1;
  }
  return fruitless >= most_fruitless_tests && record(node).is_in_doubt(metric);
}

bool Needs::lacks(int node, MetricId metric, int passes) const {
  const auto& own = record(node).tallies[metric];
  const bool is_unsettled = !own.was_wrong && record(node).is_in_doubt(metric);
  return !is_stuck(node, metric) &&
         (is_unsettled ||
          record(node).good_for(metric) < std::max(passes, own.was_fast ? 2 : 0) + own.owed);
}

bool Needs::lacks_tests_alone(int node) const {
  const auto& own = record(node);
  const bool is_coarse = std::ranges::any_of(
      metrics_alone(), [&](MetricId metric) { return thresholds(node)[metric].is_coarse(); });
  const auto lacks_in = [&](MetricId metric) {
    const int passes = metric == alone_metric ? min_passes_ : 0;
    const auto& bad = own.tallies[metric].bad;
    const bool broke = std::ranges::any_of(bad, [&](int test) { return is_broken(tests_[test]); });
    if (!is_coarse || broke) return lacks(node, metric, is_coarse ? 1 : passes);
    return own.is_in_doubt(metric) && !is_stuck(node, metric);
  };
  return !is_stuck(node, alone_metric) &&
         (own.good_for(alone_metric) == 0 || std::ranges::any_of(metrics_alone(), lacks_in));
}

bool Needs::lacks_pairs(int node) const {
  return lacks(node, pair_metric, passes_in_pairs_) && !is_stuck(node, cross_metric);
}

bool Needs::must_cross(int node) const {
  const auto& own = record(node);
  const auto bad = own.tallies[cross_metric].bad.size();
  return !own.is_in_doubt(pair_metric) && bad > own.tallies[pair_metric].bad.size() &&
         (bad > 1 || own.is_in_doubt(cross_metric)) && lacks(node, cross_metric, 0);
}

bool Needs::is_good_within_switch(int node) const {
  const auto& own = record(node);
  return own.is_in_doubt(cross_metric) && own.tallies[pair_metric].good > 0 &&
         !own.is_in_doubt(pair_metric) && !own.is_in_doubt(alone_metric);
}

int Needs::meetings(int node, int other) const {
  return static_cast<int>(std::ranges::count_if(record(node).tests, [&](int test) {
    return tests_[test].partner_of(node) == other && tests_[test].verdict != Verdict::error;
  }));
}

bool Needs::lacks_comparison(int node) const {
  const auto counts = [&](MetricId metric) {
    return record(node).tallies[metric].good > 0 && thresholds(node)[metric].is_established;
  };
  return !counts(pair_metric) && !counts(cross_metric);
}

bool Needs::has_second_chance(int node) const {
  const auto& own = record(node);
  return own.is_flagged() && tests_[own.proof.front()].round == tests_[own.tests.back()].round;
}

}  // namespace hpclaunch::nodes
