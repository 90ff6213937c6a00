#include "formats/junit_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>

#include "text/strings.hpp"

namespace hpclaunch::formats {
namespace {

bool is_named(pugi::xml_node node, std::string_view name) { return node.name() == name; }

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

/// Several of one kind become one, as GitLab and Jenkins show only one.
bool take_result(pugi::xml_node element, const char* kind, CaseResult result, TestCase& test) {
  for (const auto child : element.children(kind)) {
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
  if (!take_result(element, "failure", CaseResult::failure, test) &&
      !take_result(element, "error", CaseResult::error, test) &&
      !take_result(element, "skipped", CaseResult::skipped, test)) {
    const std::string_view status = element.attribute("status").value();
    const std::string_view result = element.attribute("result").value();
    if (status == "notrun" || status == "disabled" || status == "skipped" || result == "skipped")
      test.result = CaseResult::skipped;
    if (status == "fail" || status == "failed") test.result = CaseResult::failure;
  }
  // What passing cases print would soon fill the 30 MB that GitLab reads.
  if (test.result != CaseResult::passed)
    test.output = text_in(element.child("system-out")) + text_in(element.child("system-err"));
  return test;
}

/// Suites can nest to any depth, and a walker does not recurse.
class CaseWalker : public pugi::xml_tree_walker {
 public:
  bool for_each(pugi::xml_node& node) override {
    const bool is_case = is_named(node, "testcase");
    // A suite whose set-up failed has its result outside any case.
    const bool is_broken_suite = (is_named(node, "testsuite") || is_named(node, "testsuites")) &&
                                 (!node.child("error").empty() || !node.child("failure").empty());
    if (is_case || is_broken_suite) cases.push_back(read_case(node));
    return true;
  }

  std::vector<TestCase> cases;
};

}  // namespace

std::vector<TestCase> read_test_cases(std::string_view xml) {
  pugi::xml_document document;
  const auto parsed = document.load_buffer(xml.data(), xml.size());
  const auto root = document.document_element();
  if (!is_named(root, "testsuites") && !is_named(root, "testsuite") && !is_named(root, "testrun"))
    return {};
  CaseWalker walker;
  document.traverse(walker);
  auto& cases = walker.cases;
  if (parsed.status != pugi::status_ok) {
    // The last one may have lost its failure.
    if (!cases.empty() && cases.back().result == CaseResult::passed) cases.pop_back();
    const auto why = fmt::format("the file is damaged or cut short at byte {}: {}", parsed.offset,
                                 parsed.description());
    cases.push_back({.name = "the rest of the file",
                     .result = CaseResult::failure,
                     .message = why,
                     .detail = why});
  }
  return std::move(cases);
}

}  // namespace hpclaunch::formats
