// The target for the reader of inspections, and for the comparison of what it reads.
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "fuzz/targets.hpp"
#include "nodes/inspection_files.hpp"
#include "nodes/inspections.hpp"
#include "verdict/inspection_json.hpp"

namespace hpclaunch::fuzz {

bool fuzz_inspection(const std::string& input) {
  using namespace nodes;
  const Fleet fleet{.nodes = {{"a"}, {"b"}, {"c"}, {"d"}}, .expected_speeds = {{}}};
  std::vector<TestResult> tests;
  for (const auto line : text::lines(input)) {
    const int index = static_cast<int>(tests.size());
    auto& test = tests.emplace_back(TestResult{{index % 4, (index % 4 + 1 + index / 4 % 3) % 4}});
    std::map<std::string, std::string> files{
        {"x.y." + fleet.nodes[test.first].name, std::string(line)}};
    test.inspections = take_inspections(fleet, test, "x", files);
  }
  const auto report_on = [&] {
    NodeReport report{.nodes = std::vector<NodeResult>(4), .types = {{"t"}}};
    Inspections inspections(fleet);
    inspections.add(tests);
    inspections.report_on(report);
    return report;
  };
  const auto whole = report_on();
  Inspections(fleet).drop_known_values(tests);
  for (auto& test : tests)
    test.inspections = verdict::inspections_from(inspections_json(test.inspections));
  const auto stored = report_on();
  require(
      whole.notes == stored.notes && std::ranges::equal(whole.findings, stored.findings, {},
                                                        &PartFinding::words, &PartFinding::words),
      "what is stored gives the same report");
  for (const auto& finding : whole.findings)
    require(text::one_line(finding.words) == finding.words, "a finding is one printable line");
  return std::ranges::none_of(whole.findings, is_bad, &PartFinding::verdict);
}

}  // namespace hpclaunch::fuzz
