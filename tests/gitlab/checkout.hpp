// A scratch repository. Tests import its pipeline, and look at the jobs that the suite loads as.
#pragma once

#include <gmock/gmock.h>

#include "base/strings.hpp"
#include "hpclaunch/hpclaunch.hpp"
#include "support/files.hpp"

namespace hpclaunch::test {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;

class Checkout : public testing::Test {
 protected:
  Checkout() { write("run.sub", "#!/bin/bash\nsrun hostname\n"); }

  void write(const std::string& name, std::string_view text) { write_file(folder / name, text); }

  /// The pipeline may extend `.cluster`, which is added below it and only names a script.
  void import(const std::string& pipeline) {
    write(".gitlab-ci.yml", pipeline + "\n.cluster: {variables: {TEST_CMD: ./run.sub}}\n");
    options.suite_folder = folder.path();
    imported = import_gitlab(folder / ".gitlab-ci.yml", options);
    write("suite.yaml", imported.text);
  }

  /// The message, with paths from the repository's top.
  std::string refusal_of(const std::string& pipeline) {
    try {
      import(pipeline);
    } catch (const InputError& error) {
      return text::replace_all(error.what(), (folder / "").string(), "");
    }
    return "accepted";
  }

  [[nodiscard]] std::vector<std::string> notes() const {
    std::vector<std::string> lines;
    lines.reserve(imported.notes.size());
    for (const auto& note : imported.notes)
      lines.push_back(text::replace_all(to_string(note), (folder / "").string(), ""));
    return lines;
  }

  [[nodiscard]] std::vector<Job> jobs(
      const std::map<std::string, std::string>& variables = {}) const {
    const Cluster cluster;
    return make_plan(load_suite(folder / "suite.yaml", cluster, {.variables = variables}), cluster)
        .jobs();
  }

  [[nodiscard]] Job job(const std::string& name,
                        const std::map<std::string, std::string>& variables = {}) const {
    for (auto& candidate : jobs(variables)) {
      if (candidate.name == name) return candidate;
    }
    throw std::runtime_error("no job " + name + " in\n" + imported.text);
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> result;
    for (const auto& each : jobs()) result.push_back(each.name);
    return result;
  }

  TempDir folder;
  GitlabOptions options;
  ImportedSuite imported;
};

/// A diagnostic at `place`, which is `FILE:LINE`, that holds `words`.
inline auto NoteAt(const std::string& place, const std::string& words) {
  return AllOf(testing::StartsWith(place + ":"), HasSubstr(words));
}

}  // namespace hpclaunch::test
