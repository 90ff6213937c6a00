#include "nodes/inspections.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::nodes {
namespace {

constexpr const char* inspect_test = "inspect";

/// Whether `value` replaces the part's known value of `key`. The latest reading wins, but for a
/// GPU's links the best does, since an idle GPU may narrow and slow them.
bool updates(const InspectedNode::Part& known, const std::string& key, const std::string& value) {
  const auto old = known.values.find(key);
  if (old == known.values.end()) return true;
  if (known.kind == "gpu" && (key == "pcie_width" || key == "pcie_generation" || key == "nvlinks"))
    return text::parse_digits(value) > text::parse_digits(old->second);
  return value != old->second;
}

/// Takes in the part's counters. False when they add nothing to the known ones.
bool take_counters(InspectedNode::Part& known, const Inspection::Part& part) {
  if (!part.counters) return false;
  auto highest = known.counters.value_or(*part.counters);
  for (const auto& [key, count] : *part.counters) highest[key] = std::max(highest[key], count);
  return std::exchange(known.counters, highest) != highest;
}

/// `none` for the inspection of a node that is not in the test.
int inspected_member(const Fleet& fleet, const TestResult& test, const Inspection& inspection) {
  for (const int node : test.members()) {
    if (fleet.nodes[node].name == inspection.node) return node;
  }
  return none;
}

void add_inspection(InspectedNode& node, const Inspection& inspection, int partner) {
  if (inspection.parts.empty() && inspection.findings.empty()) {
    node.has_passed_uninspected = true;
    return;
  }
  ++node.steps;
  if (partner != none) node.partners.insert(partner);
  for (const auto& part : inspection.parts) {
    auto& known = node.parts[part.name];
    known.kind = part.kind;
    take_counters(known, part);
    for (const auto& [key, value] : part.values) {
      if (updates(known, key, value)) known.values[key] = value;
    }
    for (const auto& [counter, amount] : part.rises) {
      const double least = least_rise(counter, inspection.seconds);
      if (least <= 0 || static_cast<double>(amount) < least) continue;
      auto& rise = known.rises[counter];
      ++rise.steps;
      rise.total += amount;
      rise.strength += static_cast<double>(amount) / least;
      if (partner != none) rise.partners.insert(partner);
    }
  }
  for (const auto& finding : inspection.findings) {
    auto& known = node.findings[{finding.part, finding.id}];
    known = {finding, known.steps + 1, node.steps};
  }
}

/// Whether a finding counts. A reading may time out once on a busy node, so an `unknown` counts
/// only if it came in most steps, or in several and in the last.
bool is_lasting(const InspectedNode& node, const InspectedNode::Finding& finding) {
  return finding.severity != "unknown" || 2 * finding.steps > node.steps ||
         (finding.steps >= 2 && finding.last_step == node.steps);
}

/// Reports the findings that each node's own inspection made, but for those in `reported`.
void report_own_findings(const PeerGroup& group, const std::set<FindingKey>& reported) {
  std::map<std::pair<std::string, std::string>, std::set<int>> nodes_with;
  for (const int node : group.members) {
    for (const auto& [key, finding] : group.nodes[node].findings) {
      if (is_lasting(group.nodes[node], finding) &&
          !reported.contains({node, key.first, key.second}))
        nodes_with[key].insert(node);
    }
  }
  std::map<std::string_view, std::size_t> holders;
  for (const int node : group.members) {
    for (const auto& entry : group.nodes[node].parts) ++holders[entry.first];
  }
  // One note stands for all the parts that have the same finding on the same nodes.
  std::set<std::pair<std::string, std::set<int>>> noted;
  for (const auto& [key, some] : nodes_with) {
    const auto& [part, id] = key;
    // A mount that at most half of the nodes have, such as a user's own, does not count against
    // the nodes that have it.
    const bool is_private_mount =
        part.starts_with('/') && 2 * holders[part] <= group.members.size();
    const bool is_common = group.is_most(some.size());
    for (const int node : some) {
      const auto& found = group.nodes[node].findings.at(key);
      const auto verdict = found.severity == "fault"     ? NodeVerdict::failed
                           : is_private_mount            ? NodeVerdict::healthy
                           : found.severity == "unknown" ? NodeVerdict::untested
                                                         : NodeVerdict::inconclusive;
      if (!is_common || verdict != NodeVerdict::inconclusive)
        group.add_finding(node, part, verdict, found.what, found.next_step);
    }
    const auto& first = group.nodes[*some.begin()].findings.at(key);
    if (is_common && first.severity != "fault" && noted.emplace(id, some).second) {
      group.add_note(fmt::format("have this in common, on {}: {}{}{}: {}", group.names_of(some),
                                 part, part.empty() ? "" : ": ", first.what, first.next_step));
    }
  }
}

/// Nodes on one host all see its parts, so nothing tells whose they are.
void report_faults_of_shared_host(const PeerGroup& group) {
  for (const int node : group.members) {
    for (const auto& [key, found] : group.nodes[node].findings) {
      if (found.severity != "fault") continue;
      group.add_finding(node, found.part, NodeVerdict::inconclusive,
                        found.what + ", on the host that it shares with other nodes",
                        found.next_step);
    }
  }
}

NodePart inspected_part(const std::string& node, const std::string& name,
                        const InspectedNode::Part& part) {
  NodePart told{node, name, part.value("serial"), part.value("bus_id")};
  for (const auto& [label, key] : {std::pair{"model", "model"},
                                   {"firmware", "firmware"},
                                   {"GUID", "guid"},
                                   {"link", "link"},
                                   {"Mb/s", "speed_mbps"},
                                   {"MTU", "mtu"},
                                   {"NVLinks", "nvlinks"}}) {
    if (part.values.contains(key)) told.facts[label] = part.value(key);
  }
  if (part.values.contains("pcie_width") && part.values.contains("pcie_max_width"))
    told.facts["PCIe"] =
        fmt::format("x{} of x{}", part.value("pcie_width"), part.value("pcie_max_width"));
  return told;
}

void report_inspected_parts(const std::string& name, const InspectedNode& node,
                            NodeReport& report) {
  const auto host = node.parts.find("");
  const auto driver = host == node.parts.end() ? "" : host->second.value("gpu_driver");
  for (const auto& [part_name, part] : node.parts) {
    const bool is_nic_in_use = part.value("link") == "up" && part.values.contains("bus_id");
    if (part.kind != "gpu" && part.kind != "rdma" && !is_nic_in_use) continue;
    auto& told = report.parts.emplace_back(inspected_part(name, part_name, part));
    if (part.kind == "gpu" && !driver.empty()) told.facts["driver"] = driver;
  }
}

/// Slurm may give one type to servers of several makes, or with several models of GPU.
std::string hardware_of(const InspectedNode& node) {
  const auto host = node.parts.find("");
  if (host == node.parts.end()) return {};
  return text::join(
      {host->second.value("model"), host->second.value("cpu"), host->second.value("gpu_device_id")},
      "\n");
}

}  // namespace

std::string InspectedNode::Part::value(const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() ? "" : found->second;
}

void Inspections::add(const std::vector<TestResult>& tests) {
  for (const auto& test : tests) {
    for (const auto& inspection : test.inspections) {
      const int node = inspected_member(fleet_, test, inspection);
      if (node == none) continue;
      add_inspection(nodes_[node], inspection, test.is_pair() ? test.partner_of(node) : none);
      nodes_[node].used_nics.insert(test.nics.begin(), test.nics.end());
    }
  }
}

void Inspections::drop_known_values(std::vector<TestResult>& tests) const {
  std::map<int, InspectedNode> so_far;
  for (auto& test : tests) {
    for (auto& inspection : test.inspections) {
      const int node = inspected_member(fleet_, test, inspection);
      if (node == none) continue;
      auto& known = so_far.try_emplace(node, nodes_[node]).first->second;
      std::vector<Inspection::Part> kept;
      for (auto& part : inspection.parts) {
        auto& old = known.parts[part.name];
        const bool is_new = std::exchange(old.kind, part.kind) != part.kind || part.kind.empty();
        std::erase_if(part.values,
                      [&](const auto& entry) { return !updates(old, entry.first, entry.second); });
        for (const auto& [key, value] : part.values) old.values[key] = value;
        if (!take_counters(old, part)) part.counters.reset();
        // One part stays, to show that the node was inspected.
        if (kept.empty() || is_new || !part.values.empty() || !part.rises.empty() || part.counters)
          kept.push_back(std::move(part));
      }
      inspection.parts = std::move(kept);
    }
  }
}

void Inspections::report_on(NodeReport& report) const {
  std::map<std::pair<int, std::string>, std::vector<int>> groups;
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    const auto& about = fleet_.nodes[node];
    if (nodes_[node].steps > 0) {
      report.nodes[node].by_test[inspect_test] = NodeVerdict::healthy;
      groups[{about.type, hardware_of(nodes_[node])}].push_back(node);
    } else if (nodes_[node].has_passed_uninspected) {
      report.findings.push_back({.node = about.name,
                                 .test = inspect_test,
                                 .verdict = NodeVerdict::untested,
                                 .words = "its workload program left no inspection",
                                 .next_step = "run hpclaunch deploy"});
    }
  }
  std::map<int, std::size_t> inspected_of_type;
  for (const auto& [key, members] : groups) inspected_of_type[key.first] += members.size();
  for (const auto& [key, members] : groups) {
    const PeerGroup group{fleet_, nodes_, members, report};
    if (fleet_.expected_speeds[key.first].shares_host) {
      report_faults_of_shared_host(group);
      continue;
    }
    for (const int node : members) {
      report_inspected_parts(fleet_.nodes[node].name, nodes_[node], report);
      for (const auto& [name, part] : nodes_[node].parts) {
        if (part.counters) report.nodes[node].counters[name] = *part.counters;
      }
    }
    // A new motherboard can be enough to give a node another model name.
    if (members.size() == 1 && inspected_of_type[key.first] > 2 && !key.second.empty()) {
      group.add_finding(members.front(), "", NodeVerdict::healthy,
                        "no other node has its model of server, CPU and GPU, so its links and "
                        "settings were not compared",
                        "");
    }
    report_own_findings(group, report_differences(group));
    report_rises(group);
  }
}

const InspectedNode::Part* PeerGroup::part_of(int node, const std::string& name) const {
  const auto found = nodes[node].parts.find(name);
  return found == nodes[node].parts.end() ? nullptr : &found->second;
}

void PeerGroup::add_finding(int node, const std::string& part, NodeVerdict verdict,
                            std::string words, std::string next_step) const {
  const auto* known = part_of(node, part);
  report.findings.push_back({.node = fleet.nodes[node].name,
                             .part = part,
                             .bus_id = known == nullptr ? "" : known->value("bus_id"),
                             .test = inspect_test,
                             .verdict = verdict,
                             .words = std::move(words),
                             .next_step = std::move(next_step)});
}

void PeerGroup::add_note(const std::string& words) const {
  const auto& type = report.types[fleet.nodes[members.front()].type].name;
  report.notes.push_back(text::one_line(fmt::format("nodes of type {} {}", type, words)));
}

}  // namespace hpclaunch::nodes
