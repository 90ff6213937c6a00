#include "nodes/retest.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "shell/reconnect.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;

/// Slurm counts a resumed node as not responding until its next ping, which is by default up to
/// 100 s later.
constexpr auto time_to_answer = 3min;
/// A reservation cannot be deleted until its last job has ended.
constexpr auto time_for_jobs_to_end = 1min;

}  // namespace

std::string reservation_of(const CheckHeader& header) {
  return header.choice.retested.empty() ? "" : "hpclaunch-retest-" + header.token.substr(0, 8);
}

Retest::Retest(NodeControl& control, const CheckHeader& header)
    : control_(control), reservation_(reservation_of(header)) {
  if (reservation_.empty()) return;
  auto then = nodes_by_name(header.info);
  for (const auto& name : header.choice.retested) reasons_[name] = then[name].reason;
}

void Retest::begin(const std::stop_token& stop) {
  if (reservation_.empty()) return;
  const auto now = control_.state(reservation_);
  const auto reserved = read_reserved_nodes(now);
  HostList due;
  for (const auto& node : slurm::list_nodes(now.nodes)) {
    const auto* reason = find_in(reasons_, node.name);
    if (reason != nullptr && *reason == node.reason && can_be_retested(node) &&
        (reserved.empty() || std::ranges::count(reserved, node.name) > 0))
      due.names.push_back(node.name);
  }
  if (due.names.empty()) {
    if (reserved.empty())
      throw ClusterError("the nodes to retest have been resumed, or have another reason by now");
    return;
  }
  auto refusal = reserved.empty() ? control_.reserve(reservation_, due) : "";
  if (refusal.empty()) refusal = control_.resume(due);
  if (!refusal.empty()) {
    throw ClusterError(
        fmt::format("{} cannot be resumed inside a reservation: {}", due.to_string(), refusal));
  }
  const auto all_answer = [&] {
    auto states = nodes_by_name(control_.state());
    return std::ranges::none_of(due.names,
                                [&](const auto& name) { return states[name].is_dead(); });
  };
  const auto deadline = std::chrono::steady_clock::now() + time_to_answer;
  while (!stop.stop_requested() && !all_answer() && std::chrono::steady_clock::now() < deadline)
    shell::sleep_for(1s, stop);
}

std::vector<NodeDrain> Retest::plan_return(const ClusterInfo& now) const {
  auto states = nodes_by_name(now);
  std::vector<NodeDrain> plan;
  for (const auto& name : read_reserved_nodes(now)) {
    const auto* before = find_in(reasons_, name);
    if (before == nullptr) continue;
    const auto& node = states[name];
    // Slurm may by itself bring back a node that it has set down for its silence.
    const bool stays_out =
        node.state.starts_with("drain") || (node.is_out_of_service() && !node.has_vanished());
    const bool has_new_reason = !node.reason.empty() && node.reason != "Not responding";
    const auto reason = has_new_reason    ? node.reason
                        : before->empty() ? std::string(fleet::drain_prefix) + "retested"
                                          : *before;
    plan.push_back(
        {name, stays_out ? NodeDrain::Outcome::already_out : NodeDrain::Outcome::drained, reason});
  }
  return plan;
}

std::string Retest::release() {
  for (shell::BackOff back_off;;) {
    if (read_reserved_nodes(control_.state(reservation_)).empty()) return {};
    auto refusal = control_.release(reservation_);
    if (!text::contains(refusal, "in use") || !back_off.pause(time_for_jobs_to_end, {}))
      return refusal;
  }
}

bool Retest::end(NodeReport& report) {
  if (reservation_.empty()) return true;
  std::string trouble;
  try {
    report.drains =
        control_.drain([&](const ClusterInfo& now) { return plan_return(now); }, reservation_);
    for (const auto& drain : report.drains) {
      if (drain.outcome == NodeDrain::Outcome::failed) trouble = drain.words;
    }
    if (trouble.empty()) trouble = release();
  } catch (const ClusterError& error) {
    trouble = text::one_line(error.what());
  }
  if (!trouble.empty()) {
    // Record a failed drain for each node, so that the exit code shows the trouble even when all
    // are healthy.
    report.drains.clear();
    for (const auto& entry : reasons_)
      report.drains.push_back({entry.first, NodeDrain::Outcome::failed, trouble});
    report.notes.push_back(fmt::format(
        "the reservation {} still keeps jobs off the retested nodes; repeat the command with "
        "--run {} to put them back as they were",
        reservation_, report.run));
    return false;
  }
  for (const auto& drain : report.drains) {
    const auto node = std::ranges::find(report.nodes, drain.node, &NodeResult::name);
    // Whoever took the node out during the tests has a reason of their own.
    const bool is_as_before =
        drain.words == reasons_.at(drain.node) || drain.outcome == NodeDrain::Outcome::drained;
    if (node != report.nodes.end() && node->verdict == NodeVerdict::healthy && is_as_before &&
        report.injected.empty())
      report.repaired.names.push_back(drain.node);
  }
  return true;
}

}  // namespace hpclaunch::nodes
