// The command itself, and the examples.
#include "gitlab/checkout.hpp"
#include "suite/tree.hpp"

namespace hpclaunch::test {
namespace {

class ImportCommand : public Checkout {
 protected:
  CommandResult hpclaunch(const std::vector<std::string>& words) {
    Command command{.argv = {"env", "-C", folder.path(), binary_dir() + "/bin/hpclaunch"}};
    command.argv.insert(command.argv.end(), words.begin(), words.end());
    return local_host()->run(command);
  }
};

TEST_F(ImportCommand, WritesASuiteThatRendersFromAnyFolder) {
  write(".gitlab-ci.yml",
        "build: {script: make}\ntest: {needs: [build], variables: {SUB: run.sub, DGXNNODES: $N}}");
  const auto result = hpclaunch({"import", "gitlab", ".gitlab-ci.yml", "--map", "script=SUB",
                                 "--var", "N=3", "--out", "new/suite.yaml"});
  ASSERT_TRUE(result.succeeded()) << result.err;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, AllOf(NoteAt(".gitlab-ci.yml:2", "\"build\" is dropped"),
                                HasSubstr("imported 1 job, left out 0, with 1 warning\n")));
  EXPECT_THAT(hpclaunch({"render", "new/suite.yaml"}).out,
              AllOf(HasSubstr("--nodes=3\n"), HasSubstr("srun hostname\n")));
}

TEST_F(ImportCommand, WritesToStandardOutputByDefault) {
  import("test: {extends: .cluster}");
  EXPECT_EQ(hpclaunch({"import", "gitlab", ".gitlab-ci.yml"}).out, imported.text);
}

TEST_F(ImportCommand, BadUsageExitsWithTwoAndWritesNothing) {
  import("test: {extends: .cluster}");
  const auto pipeline = read_file(folder / ".gitlab-ci.yml");
  const std::vector<std::pair<std::vector<std::string>, std::string>> usages{
      {{"import", "github", ".gitlab-ci.yml"}, "import gitlab"},
      {{"import", "gitlab", "absent.yml", "--out", "suite.yaml"}, "cannot read absent.yml"},
      {{"import", "gitlab", ".gitlab-ci.yml", "--map", "nodes"}, "KEY=VARIABLE"},
      {{"import", "gitlab", ".gitlab-ci.yml", "--out", "./.gitlab-ci.yml"}, "the pipeline itself"}};
  for (const auto& [words, message] : usages) {
    const auto result = hpclaunch(words);
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_EQ(read_file(folder / ".gitlab-ci.yml"), pipeline);
  EXPECT_EQ(read_file(folder / "suite.yaml"), imported.text);
}

const std::filesystem::path examples = source_dir() + "/examples";

TEST(RecommenderExample, EachTagSelectsItsJobsOnEachCluster) {
  const auto count = [](const char* cluster_name, const char* tag) {
    const Cluster cluster{.name = cluster_name};
    const auto plan = make_plan(load_suite(examples / "recommender/suite.yaml", cluster,
                                           {.variables = {{"IMAGE", "train:1"}}, .tags = {tag}}),
                                cluster);
    EXPECT_THAT(plan.warnings(), IsEmpty()) << cluster_name << " " << tag;
    return plan.jobs().size();
  };
  EXPECT_EQ(count("east", "merge_request"), 4);
  EXPECT_EQ(count("west", "merge_request"), 4);
  EXPECT_EQ(count("sandbox", "merge_request"), 4);
  EXPECT_EQ(count("east", "daily"), 4);
  EXPECT_EQ(count("east", "benchmark"), 218);
}

TEST_F(ImportCommand, TheCiExamplesPassOnlyFlagsThatExist) {
  const auto help = hpclaunch({"submit", "--help"}).out;
  for (const char* file : {"ci/gitlab-ci.yml", "ci/github-actions.yml"}) {
    Diagnostics diagnostics;
    suite::read_tree(examples / file, diagnostics);
    EXPECT_FALSE(diagnostics.has_errors()) << file;
    const auto words = text::replace_all(read_file(examples / file), "\n", " ");
    int flags = 0;
    for (const auto word : text::split(words, ' ')) {
      if (!word.starts_with("--")) continue;
      EXPECT_THAT(help, HasSubstr(std::string(word) + " ")) << file;
      ++flags;
    }
    EXPECT_GT(flags, 0) << file;
  }
}

}  // namespace
}  // namespace hpclaunch::test
