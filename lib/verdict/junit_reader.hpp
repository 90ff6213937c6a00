// The cases in the XML that JUnit, GoogleTest, CTest, pytest and their like write.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::verdict {

enum class CaseResult { passed, failure, error, skipped };

struct TestCase {
  std::string group{};
  std::string name{};
  double seconds = 0;
  CaseResult result = CaseResult::passed;
  /// Our own cases only: GitLab's parser gives some values of `type` a meaning.
  std::string type{};
  std::string message{};
  std::string detail{};
  std::string output{};
};

/// None for any other kind of file. A file that breaks off gives the cases that ended before the
/// break, and a failure that says so.
std::vector<TestCase> read_test_cases(std::string_view xml);

/// Why the file `name` fails its job, in one line: a case failed, or the file is damaged, is empty,
/// has no test, or counts failures that it does not show. Empty when all is well, and for any other
/// kind of file. An `.xml` file that ends before it shows its kind is taken for a result file,
/// unless its name says otherwise, as `coverage.xml` does.
std::string test_failure_in(std::string_view name, std::string_view xml);

}  // namespace hpclaunch::verdict
