#include "nodes/marking.hpp"

#include <algorithm>

namespace hpclaunch::nodes {

bool is_broken(const TestResult& test) {
  return test.verdict != Verdict::passed && test.verdict != Verdict::error;
}

Marking::Marking(const Fleet& fleet, const std::vector<TestResult>& tests)
    : fleet_(fleet), tests_(tests) {
  scores_.thresholds = make_thresholds(fleet, tests, &TestResult::medians);
  scores_.mean_thresholds = make_thresholds(fleet, tests, &TestResult::means);
  scores_.tail_thresholds = make_thresholds(fleet, tests, &TestResult::tails);
  scores_.records.resize(fleet.nodes.size());
  for (int index = 0; index < std::ssize(tests); ++index) {
    for (const int node : tests[index].members()) scores_.records[node].tests.push_back(index);
  }
  for (const auto& test : tests) {
    auto& marks = scores_.marks.emplace_back();
    if (test.verdict != Verdict::passed || test.is_one_way) continue;
    for (const auto metric : all_metrics) {
      if (test.medians[metric] > 0 && !was_excused_by_its_release(test, metric))
        marks[metric] = mark_for(test, metric);
    }
  }
}

Mark Marking::mark_for(const TestResult& test, MetricId metric) const {
  const int type = type_of(test.first);
  const auto falls_short = [&](double value, const Thresholds& all) {
    return value > 0 && value < all[type][metric].limit(test.round);
  };
  const auto& own = scores_.thresholds[type][metric];
  const double value = test.medians[metric];
  const bool is_slow = falls_short(value, scores_.thresholds);
  return {.is_slow = is_slow,
          .is_very_slow = is_slow && value < own.limit(test.round) * own.ratio * own.ratio,
          .has_stalled = !is_slow && (falls_short(test.means[metric], scores_.mean_thresholds) ||
                                      falls_short(test.tails[metric], scores_.tail_thresholds)),
          .is_fast = value * own.ratio > own.typical};
}

bool Marking::was_excused_by_its_release(const TestResult& test, MetricId metric) const {
  if (test.means[metric] > 0 || !fleet_.expected_speeds[type_of(test.first)].shares_host)
    return false;
  return std::ranges::none_of(test.members(), [&](int node) {
    return std::ranges::count_if(scores_.records[node].tests,
                                 [&](int other) { return tests_[other].medians[metric] > 0; }) > 1;
  });
}

bool Marking::is_bad_test(int index) const {
  return is_broken(tests_[index]) || std::ranges::any_of(scores_.marks[index], &Mark::is_bad);
}

bool Marking::has_flaw(int index, MetricId metric, Flaw flaw) const {
  const auto& mark = scores_.marks[index][metric];
  return is_broken(tests_[index]) ||
         ByFlaw<bool>{mark.is_bad(), mark.is_very_slow, mark.has_stalled, false}[flaw];
}

int Marking::count_flawed(const std::vector<int>& tests, MetricId metric, Flaw flaw) const {
  return static_cast<int>(std::ranges::count_if(tests, [&](int test) {
    return has_flaw(test, tests_[test].is_pair() ? main_metric(fleet_, tests_[test]) : metric,
                    flaw);
  }));
}

NodeVerdict Marking::verdict_for(const std::vector<int>& proof, MetricId metric, int good) const {
  const int all = static_cast<int>(proof.size());
  if (good > 1 && 4 * good > all) return NodeVerdict::intermittent;
  const int broken = count_flawed(proof, metric, breakage);
  if (2 * broken > all) {
    const auto is_hung = [&](int test) { return tests_[test].verdict == Verdict::hung; };
    return 2 * std::ranges::count_if(proof, is_hung) >= broken ? NodeVerdict::hung
                                                               : NodeVerdict::failed;
  }
  return 2 * count_flawed(proof, metric, stall) >= all ? NodeVerdict::intermittent
                                                       : NodeVerdict::slow;
}

}  // namespace hpclaunch::nodes
