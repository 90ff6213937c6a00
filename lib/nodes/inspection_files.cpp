#include "nodes/inspection_files.hpp"

#include <algorithm>
#include <optional>

#include "verdict/inspection_json.hpp"

namespace hpclaunch::nodes {
namespace {

/// Whether a value changes by the minute, so that it can be neither compared nor stored once for
/// all tests.
bool is_momentary(std::string_view key) {
  return key == "free_bytes" || key == "free_inodes" || key == "size_bytes" ||
         key == "clock_events";
}

/// The inspection as a check keeps it: without momentary values, and counters that are 0. No value
/// for a document that cannot be read, or is of another node.
std::optional<Inspection> inspection_to_keep(const std::string& document, const std::string& node,
                                             bool has_step_passed) {
  auto inspection = verdict::read_inspection(document);
  if (!inspection || inspection->node != node) return std::nullopt;
  for (auto& part : inspection->parts) {
    std::erase_if(part.values, [](const auto& value) { return is_momentary(value.first); });
    if (part.counters)
      std::erase_if(*part.counters, [](const auto& count) { return count.second == 0; });
  }
  // The document is first written before the load, as `unknown`. Only a step that is killed
  // should leave that version.
  if (has_step_passed && inspection->is_unknown &&
      std::ranges::count(inspection->findings, "unknown", &Inspection::Finding::severity) == 0) {
    inspection->findings.push_back(
        {"unknown", "", "unfinished", "it was not inspected after the load", "check it again"});
  }
  return inspection;
}

}  // namespace

std::vector<Inspection> take_inspections(const Fleet& fleet, const TestResult& test,
                                         const std::string& label,
                                         std::map<std::string, std::string>& files) {
  std::vector<Inspection> taken;
  const auto start = label + ".";
  for (const int member : test.members()) {
    const auto& node = fleet.nodes[member].name;
    const auto before = taken.size();
    for (auto file = files.lower_bound(start);
         file != files.end() && file->first.starts_with(start);) {
      const auto dot = file->first.find('.', start.size());
      if (dot == std::string::npos || file->first.substr(dot + 1) != node) {
        ++file;
        continue;
      }
      if (auto inspection = inspection_to_keep(file->second, node, test.verdict == Verdict::passed))
        taken.push_back(std::move(*inspection));
      file = files.erase(file);
    }
    if (taken.size() == before && test.verdict == Verdict::passed) taken.push_back({node});
    const auto after_failure = files.extract(node);
    if (auto inspection = after_failure ? inspection_to_keep(after_failure.mapped(), node, false)
                                        : std::nullopt) {
      // This inspection ran outside the step, perhaps with other GPUs and other limits. So keep
      // only its certain faults and its RDMA ports.
      std::erase_if(inspection->findings, [](const auto& one) { return one.severity != "fault"; });
      std::erase_if(inspection->parts, [](const auto& part) { return part.kind != "rdma"; });
      if (!inspection->parts.empty() || !inspection->findings.empty())
        taken.push_back(std::move(*inspection));
    }
  }
  return taken;
}

}  // namespace hpclaunch::nodes
