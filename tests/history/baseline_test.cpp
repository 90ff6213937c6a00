// `baseline: history`, from the suite file to the verdict.
#include <fmt/format.h>

#include <utility>

#include "flags/workloads.hpp"
#include "history/nights.hpp"
#include "model/direction.hpp"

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

TEST_F(Baselines, OnlyValuesOfAJobThatEndedWellCountOrCanBeAccepted) {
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
        R"({{"schema": 1, "workload": "allreduce", "backend": "mpi", "ranks": 1, "hosts": ["n1"],
             "checked": true, {}
             "verdict": "passed", "metrics": {{"busbw": 1, "busbw@1KiB": {}}}}})",
        extra, busbw);
    return night({{"a", {.result = result}}}).jobs.front().outcome();
  };
  // Runs from before the job had a baseline count too.
  suite = "name: s\njobs: {a: {workload: allreduce}}";
  for (const double value : steady) measure(value);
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

TEST_F(Baselines, AreFoundBehindAnyNumberOfOtherRuns) {
  rates(steady);
  const auto now = store::ms_of(std::chrono::system_clock::now());
  for (int i = 0; i < 1000; ++i)
    write_file(root / fmt::format(".history/nightly/run.{}.gone{}", now, i), "");
  EXPECT_EQ(rates({70}).verdict, Verdict::slow);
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
  // A run more costs its name, and a value in two lists of bounded length.
  EXPECT_LT(late.second, early.second + 26 * std::size_t{100});
}

TEST(Direction, IsTakenFromANameOnlyWhenThatLeavesNoDoubt) {
  using enum HistoryLimit::Better;
  const std::map<HistoryLimit::Better, std::string> names{
      {lower,
       "latency_us p99_us@8B step_ms loss val_loss train/loss time_per_step error_rate "
       "sec_per_iter s/it ms/token stepTime "
       "failure_rate drop_rate miss_rate errors_per_second seconds_per_gb memory_imbalance "
       "key_exchange_ms"},
      {higher,
       "samples_per_second lookup_bw average_busbw busbw@64KiB TFLOPS tokens/s it/s GB/s "
       "top1_accuracy "
       "tokens_per_sec_per_gpu cache_hit_rate throughput_per_gpu"},
      {neither,
       "rate score fid_score learning_rate loss_scale accuracy_drop time_to_failure uptime "
       "time_saved img_s tokens_ms "
       "joules_per_second retries/s flops_per_step bandwidth_std cost_per_token peak_memory_gb "
       "negative_loss / _"}};
  for (const auto& [better, list] : names) {
    for (const auto name : text::split(list, ' '))
      EXPECT_EQ(better_by_name(std::string(name), false), better) << name;
  }
  EXPECT_EQ(better_by_name("rate", true), higher);
  EXPECT_EQ(better_by_name("step_ms", true), lower);
  for (const char* workload : {"allreduce", "embedding"}) {
    for (const auto& metric : workload::reported_metrics(workload, {}))
      EXPECT_NE(better_by_name(metric, false), neither) << metric;
  }
}

TEST_F(Baselines, AnUnclearNameIsJudgedBothWaysUntilItIsTold) {
  suite = text::replace_all(suite, ", kind: speed", "");
  EXPECT_THAT(plan(suite).warnings(), SizeIs(1));
  rates(steady);
  EXPECT_THAT(rates({200}).reason, AllOf(HasSubstr("above its baseline of 100 (the limit is 103)"),
                                         HasSubstr("better: higher or better: lower")));
  EXPECT_THAT(rates({50}).reason, HasSubstr("below its baseline of 100 (the limit is 97)"));
  EXPECT_EQ(rates({101}).verdict, Verdict::passed);
  suite = text::replace_all(suite, "history", "history, better: lower");
  EXPECT_THAT(plan(suite).warnings(), IsEmpty());
  EXPECT_EQ(rates({50}).verdict, Verdict::passed);
  EXPECT_THAT(rates({200}).reason, HasSubstr("first bad run n10"));
}

TEST_F(Baselines, ADropAmongTheFirstRunsIsNotTheBaseline) {
  EXPECT_THAT(rates({100, 100, 70}).reason, HasSubstr("the first runs disagree by 30%"));
  EXPECT_THAT(rates({70, 70, 70}).reason,
              AllOf(HasSubstr("baseline of 100 (the limit is 97); first bad run n3"),
                    HasSubstr("disagree by 30%")));
  EXPECT_EQ(history_of("train").first_bad_commit, "c3");
  EXPECT_EQ(rates({100, 70}).verdict, Verdict::slow);
  open("n8").accept();
  EXPECT_EQ(rates({70}).verdict, Verdict::passed);
}

TEST_F(Baselines, NorIsADropFromBeforeTheJobHadOne) {
  const auto judged = std::exchange(suite, text::replace_all(suite, "baseline: history", "min: 1"));
  rates({100, 100, 100, 100, 100, 80, 80, 80, 80, 80, 80});
  suite = judged;
  EXPECT_THAT(rates({80}).reason, HasSubstr("baseline of 100 (the limit is 97); first bad run n6"));
  EXPECT_EQ(history_of("train").first_bad_run, "n6");
}

TEST_F(Baselines, NamingTheDefaultPartitionKeepsThem) {
  const auto usual = suite;
  const auto runs_behind = [&](const std::string& partition) {
    suite = partition.empty()
                ? usual
                : text::replace_all(usual, "command: x", "command: x, partition: " + partition);
    return rates({100}).baselines.at("rate").runs;
  };
  // As 0.1.0 did, these runs store no default partition.
  set_default_partition("");
  rates(steady);
  EXPECT_EQ(runs_behind("batch"), 0);
  set_default_partition("batch");
  EXPECT_EQ(runs_behind("batch"), 6);
  EXPECT_EQ(runs_behind(""), 7);
  EXPECT_EQ(runs_behind("short"), 0);
  set_default_partition("other");
  EXPECT_EQ(runs_behind("batch"), 8);
  const auto histories = job_history({site}, "train");
  EXPECT_THAT(histories.front().points, SizeIs(9));
  EXPECT_THAT(histories, SizeIs(2));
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
