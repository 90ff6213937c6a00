#include "verdict/junit_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>

#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::verdict {
namespace {

/// Whether the element has this name, with any namespace prefix.
bool is_named(pugi::xml_node node, std::string_view name) {
  const std::string_view full = node.name();
  return full.substr(full.find(':') + 1) == name;
}

bool is_suite(pugi::xml_node node) {
  return is_named(node, "testsuite") || is_named(node, "testsuites") || is_named(node, "testrun");
}

bool has_failed(const TestCase& test) {
  return test.result == CaseResult::failure || test.result == CaseResult::error;
}

/// CTest writes `notrun` both for a test that asked to be skipped and for one that it could not
/// start. It counts the second kind as failed.
bool ctest_could_not_start(std::string_view completion_status) {
  return !completion_status.starts_with("SKIP_") && completion_status != "Disabled";
}

/// GoogleTest splits its text into several CDATA sections.
std::string text_in(pugi::xml_node element) {
  std::string content;
  for (const auto child : element.children()) content += child.value();
  return content;
}

double seconds_in(pugi::xml_node element) {
  std::string time = element.attribute("time").value();
  // Surefire groups thousands; elsewhere a comma is the locale's decimal point.
  time = text::replace_all(time, ",", text::contains(time, ".") ? "" : ".");
  return std::clamp(text::parse_number(time).value_or(0), 0.0, 1e9);
}

/// Merges all of a case's elements of one kind, as GitLab and Jenkins show only one.
bool take_result(pugi::xml_node element, const char* kind, CaseResult result, TestCase& test) {
  for (const auto child : element.children()) {
    if (!is_named(child, kind)) continue;
    const std::string message = child.attribute("message").value();
    const auto detail = text_in(child);
    test.result = result;
    if (test.message.empty()) test.message = message;
    test.detail += (test.detail.empty() ? "" : "\n") + (detail.empty() ? message : detail);
  }
  return test.result == result;
}

TestCase read_case(pugi::xml_node element) {
  TestCase test{.group = element.attribute("classname").value(),
                .name = element.attribute("name").value(),
                .seconds = seconds_in(element)};
  if (test.group.empty()) test.group = element.parent().attribute("name").value();
  const auto status = text::lower(element.attribute("status").value());
  const auto result = text::lower(element.attribute("result").value());
  if (!take_result(element, "failure", CaseResult::failure, test) &&
      !take_result(element, "error", CaseResult::error, test) &&
      !take_result(element, "skipped", CaseResult::skipped, test)) {
    if (status == "notrun" || status == "disabled" || status == "skipped" || result == "skipped")
      test.result = CaseResult::skipped;
    if (status.starts_with("fail") || result.starts_with("fail")) test.result = CaseResult::failure;
    if (status == "error" || result == "error") test.result = CaseResult::error;
  }
  // `ctest --output-junit` repeats the name as the class, and gives its status as the message.
  const bool is_from_ctest = test.group == test.name || test.message == "Unable to find executable";
  if (test.result == CaseResult::skipped && status == "notrun" && is_from_ctest &&
      !test.message.empty() && ctest_could_not_start(test.message))
    test.result = CaseResult::error;
  // What passing cases print would soon fill the 30 MB that GitLab reads.
  if (test.result != CaseResult::passed)
    test.output = text_in(element.child("system-out")) + text_in(element.child("system-err"));
  return test;
}

/// A `Test` element of the Test.xml that `ctest -T Test` writes.
TestCase read_dashboard_case(pugi::xml_node element) {
  const auto results = element.child("Results");
  const auto measured = [&](const char* name) {
    return text_in(results.find_child_by_attribute("name", name).child("Value"));
  };
  TestCase test{
      .name = text_in(element.child("Name")),
      .seconds = std::clamp(text::parse_number(measured("Execution Time")).value_or(0), 0.0, 1e9)};
  const std::string_view status = element.attribute("Status").value();
  if (status == "passed") return test;
  if (status == "notrun") {
    test.message = measured("Completion Status");
    test.result = ctest_could_not_start(test.message) ? CaseResult::error : CaseResult::skipped;
  } else {
    test.message = measured("Exit Code");
    test.result = CaseResult::failure;
  }
  test.detail = test.message;
  // CTest may compress the output, and then names an encoding.
  const auto output = results.child("Measurement").child("Value");
  if (output.attribute("encoding").empty()) test.output = text_in(output);
  return test;
}

/// Suites can nest to any depth, and a walker does not recurse.
class ResultFile : public pugi::xml_tree_walker {
 public:
  explicit ResultFile(std::string_view xml) {
    pugi::xml_document document;
    const auto parsed = document.load_buffer(xml.data(), xml.size());
    document.traverse(*this);
    if (parsed.status != pugi::status_ok) {
      damage =
          fmt::format("damaged or cut short at byte {}: {}", parsed.offset, parsed.description());
      const auto root = document.document_element();
      const std::string_view name = root.name();
      const bool may_be_from_ctest =
          std::string_view("Site").starts_with(name) &&
          std::string_view("Testing").starts_with(root.first_child().name());
      ends_before_its_kind = may_be_from_ctest || std::string_view("testsuites").starts_with(name);
    }
  }

  bool for_each(pugi::xml_node& node) override {
    if (is_suite(node)) {
      holds_results = holds_results || depth() == 0;
      admits_failures = admits_failures || node.attribute("failures").as_llong() > 0 ||
                        node.attribute("errors").as_llong() > 0;
      // A suite whose set-up failed has its result outside any case.
      if (!node.child("error").empty() || !node.child("failure").empty())
        cases.push_back(read_case(node));
    } else if (is_named(node, "testcase")) {
      holds_results = holds_results || is_named(node.parent(), "testsuite");
      cases.push_back(read_case(node));
    } else if (is_named(node, "Testing") && is_named(node.parent(), "Site")) {
      holds_results = true;
    } else if (is_named(node, "Test") && is_named(node.parent(), "Testing")) {
      cases.push_back(read_dashboard_case(node));
    }
    return true;
  }

  bool holds_results = false;
  /// The file is empty, is no XML, or breaks off before it shows what it holds.
  bool ends_before_its_kind = false;
  /// The totals of some suite count a failure or an error.
  bool admits_failures = false;
  std::string damage;
  std::vector<TestCase> cases;
};

/// Whether the name suggests test results. Used for a file that ends before its root element.
bool is_named_like_results(std::string_view path) {
  const auto name = text::lower(path.substr(path.rfind('/') + 1));
  const auto is_in_name = [&](const char* word) { return text::contains(name, word); };
  const auto other_kinds = {"coverage", "cobertura", "jacoco", "config", "settings", "topo"};
  return name.ends_with(".xml") && std::none_of(other_kinds.begin(), other_kinds.end(), is_in_name);
}

/// `2 of 9 tests failed in u.xml: a.b (its message), a.c`
std::string describe_failures(const std::vector<TestCase>& cases, const std::string& file) {
  constexpr int most_named = 3;
  std::string names;
  int failed = 0;
  for (const auto& test : cases) {
    if (!has_failed(test) || ++failed > most_named) continue;
    const bool has_group = !test.group.empty() && test.group != test.name;
    const auto name = has_group ? test.group + "." + test.name : test.name;
    names += (failed > 1 ? ", " : "") + text::shorten(text::one_line(name), 80);
    if (failed > 1) continue;
    const auto& words = !test.message.empty()  ? test.message
                        : !test.detail.empty() ? test.detail
                                               : test.output;
    const auto message = text::one_line(text::trim(words).substr(0, 1000));
    if (!message.empty()) names += " (" + text::shorten(message, 160) + ")";
  }
  if (failed > most_named) names += fmt::format(" and {} more", failed - most_named);
  return fmt::format("{} of {} failed in {}: {}", failed, text::count_of(std::ssize(cases), "test"),
                     file, names);
}

}  // namespace

std::vector<TestCase> read_test_cases(std::string_view xml) {
  ResultFile file(xml);
  if (!file.holds_results) return {};
  auto& cases = file.cases;
  if (!file.damage.empty()) {
    // The file broke off, so its last case may have lost a failure element.
    if (!cases.empty() && cases.back().result == CaseResult::passed) cases.pop_back();
    const auto why = "the file is " + file.damage;
    cases.push_back({.name = "the rest of the file",
                     .result = CaseResult::failure,
                     .message = why,
                     .detail = why});
  }
  return std::move(cases);
}

std::string test_failure_in(std::string_view name, std::string_view xml) {
  const ResultFile file(xml);
  if (!file.holds_results && !(file.ends_before_its_kind && is_named_like_results(name))) return {};
  const auto shown = text::one_line(name);
  if (std::any_of(file.cases.begin(), file.cases.end(), has_failed)) {
    return describe_failures(file.cases, shown) +
           (file.damage.empty() ? "" : "; the file is " + file.damage);
  }
  if (text::trim(xml).empty()) return fmt::format("the result file {} is empty", shown);
  if (!file.damage.empty()) return fmt::format("the result file {} is {}", shown, file.damage);
  if (file.admits_failures)
    return fmt::format("the totals in {} count failures that none of its cases shows", shown);
  if (file.cases.empty()) return fmt::format("the result file {} has no test in it", shown);
  return {};
}

}  // namespace hpclaunch::verdict
