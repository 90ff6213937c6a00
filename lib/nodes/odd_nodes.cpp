#include "nodes/odd_nodes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::nodes {
namespace {

using NodesByValue = std::map<std::string, std::vector<int>>;

/// For each type and property: the nodes that have each value. A node has the value that most of
/// its tests gave, since the value in a pair may be due to the partner.
std::map<std::pair<int, std::string>, NodesByValue> sort_by_properties(
    const Fleet& fleet, const std::vector<TestResult>& tests) {
  std::map<std::pair<int, std::string>, std::map<std::string, int>> mentions;
  for (const auto& test : tests) {
    for (const int node : test.members()) {
      const auto found = test.properties.find(fleet.nodes[node].name);
      if (found == test.properties.end()) continue;
      for (const auto& [name, value] : found->second) ++mentions[{node, name}][value];
    }
  }
  std::map<std::pair<int, std::string>, NodesByValue> sorted;
  for (const auto& [key, counts] : mentions) {
    const auto usual =
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    sorted[{fleet.nodes[key.first].type, key.second}][usual->first].push_back(key.first);
  }
  return sorted;
}

}  // namespace

void report_odd_nodes(const Fleet& fleet, const std::vector<TestResult>& tests,
                      NodeReport& report) {
  for (const auto& [key, by_value] : sort_by_properties(fleet, tests)) {
    const auto& [type, property] = key;
    std::size_t known = 0;
    for (const auto& entry : by_value) known += entry.second.size();
    const auto& [usual, most] = *std::ranges::max_element(
        by_value, {}, [](const auto& entry) { return entry.second.size(); });
    const bool has_majority = 2 * most.size() > known;
    std::vector<std::string> parts;
    for (const auto& [value, nodes] : by_value) {
      HostList names;
      for (const int node : nodes) {
        auto& result = report.nodes[node];
        names.names.push_back(result.name);
        if (!has_majority || value == usual) continue;
        result.reason =
            text::one_line(fmt::format("its {} is {}, where {} of its type have {}{}{}", property,
                                       value, text::count_of(std::ssize(most), "node"), usual,
                                       result.reason.empty() ? "" : "; ", result.reason));
        if (result.verdict == NodeVerdict::healthy) result.verdict = NodeVerdict::inconclusive;
      }
      parts.push_back(fmt::format("{} on {}", value, names.to_string()));
    }
    if (has_majority) continue;
    report.notes.push_back(
        text::one_line(fmt::format("nodes of type {} differ in their {}: {}",
                                   report.types[type].name, property, text::join(parts, ", "))));
  }
}

}  // namespace hpclaunch::nodes
