#include "nodes/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "fleet/check_names.hpp"
#include "nodes/part_tests.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;

constexpr double default_node_hours = 8;
/// The fewest nodes that can judge a link: it takes two partners that do well with each other.
constexpr std::size_t smallest_group = 3;

bool is_idle(const SlurmNode& node, bool has_reservation) {
  // Slurm holds a `planned` node for a job that is about to start.
  return node.obstacle(has_reservation).empty() && !node.state.starts_with("planned") &&
         !node.state.starts_with("completing");
}

/// The nodes of the scope that a job would get at once, in Slurm's order.
std::vector<const Node*> idle_nodes_in(const Scope& scope, const ClusterInfo& info) {
  const auto obstacles = find_obstacles(scope, info);
  const auto states = nodes_by_name(info);
  std::vector<const Node*> idle;
  for (const auto& node : scope.fleet.nodes) {
    if (!obstacles.contains(node.name) && is_idle(states.at(node.name), !scope.reservation.empty()))
      idle.push_back(&node);
  }
  return idle;
}

/// Takes nodes in the order of `queue`. The first on each leaf brings the next two of that leaf, or
/// else of its pool, since a node's link can only be judged with partners.
std::vector<std::string> take_with_partners(const std::vector<const Node*>& queue,
                                            std::size_t room) {
  std::set<const Node*> taken;
  std::map<std::pair<int, int>, std::size_t> on_leaf;
  std::map<int, std::size_t> in_pool;
  const auto take = [&](const Node* node) {
    if (taken.size() == room || !taken.insert(node).second) return;
    ++on_leaf[{node->pool, node->leaf}];
    ++in_pool[node->pool];
  };
  for (const auto* node : queue) {
    const std::pair leaf(node->pool, node->leaf);
    const bool is_first_on_leaf = on_leaf[leaf] == 0;
    if (is_first_on_leaf && !taken.empty() && taken.size() + 2 > room) continue;
    take(node);
    if (!is_first_on_leaf) continue;
    for (const auto* other : queue) {
      if (std::pair(other->pool, other->leaf) == leaf && on_leaf[leaf] < smallest_group)
        take(other);
    }
    for (const auto* other : queue) {
      if (other->pool == node->pool && in_pool[node->pool] < smallest_group) take(other);
    }
  }
  std::vector<std::string> names;
  names.reserve(taken.size());
  for (const auto* node : taken) names.push_back(node->name);
  return names;
}

/// The options with every node that shares a partition with one of `own`, as far as they may be
/// used.
NodeCheckOptions with_possible_partners(NodeCheckOptions options, const Scope& own,
                                        const ClusterInfo& info, const Cluster& cluster) {
  std::set<std::string> partitions;
  for (const auto& pool : own.pools) partitions.insert(pool.partition.name);
  std::set<std::string> names;
  for (const auto& node : slurm::list_nodes(info.nodes)) {
    for (const auto& partition : node.partitions) {
      if (partitions.contains(partition.name)) names.insert(node.name);
    }
  }
  for (const auto& name : cluster.defaults.exclude.names) names.erase(name);
  for (const auto& node : own.fleet.nodes) names.insert(node.name);
  options.job.nodelist.names.assign(names.begin(), names.end());
  return options;
}

}  // namespace

std::chrono::duration<double> node_time_of_sweep(const NodeCheckOptions& options) {
  return options.node_hours.value_or(default_node_hours) * 1h;
}

std::chrono::seconds time_for_each_node(const NodeCheckOptions& options) {
  return std::max(options.min_passes, 2) * 1min +
         (options.level == CheckLevel::quick ? 0min : 10min) +
         (options.level == CheckLevel::soak ? options.duration.value_or(default_soak) : 0s);
}

bool can_be_retested(const SlurmNode& node) {
  // `$` marks a node in a reservation for maintenance.
  const auto state = node.state.substr(0, node.state.find('$'));
  return state == "drained" || state == "down";
}

Choice choose_for_sweep(const ClusterInfo& info, const Cluster& cluster,
                        const NodeCheckOptions& options, const NodeRecords& records) {
  const auto scope = make_scope(info, cluster, options, {});
  auto queue = idle_nodes_in(scope, info);
  if (queue.empty()) throw ClusterError("none of the selected nodes is idle, so none was tested");

  std::map<std::string, std::chrono::system_clock::time_point> last_checked;
  std::set<std::string> suspected;
  for (const auto& record : records.nodes) {
    // A node keeps its place in the queue if its last check did not judge it. Only that one check
    // is skipped, since some nodes are never judged.
    const auto& checks = record.checks;
    const std::size_t last = !checks.empty() && checks[0].verdict == NodeVerdict::untested ? 1 : 0;
    if (last < checks.size()) last_checked[record.name] = checks[last].time;
    if (record.needs_check) suspected.insert(record.name);
  }
  std::ranges::stable_sort(queue, {}, [&](const Node* node) { return last_checked[node->name]; });
  const auto room =
      static_cast<std::size_t>(node_time_of_sweep(options) / time_for_each_node(options) + 1e-6);
  // Suspects go first, but are capped. With their partners they could otherwise fill every sweep.
  const auto most_suspects = std::max<std::size_t>(room / (smallest_group + 1), 1);
  HostList first;
  for (const auto* node : queue) {
    if (suspected.contains(node->name) && first.names.size() < most_suspects)
      first.names.push_back(node->name);
  }
  const std::set<std::string> is_first(first.names.begin(), first.names.end());
  std::stable_partition(queue.begin(), queue.end(),
                        [&](const Node* node) { return is_first.contains(node->name); });

  Choice choice{.nodes = take_with_partners(queue, room)};
  choice.note = fmt::format(
      "the sweep took {} of {}{}", choice.nodes.size(),
      text::count_of(std::ssize(queue), "idle node"),
      first.names.empty() ? "" : fmt::format(", first those in doubt: {}", first.to_string()));
  return choice;
}

Choice choose_for_retest(const ClusterInfo& info, const Cluster& cluster,
                         const NodeCheckOptions& options) {
  const auto selected = make_scope(info, cluster, options, {});
  const auto states = nodes_by_name(info);
  const bool is_named = !options.job.nodelist.names.empty();
  Choice choice;
  for (const auto& node : selected.fleet.nodes) {
    const auto& now = states.at(node.name);
    if (!is_named && !now.reason.starts_with(fleet::drain_prefix)) continue;
    choice.nodes.push_back(node.name);
    if (can_be_retested(now)) choice.retested.push_back(node.name);
  }
  if (choice.nodes.empty()) {
    throw ClusterError(
        "hpclaunch has drained none of the selected nodes; name any other with --nodelist");
  }

  const auto scope =
      make_scope(info, cluster, with_possible_partners(options, selected, info, cluster), {});
  const std::set<std::string> own(choice.nodes.begin(), choice.nodes.end());
  std::map<int, std::size_t> wanted;
  std::set<int> leaves;
  for (const auto& node : scope.fleet.nodes) {
    if (!own.contains(node.name)) continue;
    // Good nodes must be the majority, since they set the speed to expect.
    auto& partners = wanted[node.pool];
    partners = std::max(partners + 1, smallest_group);
    leaves.insert(node.leaf);
  }
  auto idle = idle_nodes_in(scope, info);
  std::stable_partition(idle.begin(), idle.end(),
                        [&](const Node* node) { return leaves.contains(node->leaf); });
  for (const auto* node : idle) {
    if (own.contains(node->name) || wanted[node->pool] == 0) continue;
    --wanted[node->pool];
    choice.nodes.push_back(node->name);
  }
  return choice;
}

}  // namespace hpclaunch::nodes
