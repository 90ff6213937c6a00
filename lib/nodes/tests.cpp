#include "nodes/tests.hpp"

#include <iterator>

#include "nodes/threshold.hpp"
#include "verdict/workload_result.hpp"

namespace hpclaunch::nodes {

Speed bus_speed(const verdict::WorkloadResult& result) {
  if (result.sizes.empty()) return {};
  const auto& largest = result.sizes.back();
  const auto at = [&](double time_us) { return largest.busbw * largest.time_us / time_us; };
  return {at(largest.min_us), at(largest.median_us), at(largest.mean_us), at(largest.p99_us)};
}

Speed one_way_speed(const verdict::WorkloadResult& result) {
  if (result.sizes.empty() || result.sizes.back().rank_time_us.empty()) return {};
  const auto& largest = result.sizes.back();
  const double share = largest.mean_us / std::ranges::max(largest.rank_time_us);
  const auto speed = bus_speed(result);
  return {speed.fastest * share, speed.median * share, speed.mean * share, speed.tail * share};
}

Speed slowest_rank_speed(const verdict::WorkloadResult& result, const char* phase,
                         const char* metric) {
  const auto times = std::ranges::find(result.phases, phase, &verdict::WorkloadResult::Phase::name);
  if (times == result.phases.end() || std::ssize(times->rank_ms) != result.ranks ||
      !result.metrics.contains(metric))
    return {};
  const auto& ranks = times->rank_ms;
  const auto slowest = std::ranges::max_element(ranks);
  const double mean = result.metrics.at(metric) * (times->mean_ms / *slowest);
  const double median = mean * (times->mean_ms / times->median_ms);
  // A phase does not record its fastest iteration.
  Speed speed{median, median, mean, mean * (times->mean_ms / times->p99_ms)};
  if (ranks.size() > 2 && *slowest > 1.08 * quantile(ranks, 0.5))
    speed.straggler = static_cast<std::size_t>(slowest - ranks.begin());
  return speed;
}

const std::vector<MetricId>& metrics_alone() {
  static const auto alone = [] {
    std::vector<MetricId> metrics;
    std::ranges::remove_copy_if(all_metrics, std::back_inserter(metrics), is_of_pairs);
    return metrics;
  }();
  return alone;
}

std::vector<std::string> tested_workloads() {
  std::vector<std::string> names;
  for (const auto& spec : node_tests) {
    if (std::ranges::count(names, spec.workload) == 0) names.emplace_back(spec.workload);
  }
  return names;
}

std::map<std::string, double> by_name(const ByMetric<double>& values) {
  std::map<std::string, double> named;
  for (const auto metric : all_metrics) {
    if (values[metric] > 0) named[name_of(metric)] = values[metric];
  }
  return named;
}

ByMetric<double> by_metric(const std::map<std::string, double>& values) {
  ByMetric<double> placed{};
  for (const auto metric : all_metrics) {
    if (const auto found = values.find(name_of(metric)); found != values.end())
      placed[metric] = std::max(found->second, 0.0);
  }
  return placed;
}

}  // namespace hpclaunch::nodes
