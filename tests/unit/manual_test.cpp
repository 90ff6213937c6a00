// Keeps the reference pages in step with the loaders.
#include "suite/job_reader.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

using Manual = Files;

std::string page(const std::string& name) {
  return read_file(HPCLAUNCH_SOURCE_DIR "/docs/" + name);
}

std::vector<std::string> yaml_examples_in(const std::string& text) {
  const std::string fence = "```yaml\n";
  std::vector<std::string> examples;
  for (auto at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    examples.push_back(text.substr(at, text.find("```", at) - at));
  }
  return examples;
}

TEST_F(Manual, ItsExamplesLoad) {
  const auto east = cluster(yaml_examples_in(page("cluster.md")).at(0));
  const auto suites = yaml_examples_in(page("suite.md") + page("../README.md"));
  ASSERT_GE(suites.size(), 3);
  for (const auto& yaml : suites) EXPECT_THAT(plan(yaml, east).warnings(), IsEmpty()) << yaml;
}

TEST_F(Manual, NamesEveryKey) {
  for (const auto& key : suite::job_keys())
    EXPECT_TRUE(text::contains(page("suite.md"), "`" + key + "`")) << key;
  const auto message = error_of([&] { cluster("zzz: 1"); });
  const auto listed = message.substr(message.find("one of: ") + 8);
  ASSERT_THAT(listed, HasSubstr("run_dir"));
  for (const auto key : text::split(listed, ',')) {
    EXPECT_TRUE(text::contains(page("cluster.md"), "`" + std::string(text::trim(key)) + "`"))
        << key;
  }
}

}  // namespace
}  // namespace hpclaunch::test
