#include "nodes/symptoms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/format.hpp"
#include "base/strings.hpp"

namespace hpclaunch::nodes {

std::string rate(double value) { return text::rounded(value) + " GB/s"; }

const Threshold& Symptoms::threshold(int node, MetricId metric) const {
  return scores_.thresholds[fleet_.nodes[node].type][metric];
}

std::string Symptoms::partners_in(int node, const std::vector<int>& tests) const {
  std::set<int> partners;
  for (const int test : tests) partners.insert(tests_[test].partner_of(node));
  const bool alone = partners.erase(none) > 0;
  if (partners.empty()) return "alone";
  return (alone ? "alone and with " : "with ") + fleet_.hosts(partners).to_string();
}

double Symptoms::median_of(const std::vector<int>& tests, MetricId metric,
                           Statistic statistic) const {
  std::vector<double> values;
  for (const int test : tests) {
    if (const double value = (tests_[test].*statistic)[metric]; value > 0) values.push_back(value);
  }
  return values.empty() ? 0 : quantile(std::move(values), 0.5);
}

std::string Symptoms::shortfall(int node, MetricId metric, double value) const {
  const auto& own = threshold(node, metric);
  const auto measured = fmt::format("{} {}", name_of(metric), rate(value));
  if (value >= own.typical * own.ratio && own.floor > 0)
    return fmt::format("{}, below the floor of {}", measured, rate(own.floor));
  return fmt::format("{}, {:.0f}% below the {} of its type", measured,
                     100 * (1 - value / own.typical), rate(own.typical));
}

std::string Symptoms::stalls_in(const std::vector<int>& tests, MetricId metric) const {
  const int type = fleet_.nodes[tests_[tests.front()].first].type;
  const double mean = median_of(tests, metric, &TestResult::means);
  const double tail = median_of(tests, metric, &TestResult::tails);
  const auto& usual = scores_.mean_thresholds[type][metric];
  if (mean > 0 && (mean < usual.typical * usual.ratio || tail <= 0)) {
    return fmt::format("stalls bring the mean {} to {}, {:.0f}% below the {} of its type",
                       name_of(metric), rate(mean), 100 * (1 - mean / usual.typical),
                       rate(usual.typical));
  }
  return fmt::format(
      "stalls make the slowest iterations of {} take {:.1f} times as long as in its type",
      name_of(metric), scores_.tail_thresholds[type][metric].typical / tail);
}

std::string Symptoms::symptom_of(const std::vector<int>& tests, MetricId metric) const {
  std::vector<int> broken;
  ByMetric<std::vector<int>> slow;
  ByMetric<std::vector<int>> stalled;
  const auto* most = &broken;
  MetricId shown = metric;
  for (const int index : tests) {
    const auto& test = tests_[index];
    const auto its = test.is_pair() ? main_metric(fleet_, test) : metric;
    auto& alike = is_broken(test)                     ? broken
                  : scores_.marks[index][its].is_slow ? slow[its]
                                                      : stalled[its];
    alike.push_back(index);
    if (alike.size() <= most->size()) continue;
    most = &alike;
    shown = its;
  }
  if (most == &broken) return tests_[broken.back()].reason;
  if (most == &stalled[shown]) return stalls_in(*most, shown);
  return shortfall(tests_[most->front()].first, shown, median_of(*most, shown));
}

std::string Symptoms::direction_of(int node) const {
  const auto& record = scores_.records[node];
  double sent = 0;
  double received = 0;
  for (const int index : record.tests) {
    const auto& test = tests_[index];
    auto& best = test.first == node ? sent : received;
    // One-way tests are compared by their means, since a sender's buffers make single iterations
    // look fast.
    if (test.is_one_way) best = std::max(best, test.means[main_metric(fleet_, test)]);
  }
  const auto metric = record.slow_metric;
  if (record.verdict != NodeVerdict::slow || !is_of_pairs(metric) || sent <= 0 || received <= 0)
    return {};
  const auto& usual = threshold(node, metric);
  const double share = median_of(record.proof, metric) / usual.typical;
  const double limit = std::min(std::sqrt(share), usual.ratio);
  if (std::min(sent, received) >= limit * std::max(sent, received)) return {};
  return fmt::format("slow to {} ({} out, {} in): ", sent < received ? "send" : "receive",
                     rate(sent), rate(received));
}

}  // namespace hpclaunch::nodes
