#include "nodes/layout.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/check_options.hpp"
#include "nodes/retest.hpp"
#include "plan/plan_data.hpp"
#include "run/secrets.hpp"

namespace hpclaunch::nodes {
namespace {

/// In a type's method, this comes before the user's flags for the part tests.
constexpr const char* part_flags_mark = "; parts:";

/// A type's method without those flags, and the flags.
std::pair<std::string, std::string> split_method(const std::string& method) {
  const auto mark = std::min(method.find(part_flags_mark), method.size());
  return {method.substr(0, mark), method.substr(mark)};
}

Scope scope_of(const CheckHeader& header, const Cluster& cluster, NodeCheckOptions options) {
  if (!header.choice.nodes.empty()) options.job.nodelist.names = header.choice.nodes;
  auto scope = make_scope(header.info, cluster, options, header.own_job);
  if (!header.choice.retested.empty()) scope.reservation = reservation_of(header);
  return scope;
}

NodeCheckOptions in_reservation_of(const Scope& scope, NodeCheckOptions options) {
  if (options.retest) options.job.reservation = scope.reservation;
  return options;
}

}  // namespace

Layout::Layout(const CheckHeader& header, const Cluster& cluster, const NodeCheckOptions& options)
    : scope(scope_of(header, cluster, options)),
      obstacles(find_obstacles(scope, header.info)),
      builder(scope, cluster, in_reservation_of(scope, options), header.schema),
      rounds(scope, options.max_rounds,
             scope.allocation.empty()
                 ? std::min(options.nodes_per_job, cluster.max_nodes.value_or(most_nodes_per_job))
                 : options.nodes_per_job,
             options.min_passes) {
  for (int type = 0; type < std::ssize(scope.types); ++type) {
    const auto& settings = builder.test_settings_of(type);
    const auto& own_flags = settings.parts.own_flags;
    types.push_back({scope.types[type].name,
                     settings.describe() + (own_flags.empty() ? "" : part_flags_mark + own_flags)});
  }
  if (!header.choice.note.empty()) notes.push_back(header.choice.note);
  set_expected_speeds(options, header.usual);
  if (options.level != CheckLevel::quick) rounds.test_network();
  rounds.set_obstacles(obstacles);
  for (const auto& name : header.choice.retested) obstacles.erase(name);
  const auto sample = builder.plan_for({{{0}}}, "");
  static_cast<void>(run::Secrets(sample.jobs()).of(PlanData::of(sample).stored.front()));
}

std::vector<NodeType> Layout::types_without_peers() const {
  std::vector<int> counts(types.size());
  for (const auto& node : scope.fleet.nodes)
    counts[node.type] += obstacles.contains(node.name) ? 0 : 1;
  std::vector<NodeType> few;
  for (std::size_t type = 0; type < types.size(); ++type) {
    if (counts[type] == 1 || counts[type] == 2) few.push_back(types[type]);
  }
  return few;
}

void Layout::set_expected_speeds(const NodeCheckOptions& options,
                                 const std::vector<UsualValues>& usual) {
  std::size_t unmatched = 0;
  std::vector<PartSettings> part_settings;
  for (int type = 0; type < std::ssize(types); ++type) {
    auto& expected = scope.fleet.expected_speeds[type];
    const auto& settings = builder.test_settings_of(type);
    auto& parts = part_settings.emplace_back(settings.parts);
    expected.floor = by_metric(options.floors);
    expected.named_floors = options.floors;
    for (const auto& recorded : usual) {
      if (recorded.type.name != types[type].name) continue;
      expected.usual = by_metric(recorded.type.metrics);
      expected.lowest_usual = by_metric(recorded.lowest);
      if (options.baseline.empty()) parts.baseline = recorded.type.metrics;
      notes.push_back(
          fmt::format("too few nodes of type {} can be tested to compare them, so their speed is "
                      "judged against the record of that type",
                      types[type].name));
    }
    const auto saved =
        std::find_if(options.baseline.begin(), options.baseline.end(), [&](const NodeType& one) {
          return one.name == types[type].name &&
                 settings.measures_alike(split_method(one.method).first, pair_metric);
        });
    if (saved != options.baseline.end()) {
      const auto [method, part_flags] = split_method(saved->method);
      if (part_flags == split_method(types[type].method).second) parts.baseline = saved->metrics;
      if (options.level != CheckLevel::quick &&
          std::ranges::none_of(part_metric_names(), [&](const std::string& name) {
            return parts.baseline.contains(name);
          })) {
        notes.push_back(fmt::format(
            "the baseline has no metrics of the parts of type {}, measured with these options",
            types[type].name));
      }
      expected.baseline = by_metric(saved->metrics);
      expected.named_baseline = saved->metrics;
      for (const auto metric : all_metrics) {
        if (expected.baseline[metric] <= 0 || settings.measures_alike(method, metric)) continue;
        expected.baseline[metric] = 0;
        notes.push_back(fmt::format(
            "the baseline's {} for type {} is not used, since NCCL's choice of algorithm "
            "was not the same; make a new baseline",
            name_of(metric), types[type].name));
      }
    } else if (!options.baseline.empty()) {
      ++unmatched;
      notes.push_back(fmt::format("the baseline has no metrics for type {}, measured as \"{}\"",
                                  types[type].name, types[type].method));
    }
  }
  rounds.set_part_settings(std::move(part_settings));
  if (unmatched == types.size())
    throw InputError(notes.back() +
                     "; repeat the options that it was made with, or make a new one");
}

}  // namespace hpclaunch::nodes
