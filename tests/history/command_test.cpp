// The commands, over SSH and with real Slurm.
#include <fmt/format.h>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(HistoryCommands, FollowARegressionFromItsFirstNightToItsAcceptance) {
  const Site site;
  const auto suite = site.suite(
      "jobs: {train: {command: 'echo $RATE', metrics: {rate: {regex: '^([0-9]+)$', kind: speed}}, "
      "expect: {rate: {baseline: history}}}}");
  int nights = 0;
  const auto night = [&](int rate, Words flags = {}, const std::string& from_ci = "") {
    flags.insert(flags.begin(), {"submit", suite, "--run", fmt::format("n{}", ++nights), "--var",
                                 fmt::format("RATE={}", rate)});
    return site.run(flags, {"CI_COMMIT_SHA=" + from_ci,
                            "GITHUB_SHA=", "GIT_COMMIT=", "BUILDKITE_COMMIT=", "CIRCLE_SHA1="});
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

}  // namespace
}  // namespace hpclaunch::test
