#include "nodes/drains.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "fleet/check_report.hpp"

namespace hpclaunch::nodes {
namespace {

/// Wrong values come first, since they spoil results unseen.
constexpr NodeVerdict gravest_first[] = {NodeVerdict::wrong, NodeVerdict::failed, NodeVerdict::hung,
                                         NodeVerdict::slow, NodeVerdict::intermittent};

bool has_drain_entry(const NodeReport& report, const std::string& node) {
  return std::ranges::find(report.drains, node, &NodeDrain::node) != report.drains.end();
}

/// Why no node at all is to be drained; empty when some may be.
std::string doubt_about_findings(const NodeReport& report, std::ptrdiff_t cap) {
  if (!report.injected.empty()) return "the check was a drill";
  const auto bad = std::ssize(report.bad_nodes().names);
  const auto tested = std::ssize(report.nodes) -
                      std::ranges::count(report.nodes, NodeVerdict::untested, &NodeResult::verdict);
  if (bad <= std::max<std::ptrdiff_t>(cap, 4) || 4 * bad <= tested) return {};
  return fmt::format(
      "{} of {} tested nodes are bad, which points to something that they share; look there "
      "first, or raise --max-drained",
      bad, tested);
}

}  // namespace

std::vector<NodeDrain> plan_drains(const NodeReport& report, const std::vector<SlurmNode>& nodes,
                                   std::optional<int> max_drained) {
  using enum NodeDrain::Outcome;
  const std::ptrdiff_t cap = max_drained.value_or(std::max(static_cast<int>(nodes.size() / 50), 2));
  auto held = std::ranges::count_if(
      nodes, [](const SlurmNode& node) { return node.reason.starts_with(fleet::drain_prefix); });
  const auto doubt = doubt_about_findings(report, cap);
  std::vector<NodeDrain> plan;
  for (const auto verdict : gravest_first) {
    for (const auto& node : report.nodes) {
      if (node.verdict != verdict || has_drain_entry(report, node.name)) continue;
      const auto now = std::ranges::find(nodes, node.name, &SlurmNode::name);
      if (now == nodes.end()) {
        plan.push_back({node.name, failed, "Slurm no longer lists it"});
      } else if (!now->reason.empty()) {
        // Slurm also has a reason for a node that is about to reboot.
        plan.push_back(now->is_out_of_service()
                           ? NodeDrain{node.name, already_out, now->reason}
                           : NodeDrain{node.name, held_back, "it has the reason " + now->reason});
      } else if (!doubt.empty()) {
        plan.push_back({node.name, held_back, doubt});
      } else if (held >= cap) {
        plan.push_back({node.name, held_back,
                        fmt::format("hpclaunch may hold only {} drained; raise --max-drained",
                                    text::count_of(cap, "node"))});
      } else {
        ++held;
        plan.push_back({node.name, drained, fleet::drain_reason_of(node)});
      }
    }
  }
  return plan;
}

void drain_bad_nodes(NodeControl& control, NodeReport& report, std::optional<int> max_drained) {
  if (report.bad_nodes().names.empty()) return;
  try {
    const auto plan = control.drain([&](const ClusterInfo& now) {
      return plan_drains(report, slurm::list_nodes(now.nodes), max_drained);
    });
    report.drains.insert(report.drains.end(), plan.begin(), plan.end());
  } catch (const ClusterError& error) {
    leave_bad_nodes(report, NodeDrain::Outcome::failed, text::one_line(error.what()));
  }
}

void leave_bad_nodes(NodeReport& report, NodeDrain::Outcome outcome, const std::string& words) {
  for (const auto& node : report.bad_nodes().names) {
    if (!has_drain_entry(report, node)) report.drains.push_back({node, outcome, words});
  }
}

}  // namespace hpclaunch::nodes
