// `baseline: history`, from the suite file to the verdict.
#include <fmt/format.h>

#include "history/nights.hpp"
#include "plan/plan_data.hpp"

namespace hpclaunch::test {
namespace {

using Baselines = Nights;

TEST_F(Baselines, TooLittleHistoryIsSaid) {
  const auto fifth = rates({100, 100, 100, 100, 1});
  EXPECT_EQ(fifth.verdict, Verdict::passed);
  EXPECT_THAT(fifth.reason, HasSubstr("too little history to judge rate: 4 of 5 passing runs"));
  EXPECT_EQ(fifth.baselines.at("rate").limit, std::nullopt);
  const auto sixth = rates({100});
  EXPECT_EQ(sixth.reason, "");
  EXPECT_EQ(sixth.baselines.at("rate").value, 100);
}

TEST_F(Baselines, ARegressionNamesItsFirstRunUntilItIsAccepted) {
  rates(steady);
  const auto first = rates({90});
  EXPECT_EQ(first.verdict, Verdict::slow);
  EXPECT_EQ(first.reason,
            "rate is 90, 10.0% below its baseline of 100 (the limit is 97); first bad run n6, "
            "commit c6");
  night({{"train", {.state = "NODE_FAIL"}}});
  EXPECT_THAT(rates({90, 90, 90, 90, 90}).reason,
              HasSubstr("100 (the limit is 97); first bad run n6"));
  EXPECT_EQ(history_of("train").first_bad_commit, "c6");

  EXPECT_THAT(open("n8").accept(), ElementsAre("train"));
  EXPECT_EQ(rates({90}).verdict, Verdict::passed);
  EXPECT_EQ(history_of("train").first_bad_run, "");
  remove_caches();
  EXPECT_THAT(rates({81}).reason, HasSubstr("of 90 (the limit is 87.3); first bad run n14"));
  EXPECT_THAT(rates({90, 81}).reason, HasSubstr("first bad run n16"));
}

TEST_F(Baselines, OnlyFiguresOfAJobThatEndedWellCountOrCanBeAccepted) {
  rates(steady);
  night({{"train", {{{"rate", 50}}, 1}}});
  EXPECT_THAT(error_of([&] { open("n6").accept({"train"}); }), HasSubstr("its verdict is failed"));
  EXPECT_THAT(error_of([&] { open("n5").accept(); }), HasSubstr("missed its baseline"));
  EXPECT_THAT(error_of([&] { open("n5").accept({"trian"}); }), HasSubstr("did you mean"));
  const auto next = rates({50});
  EXPECT_EQ(next.baselines.at("rate").runs, 5);
  EXPECT_THAT(next.reason, HasSubstr("first bad run n7"));
}

TEST_F(Baselines, EachShapeClusterAndSuiteHasItsOwn) {
  rates(steady);
  const auto usual = suite;
  const auto runs_behind = [&] { return rates({100}).baselines.at("rate").runs; };
  suite = text::replace_all(usual, "command: x", "command: x, nodes: 2");
  EXPECT_EQ(runs_behind(), 0);
  suite = text::replace_all(usual, "nightly", "weekly");
  EXPECT_EQ(runs_behind(), 0);
  suite = text::replace_all(usual, "command: x", "command: y, container: new-image");
  EXPECT_EQ(runs_behind(), 5);
  site.name = "west";
  EXPECT_EQ(runs_behind(), 0);
  EXPECT_THAT(job_history({site}, "train"), SizeIs(4));
}

TEST_F(Baselines, DrillsAndEmulatedResultsNeitherFeedNorMeetOne) {
  const std::string job = "name: s\njobs: {a: {workload: allreduce, expect: {busbw@1KiB: ";
  const auto measure = [&](double busbw, const char* extra = "") {
    const auto result = fmt::format(
        R"({{"schema": 1, "workload": "allreduce", "backend": "mpi", "ranks": 1, {}
             "verdict": "passed", "metrics": {{"busbw": 1, "busbw@1KiB": {}}}}})",
        extra, busbw);
    return night({{"a", {.result = result}}}).jobs.front().outcome();
  };
  // Runs from before the job had a baseline count too.
  suite = "name: s\njobs: {a: {workload: allreduce}}";
  for (const double figure : steady) measure(figure);
  suite = job + "{baseline: history}}}}";
  const auto emulated = measure(1, R"("emulated": true,)");
  EXPECT_EQ(emulated.verdict, Verdict::passed);
  EXPECT_THAT(emulated.reason, HasSubstr("busbw@1KiB is not held against its baseline"));
  EXPECT_THAT(error_of([&] { open("n6").accept({"a"}); }), HasSubstr("a drill, or emulated"));
  suite = job + "{baseline: history}}, options: {inject: 'slow:rank=0'}}}";
  EXPECT_THAT(measure(1, R"("injected": "slow:rank=0",)").baselines, IsEmpty());
  suite = job + "{baseline: history}}}}";
  const auto real = measure(80);
  EXPECT_EQ(real.verdict, Verdict::slow);
  EXPECT_EQ(real.baselines.at("busbw@1KiB").runs, 5);
  EXPECT_THAT(history_of("a").points, SizeIs(6));
}

TEST_F(Baselines, RunsThatOverlapAreEachCountedOnce) {
  rates({100});
  begin();
  const auto slow_one = begin().name();
  const auto quick_one = begin().name();
  finish(slow_one, {{"train", {{{"rate", 100}}}}});
  finish(quick_one, {{"train", {{{"rate", 100}}}}});
  EXPECT_EQ(rates({100}).baselines.at("rate").runs, 3);
  EXPECT_EQ(rates({100}).baselines.at("rate").runs, 4);
}

TEST_F(Baselines, OutliveRemovedAndDamagedRuns) {
  rates(steady);
  rates({100, 100});
  for (const char* run : {"n1", "n2", "n3", "n4", "n5"}) std::filesystem::remove_all(root / run);
  write_file(root / "n7/plan.json", "{");
  const auto next = rates({90});
  EXPECT_EQ(next.verdict, Verdict::slow);
  EXPECT_EQ(next.baselines.at("rate").runs, 6);
}

TEST_F(Baselines, ANightReadsNoMoreAsTheRunsAddUp) {
  const auto cost_after = [&](std::size_t more_nights) {
    rates(std::vector<double>(more_nights, 100));
    host->trips = 0;
    host->bytes = 0;
    rates({100});
    return std::pair(host->trips, host->bytes);
  };
  const auto early = cost_after(4);
  const auto late = cost_after(25);
  EXPECT_EQ(late.first, early.first);
  // A run more costs its name, and a figure in two lists of bounded length.
  EXPECT_LT(late.second, early.second + 26 * std::size_t{100});
}

TEST_F(Baselines, TheNameTellsWhichWayIsBetter) {
  const auto plan_for = [&](const std::string& metric, const std::string& more = "") {
    return plan(
        fmt::format("jobs: {{a: {{command: x, metrics: {{{0}: '(.*)'}}, expect: {{{0}: {{baseline: "
                    "history{1}}}}}}}}}",
                    metric, more));
  };
  const auto is_lower = [](const Plan& made) {
    const auto& limits = PlanData::of(made).stored[0].criteria.expect.begin()->second;
    return limits.history.value_or(HistoryLimit{}).better == HistoryLimit::Better::lower;
  };
  for (const char* metric : {"latency_us", "step_ms", "loss", "time_per_step", "error_rate"})
    EXPECT_TRUE(is_lower(plan_for(metric))) << metric;
  for (const char* metric : {"samples_per_second", "lookup_bw", "TFLOPS", "tokens/s", "accuracy"}) {
    EXPECT_FALSE(is_lower(plan_for(metric))) << metric;
    EXPECT_THAT(plan_for(metric).warnings(), IsEmpty()) << metric;
  }
  EXPECT_THAT(plan_for("startup").warnings(), SizeIs(1));
  const auto told = plan_for("startup", ", better: lower");
  EXPECT_TRUE(is_lower(told));
  EXPECT_THAT(told.warnings(), IsEmpty());
}

TEST_F(Baselines, MistakesNameThePlaceAndTheFix) {
  for (const auto& [limit, advice] :
       std::map<std::string, std::string>{{"baseline: histroy", "did you mean \"history\""},
                                          {"baseline: history, reference: 3", "keep one"},
                                          {"baseline: history, tolerance: 5", "a percentage"},
                                          {"baseline: history, tolerance: {below: 5%}", "one side"},
                                          {"baseline: history, better: less", "higher"},
                                          {"min: 1, better: lower", "goes with a baseline"}}) {
    EXPECT_THAT(mistakes_in("jobs: {a: {workload: allreduce, expect: {busbw: {" + limit + "}}}}"),
                AllOf(HasSubstr("suite.yaml:1:"), HasSubstr(advice)));
  }
}

}  // namespace
}  // namespace hpclaunch::test
