// The commands, over SSH and with real Slurm.
#include <fmt/format.h>

#include "base/strings.hpp"
#include "e2e/harness.hpp"
#include "support/ci_variables.hpp"

namespace hpclaunch::test {
namespace {

TEST(HistoryCommands, FollowARegressionFromItsFirstNightToItsAcceptance) {
  clear_ci_variables();
  const Site site;
  const auto suite = site.suite(
      "jobs: {train: {command: 'echo $RATE', metrics: {rate: {regex: '^([0-9]+)$', kind: speed}}, "
      "expect: {rate: {baseline: history}}}}");
  int nights = 0;
  const auto night = [&](int rate, Words flags = {}, const std::string& from_ci = "") {
    flags.insert(flags.begin(), {"submit", suite, "--run", fmt::format("n{}", ++nights), "--var",
                                 fmt::format("RATE={}", rate)});
    return site.run(flags, {"CI_COMMIT_SHA=" + from_ci});
  };
  const auto head = site.sh(
      "git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m one && "
      "git rev-parse HEAD");
  const auto first = night(100);
  EXPECT_EQ(first.report.at("commit"), head);
  EXPECT_THAT(first.out, HasSubstr("too little history"));
  EXPECT_LE(first.job("train").at("submitted"), first.job("train").at("started"));
  EXPECT_EQ(site.run({"accept", "n1", "--job", "*"}).code, 0);
  EXPECT_EQ(night(101, {"--commit", "good"}, "ignored").report.at("commit"), "good");
  const auto slow = night(80, {}, "bad");
  EXPECT_EQ(slow.code, 1) << slow;
  EXPECT_THAT(slow.reason("train"), HasSubstr("first bad run n3, commit bad"));

  EXPECT_THAT(site.run({"runs"}).out, testing::ContainsRegex("n3 +slow .* bad +1 slow\nn2 "));
  EXPECT_THAT(site.run({"history", "train"}).out,
              AllOf(HasSubstr("101 |A  o\n"), HasSubstr(" 80 |      x\n"),
                    HasSubstr("first bad run n3, commit bad")));
  EXPECT_THAT(site.run({"history"}).out, testing::ContainsRegex("train +slow +A\\.x +first bad"));
  EXPECT_THAT(site.run({"compare"}).out, AllOf(HasSubstr("good -> bad"), HasSubstr("-20.8%")));
  const auto document = Json::parse(site.run({"history", "train", "--json", "-"}).out);
  EXPECT_EQ(document.at("jobs").at(0).at("points").at(2).at("metrics").at("rate"), 80);
  for (const Words& mistake : {Words{"history", "trian"},
                               {"history", "train", "--metric", "rat"},
                               {"runs", "--last", "0"},
                               {"compare", "n1", "n9"},
                               {"prune"}})
    EXPECT_EQ(site.run(mistake).code, 2) << mistake.back();

  EXPECT_THAT(site.run({"accept"}).out, HasSubstr("Run n3 is now the baseline of 1 job"));
  EXPECT_EQ(night(80).code, 0);
  await("n3 to be pruned", [&] {
    return site.run({"prune", "--older-than", "1s"}).code != 0 ||
           !std::filesystem::exists(site.dir() / "runs/n3/jobs/train/1/log");
  });
  EXPECT_THAT(site.run({"logs", "n3"}).err, HasSubstr("was pruned"));
  EXPECT_EQ(site.run({"status", "n3"}).job("train").at("metrics").at("rate"), 80);
}

TEST(HistoryCommands, OnlyTheMainLinesNewCommitsMakeHistory) {
  clear_ci_variables();
  const Site site;
  const auto suite = site.suite(R"(
defaults: {command: 'echo $V', metrics: {sec_per_iter: '^([0-9]+)$'}, expect: {sec_per_iter: {baseline: history}}}
jobs: {j10: {}, j2: {}}
)");
  const auto run = [&](int value, Words flags, const Words& from_ci = {}) {
    flags.insert(flags.begin(), {"submit", suite, "--var", fmt::format("V={}", value)});
    return site.run(flags, from_ci);
  };
  site.sh(
      "git init -q -b main . && for n in 1 2 3; do git -c user.name=a -c user.email=a@b commit -q "
      "--allow-empty -m $n; git tag t$n; done");
  ASSERT_EQ(run(100, {"--commit", "t1"}).code, 0);
  ASSERT_EQ(site.run({"accept", "--job", "*"}).code, 0);
  const auto request = run(200, {}, {"CI_MERGE_REQUEST_IID=7", "CI_COMMIT_REF_NAME=slower"});
  EXPECT_EQ(request.code, 1) << request;
  EXPECT_EQ(request.report.at("branch"), "slower");
  const auto bad = run(200, {"--run", "bad", "--partition", "batch"});
  EXPECT_THAT(bad.reason("j2"),
              HasSubstr("above its baseline of 100 (the limit is 107.8); first bad run bad"));
  for (const char* age : {"1w", "2 years"})
    EXPECT_THAT(site.run({"prune", "--older-than", age}).err, HasSubstr("as days"));
  site.sh("git checkout -q t2");
  EXPECT_EQ(run(100, {}).report.at("older_commit"), true);
  EXPECT_THAT(site.run({"history"}).out,
              testing::ContainsRegex("j2 +failed +Ax +first bad run bad.*\nj10 "));

  const auto other = run(200, {"--run", "bad", "--partition", "batch", "--resume"});
  EXPECT_EQ(other.code, 2) << other;
  EXPECT_THAT(other.err, HasSubstr("another commit"));
}

TEST(HistoryCommands, ARerunOfSomeJobsHidesNoOther) {
  clear_ci_variables();
  const Site site;
  const auto suite = site.suite("jobs: {a: &job {command: exit $CODE}, b: *job, c: *job}");
  ASSERT_EQ(site.run({"submit", suite, "--var", "CODE=1"}).code, 1);
  for (const char* job : {"a", "b"})
    ASSERT_EQ(site.run({"submit", suite, "--var", "CODE=0", "--job", job}).code, 0);
  EXPECT_THAT(site.run({"history"}).out,
              testing::ContainsRegex("a +passed .*\nb +passed .*\nc +failed "));
}

TEST(HistoryCommands, OnlyTheSameNightlyBlocksANightly) {
  clear_ci_variables();
  const Site site;
  const auto suite = site.suite(
      "name: s\ndefaults: {command: x, sbatch: [--begin=now+3600]}\njobs: {smoke: {tags: "
      "[request]}, full: {tags: [daily]}}");
  const auto start = [&](Words flags) {
    flags.insert(flags.begin(), {"submit", suite, "--detach"});
    return site.run(flags).code;
  };
  ASSERT_EQ(start({"--tag", "request"}), 0);
  ASSERT_EQ(start({"--tag", "daily", "--supersede", "mr-7"}), 0);
  ASSERT_EQ(start({"--tag", "daily", "--branch", "faster"}), 0);
  const Words nightly{"--tag", "daily", "--no-overlap"};
  EXPECT_EQ(start(nightly), 0);
  EXPECT_EQ(start(nightly), 3);

  site.sh("scancel --me");
  site.await_empty_queue();
  // A job as 0.1.0 named it.
  const auto mark = text::fingerprint((site.dir() / "runs").string() + "\ns").substr(10);
  site.sh(fmt::format("sbatch --hold --wrap true -J full@{}0123456789-0-1a", mark));
  EXPECT_EQ(start(nightly), 3);
}

}  // namespace
}  // namespace hpclaunch::test
