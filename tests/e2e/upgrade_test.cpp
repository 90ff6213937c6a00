// What a release left unfinished must end well under every later one. Each archive was made by
// tests/history/record_unfinished.sh with the release that names it, and is never changed.
#include <filesystem>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

using testing::UnorderedElementsAre;

/// A cluster that holds the release's runs, set up as the recording's was. Its Slurm knows none of
/// their jobs, and gives their ids to new ones.
class Upgrade : public testing::TestWithParam<std::string> {
 protected:
  Upgrade() {
    site.configure("variables", "");
    site.configure("workload_dir", "");
    std::filesystem::create_directories(site.dir() / "home/bin");
    std::filesystem::create_symlink(binary_dir() + "/bin/hpclaunch-workload",
                                    site.dir() / "home/bin/hpclaunch-workload");
    const auto archive =
        source_dir() + "/tests/history/releases/unfinished/" + GetParam() + ".tar.gz";
    site.sh("tar --no-same-owner -xzf " + text::shell_quote(archive) + " && touch home/go");
  }

  [[nodiscard]] std::string input(const std::string& name) const {
    return site.dir() / "suites" / name;
  }

  [[nodiscard]] Finished submit(const std::string& suite, Words flags) const {
    flags.insert(flags.begin(), {"submit", input(suite), "--commit", "c1"});
    return site.run(flags);
  }

  [[nodiscard]] Finished check_nodes(const Words& flags) const {
    Words argv{cli_path(), "check-nodes", "--cluster", site.cluster_file()};
    for (const char* option : {"rows=1000", "batch=64", "sizes=64KiB", "iterations=5"})
      argv.insert(argv.end(), {"--option", option});
    argv.insert(argv.end(), flags.begin(), flags.end());
    return Process(argv, {}, true).finish();
  }

  /// The job that had run does not run again, and each of the others runs once.
  void expect_pipeline_ended(const Finished& run) const {
    ASSERT_EQ(run.code, 0) << run;
    for (const char* job : {"build", "script", "list", "use", "allreduce"})
      EXPECT_EQ(run.verdict(job), "passed") << job;
    EXPECT_THAT(site.lines("home/ran"), UnorderedElementsAre("script", "list", "use"));
    EXPECT_EQ(site.submitted(), 4);
  }

  static void expect_night_judged(const Finished& run) {
    ASSERT_EQ(run.code, 1) << run;
    EXPECT_EQ(run.verdict("train"), "slow");
    EXPECT_THAT(run.reason("train"), HasSubstr("baseline of 101"));
    EXPECT_EQ(run.verdict("steps"), "passed");
    EXPECT_EQ(run.verdict("broken"), "failed");
    EXPECT_EQ(run.verdict("allreduce"), "passed");
  }

  static void expect_jobs_lost(const Finished& run) {
    ASSERT_EQ(run.code, 3) << run;
    EXPECT_EQ(run.verdict("running"), "error");
    EXPECT_EQ(run.verdict("pending"), "error");
  }

  static Words wrong_nodes_in(const Finished& check) {
    Words wrong;
    for (const auto& node : check.report.at("nodes")) {
      if (node.at("verdict") == "wrong") wrong.push_back(node.at("name"));
    }
    return wrong;
  }

  const Site site;
};

TEST_P(Upgrade, WaitEndsItsRuns) {
  const auto runs = site.run({"runs"});
  EXPECT_THAT(runs.out, AllOf(HasSubstr("accepted"), HasSubstr("unjudged"),
                              HasSubstr("unsubmitted"), HasSubstr("lost")))
      << runs;
  EXPECT_THAT(site.run({"report", "finished"}).out, HasSubstr("3 passed, 1 failed"));
  EXPECT_EQ(site.run({"status", "unsubmitted"}).verdict("list"), "pending");

  const auto lost = site.start({"wait", "lost"});
  expect_pipeline_ended(site.run({"wait", "unsubmitted"}));
  expect_night_judged(site.run({"wait", "unjudged"}));
  expect_jobs_lost(lost->finish());

  const auto tonight = submit("nightly.yaml", {"--job", "train", "--var", "RATE=80"});
  EXPECT_THAT(tonight.reason("train"), HasSubstr("baseline of 101")) << tonight;
}

TEST_P(Upgrade, SubmitResumesItsRunsUnlessTheyChanged) {
  const auto pipeline = read_file(input("pipeline.yaml"));
  for (const auto& [from, to] : {std::pair{"echo built", "echo other"},
                                 {"cat input.txt", "tac input.txt"},
                                 {"max: 2", "max: 3"},
                                 {"iterations: 3", "iterations: 4"}}) {
    write_file(input("changed.yaml"), text::replace_all(pipeline, from, to));
    const auto changed = submit("changed.yaml", {"--run", "unsubmitted"});
    EXPECT_EQ(changed.code, 2) << to << changed;
    EXPECT_THAT(changed.err, HasSubstr("exists with other"));
  }
  for (const char* name : {"job.sub", "input.txt"}) {
    const auto content = read_file(input(name));
    write_file(input(name), content + "echo more\n");
    EXPECT_EQ(submit("pipeline.yaml", {"--run", "unsubmitted"}).code, 2) << name;
    write_file(input(name), content);
  }
  ASSERT_EQ(site.submitted(), 0);

  expect_pipeline_ended(submit("pipeline.yaml", {"--run", "unsubmitted"}));
  // A run whose jobs have all ended takes --resume once it is 12 hours old.
  expect_night_judged(
      submit("nightly.yaml", {"--run", "unjudged", "--var", "RATE=80", "--resume"}));
  expect_jobs_lost(submit("lost.yaml", {"--run", "lost", "--resume"}));
  EXPECT_EQ(site.submitted(), 4);
}

TEST_P(Upgrade, CheckNodesReportsAndResumesItsChecks) {
  const auto finished =
      check_nodes({"--inject", "corrupt:node=n2", "--run", "finished-check", "--resume"});
  ASSERT_EQ(finished.code, 1) << finished;
  const auto recorded = Json::parse(read_file(input("finished-check.json")));
  EXPECT_THAT(wrong_nodes_in(finished), ElementsAre("n2"));
  // What the tests measured is stored. What is typical of a type is worked out from that anew.
  ASSERT_EQ(finished.report.at("tests").size(), recorded.at("tests").size());
  for (std::size_t i = 0; i < recorded.at("tests").size(); ++i) {
    EXPECT_EQ(finished.report.at("tests").at(i).at("metrics"),
              recorded.at("tests").at(i).at("metrics"));
  }

  // A baseline is found by the text that says how it was measured.
  const auto compared = check_nodes(
      {"--run", "baseline-check", "--resume", "--baseline", input("node-baseline.json")});
  EXPECT_EQ(compared.code, 0) << compared;
  EXPECT_EQ(site.submitted(), 0);

  // Today's speeds differ from the recording's, and the search would spend many rounds on that.
  const auto resumed = check_nodes({"--inject", "corrupt:node=n2", "--run", "unfinished-check",
                                    "--min-passes=1", "--max-rounds=5"});
  ASSERT_EQ(resumed.code, 1) << resumed;
  EXPECT_THAT(wrong_nodes_in(resumed), ElementsAre("n2"));
  EXPECT_LT(site.submitted(), resumed.report.at("rounds").size()) << "round 1 is not run again";
}

TEST(UpgradeFrom010, JobsThatWereNotYetSubmittedGetTheNewGuard) {
  const Site site;
  site.sh(
      "tar --no-same-owner -xzf " +
      text::shell_quote(source_dir() + "/tests/history/releases/unfinished/0.1.0-unsent.tar.gz"));
  const auto run = site.run({"wait", "unsent"});
  for (const char* job : {"first", "good"}) EXPECT_EQ(run.verdict(job), "passed") << job << run;
  for (const char* job : {"self", "login", "junit"})
    EXPECT_EQ(run.verdict(job), "failed") << job << run;
  EXPECT_EQ(site.submitted(), 4);
}

/// For the releases that have curves, packs, arrays, stages and the nodes' record.
using UpgradeOfTraining = Upgrade;

TEST_P(UpgradeOfTraining, WaitEndsItsRunAndItsChecksStayOnRecord) {
  const auto run = site.run({"wait", "training"});
  for (const char* job : {"packed/code=0", "array/task=0", "later"})
    EXPECT_EQ(run.verdict(job), "passed") << job << run;
  for (const char* job : {"packed/code=1", "array/task=1", "staged", "curve"})
    EXPECT_EQ(run.verdict(job), "failed") << job << run;
  EXPECT_THAT(run.reason("curve"), HasSubstr("loss is 6 at step 2"));
  EXPECT_EQ(site.submitted(), 1);
  EXPECT_THAT(site.run({"nodes", "n2"}).out, HasSubstr("baseline-check"));
}

std::string name_of_release(const testing::TestParamInfo<std::string>& release) {
  return text::replace_all(release.param, ".", "_");
}

INSTANTIATE_TEST_SUITE_P(From, Upgrade, testing::Values("0.1.0", "0.2.0"), name_of_release);
INSTANTIATE_TEST_SUITE_P(From, UpgradeOfTraining, testing::Values("0.2.0"), name_of_release);

}  // namespace
}  // namespace hpclaunch::test
