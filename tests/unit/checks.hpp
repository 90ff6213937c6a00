// What the unit tests share.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "base/strings.hpp"
#include "hpclaunch/hpclaunch.hpp"
#include "support/files.hpp"

namespace hpclaunch::test {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;
using testing::SizeIs;

/// The message of the `Error` that `action` throws, or nothing.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

/// A folder with a suite file and a cluster file.
class Files : public testing::Test {
 protected:
  Cluster cluster(const std::string& yaml) {
    return load_cluster(write_file(folder / "east.yaml", yaml));
  }

  Suite load(const std::string& yaml, const Cluster& on = {}, const SuiteOptions& options = {}) {
    return load_suite(write_file(folder / "suite.yaml", yaml), on, options);
  }

  Plan plan(const std::string& yaml, const Cluster& on = {}, const SuiteOptions& options = {}) {
    return make_plan(load(yaml, on, options), on);
  }

  /// With paths relative to the folder.
  std::string mistakes_in(const std::string& yaml, const Cluster& on = {},
                          const SuiteOptions& options = {}) {
    return text::replace_all(error_of([&] { plan(yaml, on, options); }), (folder / "").string(),
                             "");
  }

  TempDir folder;
};

}  // namespace hpclaunch::test
