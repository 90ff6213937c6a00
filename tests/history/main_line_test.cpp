// Which runs make history: not a branch's, and not those of older commits.
#include "history/nights.hpp"

namespace hpclaunch::test {
namespace {

class MainLine : public Nights {
 protected:
  Outcome at(const std::string& commit, double rate) {
    options.commit = commit;
    return rates({rate});
  }
  [[nodiscard]] bool last_was_older() const { return list_runs({site}).front().older_commit; }
};

TEST_F(MainLine, ABranchIsJudgedAgainstItAndNeverFeedsIt) {
  rates(steady);
  options.branch = "faster";
  EXPECT_EQ(rates({120, 120, 120, 120, 120, 120}).baselines.at("rate").runs, 5);
  EXPECT_THAT(rates({80, 120, 80, 120, 80}).reason,
              HasSubstr("baseline of 100 (the limit is 97); first bad run n16"));
  const auto seen = open("n16").history().jobs.at("train");
  EXPECT_THAT(seen.points, SizeIs(6));
  EXPECT_EQ(seen.first_bad_run, "n16");
  EXPECT_FALSE(seen.flaky);
  options.branch = "";
  EXPECT_EQ(history_of("train").first_bad_run, "");
  EXPECT_EQ(rates({100}).verdict, Verdict::passed);
  remove_caches();
  EXPECT_THAT(history_of("train").points, SizeIs(6));
  EXPECT_FALSE(history_of("train").flaky);
}

TEST_F(MainLine, ABranchsAcceptanceHoldsForItAlone) {
  rates(steady);
  options.branch = "slower";
  rates({80});
  open("n6").accept();
  EXPECT_EQ(rates({80}).verdict, Verdict::passed);
  for (const char* branch : {"other", ""}) {
    options.branch = branch;
    EXPECT_EQ(rates({80}).baselines.at("rate").value, 100) << branch;
  }
}

TEST_F(MainLine, ABranchThatEndsFirstDoesNotHideTheNightly) {
  const auto nightly = begin().name();
  options.branch = "quick";
  rates({1, 1});
  finish(nightly, {{"train", {{{"rate", 100}}}}});
  options.branch = "other";
  EXPECT_EQ(rates({1}).baselines.at("rate").runs, 1);
}

TEST_F(MainLine, WithoutItsBaselineABranchIsJudgedAgainstItsOwnRuns) {
  options.branch = "develop";
  rates(steady);
  EXPECT_THAT(rates({10, 10}).reason,
              HasSubstr("baseline of 100 (the limit is 97); first bad run n6"));
  for (const char* branch : {"other", ""}) {
    options.branch = branch;
    EXPECT_EQ(rates({50}).baselines.at("rate").runs, 0) << branch;
  }
  options.branch = "develop";
  for (const char* run : {"n1", "n2", "n3"}) std::filesystem::remove_all(root / run);
  EXPECT_EQ(rates({80}).verdict, Verdict::slow);
  open("n10").accept();
  EXPECT_THAT(rates({80, 60}).reason, HasSubstr("baseline of 80"));
}

TEST_F(MainLine, ItsFirstBaselineReplacesABranchsOwn) {
  options.branch = "develop";
  rates(steady);
  options.branch = "";
  rates({50, 50, 50, 50, 50});
  options.branch = "develop";
  EXPECT_EQ(rates({80}).baselines.at("rate").value, 50);
}

TEST_F(MainLine, ABisectChangesNeitherTheFirstBadRunNorFlakiness) {
  rates(steady);
  at("c9", 80);
  EXPECT_THAT(at("c7", 80).reason,
              AllOf(HasSubstr("baseline of 100"), Not(HasSubstr("first bad"))));
  EXPECT_EQ(at("c6", 100).verdict, Verdict::passed);
  EXPECT_EQ(history_of("train").first_bad_commit, "c9");
  EXPECT_THAT(at("c10", 80).reason, HasSubstr("first bad run n6, commit c9"));
  EXPECT_FALSE(history_of("train").flaky);
}

TEST_F(MainLine, AnOlderCommitIsToldByWhateverIsKnown) {
  const auto is_older = [&](const std::string& commit) {
    at(commit, 100);
    return last_was_older();
  };
  for (const char* commit : {"9999999", "1111111", "tip", "tip"})
    EXPECT_FALSE(is_older(commit)) << commit;
  EXPECT_TRUE(is_older("9999999abc"));
  options.older_commit = false;
  EXPECT_FALSE(is_older("9999999"));
  options.older_commit = true;
  EXPECT_TRUE(is_older("unheard-of"));
  options = {.commit_time = std::chrono::system_clock::now() - 1h};
  EXPECT_FALSE(is_older("dated"));
  options.commit_time = std::chrono::system_clock::now() - 2h;
  EXPECT_TRUE(is_older("dated-earlier"));
  options.is_ancestor_of = [](const std::string& /*other*/) { return false; };
  EXPECT_FALSE(is_older("child-with-a-wrong-date"));
}

TEST_F(MainLine, AQuickJobAtALaterCommitDoesNotMakeTheNightlyOld) {
  const auto nightly = text::replace_all(suite, "jobs: {", "jobs: {smoke: {command: x}, ");
  const auto run = [&](const std::string& yaml, const char* commit) {
    suite = yaml;
    options.commit = commit;
    night({{"smoke", {}}, {"train", {{{"rate", 100}}}}});
  };
  run(nightly, "r1");
  run("name: nightly\njobs: {smoke: {command: x}}", "r3");
  run(nightly, "r2");
  EXPECT_THAT(history_of("train").points, SizeIs(2));
  EXPECT_EQ(history_of("smoke").points.back().commit, "r3");
}

TEST_F(MainLine, TheFirstBadRunIsTheFirstThatFailedInThePresentWay) {
  const auto crash = [&](int code) {
    night({{"train", {{{"rate", 1}}, code}}});
    return history_of("train").first_bad_commit;
  };
  rates(steady);
  EXPECT_EQ(crash(1), "c6");
  EXPECT_THAT(rates({80, 80}).reason, HasSubstr("commit c7"));
  EXPECT_EQ(history_of("train").first_bad_commit, "c7");
  EXPECT_EQ(crash(1), "c9");
  EXPECT_EQ(crash(2), "c10");
  EXPECT_EQ(crash(2), "c10");
  EXPECT_THAT(rates({80}).reason, HasSubstr("commit c7"));
  EXPECT_EQ(open("n12").history().jobs.at("train").first_bad_commit, "c7");
}

TEST_F(MainLine, ARunIsNotResumedUnderAnotherCommit) {
  const auto resume = [&](const std::string& run, const std::string& commit,
                          bool finished = false) {
    return error_of([&] {
      hpclaunch::Run::open_or_create(site, run, plan(suite, site),
                                     {.accept_finished = finished, .commit = commit});
    });
  };
  ASSERT_EQ(resume("mr", "0123456789abcdef"), "");
  EXPECT_EQ(resume("mr", "0123456"), "");
  EXPECT_EQ(resume("mr", ""), "");
  for (const bool finished : {false, true})
    EXPECT_THAT(resume("mr", "bbbb", finished),
                HasSubstr("is of commit 01234567, and this is another commit, bbbb"));
  ASSERT_EQ(resume("bare", ""), "");
  EXPECT_THAT(resume("bare", "bbbb"), HasSubstr("another commit"));
}

}  // namespace
}  // namespace hpclaunch::test
