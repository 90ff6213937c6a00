// Keeps the CI system that runs the tests from being taken for that of the runs under test.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace hpclaunch::test {

/// Removes every variable that names a commit, a branch or a merge request from this process.
inline void clear_ci_variables() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    for (const char* start : {"CI=", "JENKINS_URL=", "TEAMCITY_VERSION=", "TF_BUILD=", "GERRIT_",
                              "CI_", "GITHUB_", "GIT_", "BRANCH_", "CHANGE_", "TAG_NAME=", "ghprb",
                              "gitlab", "BUILDKITE_", "CIRCLE_", "HPCLAUNCH_MAIN_BRANCH="}) {
      if (text.starts_with(start)) names.push_back(text.substr(0, text.find('=')));
    }
  }
  for (const auto& name : names) unsetenv(name.c_str());
}

}  // namespace hpclaunch::test
