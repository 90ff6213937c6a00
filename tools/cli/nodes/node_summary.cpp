#include "cli/nodes/node_summary.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/format.hpp"
#include "base/layout.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "report/nodes_figures.hpp"
#include "report/table.hpp"

namespace hpclaunch::cli {
namespace {

constexpr std::size_t page_width = 80;
constexpr std::size_t most_unjudged_entries = 10;

/// The label stands in a column of its own.
std::string entry(std::string_view label, const std::string& words, Verdict tint = Verdict::pending,
                  bool colour = false) {
  return report::format_row(
      {{std::string(label), words}, tint}, {12},
      {.colour = colour, .verdict_column = 0, .width = page_width, .wrap = true});
}

/// A reason that starts with a part follows the node's name with no colon: `n17 GPU 3 (serial 165,
/// 0000:5d:00.0): ...`.
bool starts_with_part(std::string_view reason) {
  return reason.starts_with("GPU ") || reason.starts_with("CPU:") || reason.starts_with("NUMA ");
}

/// Nodes with the same reason share an entry.
class NodeGroups {
 public:
  void add(const std::string& node, const std::string& reason) {
    const auto [place, is_new] = places_.try_emplace(reason, groups_.size());
    if (is_new) groups_.emplace_back(reason, HostList{});
    groups_[place->second].second.names.push_back(node);
  }

  [[nodiscard]] std::string entries(std::string_view label, Verdict tint, bool colour,
                                    std::size_t most = SIZE_MAX) const {
    std::string page;
    HostList rest;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      const auto& [reason, nodes] = groups_[i];
      if (i < most) {
        page += entry(label, nodes.to_string() + (starts_with_part(reason) ? " " : ": ") + reason,
                      tint, colour);
      } else {
        rest.names.insert(rest.names.end(), nodes.names.begin(), nodes.names.end());
      }
    }
    if (rest.names.empty()) return page;
    return page + entry(label, rest.to_string() + ": --full says why", tint, colour);
  }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<std::pair<std::string, HostList>> groups_;
};

std::string verdict_entries(const NodeReport& report, bool colour, bool full) {
  std::string page;
  for (const auto verdict :
       {NodeVerdict::wrong, NodeVerdict::hung, NodeVerdict::failed, NodeVerdict::slow,
        NodeVerdict::intermittent, NodeVerdict::inconclusive, NodeVerdict::untested}) {
    NodeGroups groups;
    for (const auto& node : report.nodes) {
      if (node.verdict == verdict) groups.add(node.name, node.reason);
    }
    page += groups.entries(to_string(verdict), is_bad(verdict) ? Verdict::failed : Verdict::error,
                           colour, full || is_bad(verdict) ? SIZE_MAX : most_unjudged_entries);
  }
  for (const auto& fault : report.fabric) {
    page += entry("fabric",
                  fmt::format("{} (nodes {})", fault.reason, HostList{fault.nodes}.to_string()),
                  Verdict::failed, colour);
  }
  HostList healthy;
  for (const auto& node : report.nodes) {
    if (node.verdict == NodeVerdict::healthy) healthy.names.push_back(node.name);
  }
  if (healthy.names.empty()) return page;
  return page + entry("healthy", healthy.to_string(), Verdict::passed, colour);
}

/// The findings that change no verdict, such as another firmware.
std::string remark_entries(const NodeReport& report, bool full) {
  std::map<std::string, std::vector<std::string>> by_node;
  for (const auto& finding : report.findings) {
    if (finding.verdict != NodeVerdict::healthy) continue;
    by_node[finding.node].push_back(finding.part + (finding.part.empty() ? "" : ": ") +
                                    finding.words);
  }
  NodeGroups groups;
  for (const auto& node : report.nodes) {
    if (by_node.contains(node.name)) groups.add(node.name, text::join(by_node[node.name], "; "));
  }
  return groups.entries("remark", Verdict::pending, false, full ? SIZE_MAX : most_unjudged_entries);
}

std::string drain_entries(const NodeReport& report, bool colour) {
  NodeGroups out;
  NodeGroups left;
  for (const auto& [node, outcome, words] : report.drains) {
    if (outcome == NodeDrain::Outcome::drained) {
      out.add(node, words);
    } else if (outcome == NodeDrain::Outcome::already_out) {
      left.add(node, "it is out of service already, and keeps its reason: " + words);
    } else {
      left.add(node, words);
    }
  }
  return out.entries("drained", Verdict::pending, false) +
         left.entries("not drained", Verdict::error, colour);
}

std::string closing_line(const NodeReport& report) {
  std::map<NodeVerdict, int> counts;
  for (const auto& node : report.nodes) ++counts[node.verdict];
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  for (const auto& [verdict, count] : counts)
    parts.push_back(fmt::format("{} {}", count, to_string(verdict)));
  if (report.nodes.empty())
    return text::one_line(fmt::format("Check {} on {}: no verdict", report.run, report.cluster)) +
           "\n";
  if (!report.fabric.empty())
    parts.push_back(text::count_of(std::ssize(report.fabric), "fabric fault"));
  std::chrono::seconds elapsed{0};
  for (const auto& round : report.rounds) elapsed += round.elapsed;
  return text::hang(
      "",
      text::one_line(fmt::format(
          "Check {} on {}: {}; {} in {}", report.run, report.cluster, text::join(parts, ", "),
          text::count_of(std::ssize(report.rounds), "round"), text::format_duration(elapsed))),
      page_width);
}

}  // namespace

std::string summary_of(const NodeReport& report, bool colour, bool full) {
  auto page = verdict_entries(report, colour, full) + remark_entries(report, full);
  for (const auto& type : report.types) {
    std::vector<std::string> speeds;
    std::vector<std::string> others;
    for (const auto& [name, value] : type.metrics) {
      const std::string_view unit = report::node_metric_unit(name);
      (unit == "GB/s" ? speeds : others)
          .push_back(fmt::format("{} {}", name, text::rounded(value)));
    }
    if (!speeds.empty())
      page += entry("typical GB/s",
                    fmt::format("{} over {} ({})", text::join(speeds, ", "),
                                type.method.substr(0, type.method.find(',')), type.name));
    if (!others.empty())
      page += entry("typical", fmt::format("{} ({})", text::join(others, ", "), type.name));
  }
  for (const auto& note : report.notes) page += entry("note", note);
  page += drain_entries(report, colour);
  if (!report.injected.empty())
    page += entry("drill", "these faults were injected: " + text::join(report.injected, " "));
  // Not wrapped, so that each can be pasted.
  if (const auto bad = report.bad_nodes(); !bad.names.empty())
    page += fmt::format("\n--exclude={}\n", text::shell_quote(text::one_line(bad.to_string())));
  for (const auto& command : report.drain_commands()) page += command + "\n";
  if (!report.repaired.names.empty()) page += "\nPassed the retest. To return to service:\n";
  for (const auto& command : report.resume_commands()) page += command + "\n";
  return page + "\n" + closing_line(report);
}

std::string summary_of(const NodeCheckEstimate& estimate) {
  NodeGroups unavailable;
  for (const auto& [node, why] : estimate.unavailable) unavailable.add(node, why);
  return entry("nodes",
               fmt::format("{} {}", estimate.nodes.names.size(), estimate.nodes.to_string())) +
         unavailable.entries("unavailable", Verdict::pending, false) +
         entry("rounds", fmt::format("{} if all goes well, and at most {}", estimate.least_rounds,
                                     estimate.most_rounds)) +
         entry("jobs", fmt::format("{} in each round", estimate.jobs_per_round)) +
         entry("node-hours", fmt::format("at most {}, if every job used all of its walltime",
                                         text::rounded(estimate.most_node_hours))) +
         "\nDry run: nothing was submitted.\n";
}

}  // namespace hpclaunch::cli
