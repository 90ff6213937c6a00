// The table of node tests. Each row gives one metric, and the job's script, its walltime, the
// stored results, the search and the report all follow from the rows.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::verdict {
struct WorkloadResult;
}  // namespace hpclaunch::verdict

namespace hpclaunch::nodes {

/// Where a test runs: on one node, on two nodes of one leaf switch, or on two of different ones.
enum class Span { node, pair, crossing };

/// A workload's flags, by name without the dashes.
using Flags = std::map<std::string, std::string>;

/// How a test runs its workload. Rows with the same workload must give the same flags.
struct StepSpec {
  int ranks_per_node = 1;
  Flags flags{};
};

/// In GB/s, by the time of the fastest, median, mean and 99th percentile iteration. All are 0 when
/// the result lacks them.
struct Speed {
  double fastest = 0;
  double median = 0;
  double mean = 0;
  double tail = 0;
  /// The rank that was clearly slower than the others, if any.
  std::optional<std::size_t> straggler{};
};

/// A collective's bus bandwidth at its largest size.
Speed bus_speed(const verdict::WorkloadResult& result);
/// As `bus_speed`, but timed at the slowest rank: a sender's call may return before its data
/// arrives.
Speed one_way_speed(const verdict::WorkloadResult& result);
/// `metric` for the rank that was slowest in `phase`. The mean of eight GPUs would hide a slow one.
Speed slowest_rank_speed(const verdict::WorkloadResult& result, const char* phase,
                         const char* metric);

/// A field of the result's `paths` that all nodes of a type should agree on, and its name in
/// reports.
struct PathField {
  const char* field = nullptr;
  const char* label = nullptr;
};

struct NodeTestSpec {
  const char* metric;
  const char* workload;
  Span span;
  /// The smallest loss against a node's peers that counts, however steady they are: 0.08 is about
  /// 8%.
  double least_loss;
  /// `ranks` is the usual number on a node: one for each GPU, or one. No value where the test does
  /// not apply.
  std::optional<StepSpec> (*step)(bool on_gpus, int ranks);
  Speed (*speed)(const verdict::WorkloadResult& result);
  std::array<PathField, 2> paths{};
};

inline std::optional<StepSpec> allreduce_step(bool on_gpus, int ranks) {
  return StepSpec{ranks, {{"sizes", on_gpus ? "1GiB" : "1MiB"}, {"placement", "out-of-place"}}};
}

/// A node's tests alone run in this order. Add new rows at the end, so that baselines still match.
/// Alone, 8% is about half of the 15% that must be found. A link that is 10% slow in one direction
/// costs a pair 6%, so pairs get 4%.
inline constexpr std::array node_tests{
    NodeTestSpec{.metric = "node_busbw",
                 .workload = "allreduce",
                 .span = Span::node,
                 .least_loss = 0.08,
                 .step = [](bool on_gpus, int ranks) -> std::optional<StepSpec> {
                   if (on_gpus && ranks == 1) return std::nullopt;
                   return allreduce_step(on_gpus, std::max(ranks, 2));
                 },
                 .speed = bus_speed,
                 .paths = {{{"nvls", "NVLS"}, {"p2p", "GPU peer access"}}}},
    NodeTestSpec{.metric = "lookup_bw",
                 .workload = "embedding",
                 .span = Span::node,
                 .least_loss = 0.08,
                 .step = [](bool on_gpus, int ranks) -> std::optional<StepSpec> {
                   // A whole table for each rank, so that all do the same work.
                   return StepSpec{ranks,
                                   {{"tables", std::to_string(ranks)},
                                    {"sharding", "table"},
                                    {"rows", on_gpus ? "2000000" : "200000"},
                                    {"batch", on_gpus ? "65536" : "2048"}}};
                 },
                 .speed =
                     [](const verdict::WorkloadResult& result) {
                       return slowest_rank_speed(result, "lookup", "lookup_bw");
                     },
                 .paths = {{{"network", "NCCL network"}}}},
    NodeTestSpec{.metric = "pair_busbw",
                 .workload = "allreduce",
                 .span = Span::pair,
                 .least_loss = 0.04,
                 .step = allreduce_step,
                 .speed = bus_speed,
                 .paths = {{{"gpudirect", "GPUDirect RDMA"}}}},
    NodeTestSpec{.metric = "cross_busbw",
                 .workload = "allreduce",
                 .span = Span::crossing,
                 .least_loss = 0.04,
                 .step = allreduce_step,
                 .speed = bus_speed,
                 .paths = {{{"gpudirect", "GPUDirect RDMA"}}}},
};

/// Shows the direction of a slow link. It runs with the flags of a pair, and is not judged.
inline constexpr const char* one_way_workload = "broadcast";

/// An index into `node_tests`.
using MetricId = int;

template <class T>
using ByMetric = std::array<T, node_tests.size()>;

inline constexpr auto all_metrics = [] {
  ByMetric<MetricId> all{};
  for (MetricId metric = 0; metric < std::ssize(all); ++metric) all[metric] = metric;
  return all;
}();

/// An unknown name does not compile.
consteval MetricId metric_named(std::string_view name) {
  return *std::ranges::find(all_metrics, name, [](MetricId one) { return node_tests[one].metric; });
}

constexpr const char* name_of(MetricId metric) { return node_tests[metric].metric; }
constexpr bool is_of_pairs(MetricId metric) { return node_tests[metric].span != Span::node; }

/// For each span, a metric that all hardware gives. A test that breaks counts against this one.
inline constexpr MetricId alone_metric = metric_named("lookup_bw");
inline constexpr MetricId pair_metric = metric_named("pair_busbw");
inline constexpr MetricId cross_metric = metric_named("cross_busbw");
static_assert(std::ranges::count_if(all_metrics, is_of_pairs) == 2,
              "the search takes one metric from each pair");

/// The metrics with `Span::node`, in the table's order.
const std::vector<MetricId>& metrics_alone();

/// Each workload of the table once, in the table's order.
std::vector<std::string> tested_workloads();

/// The values that were measured, by their metrics' names.
std::map<std::string, double> by_name(const ByMetric<double>& values);
/// The reverse. Unknown names are ignored.
ByMetric<double> by_metric(const std::map<std::string, double>& values);

}  // namespace hpclaunch::nodes
