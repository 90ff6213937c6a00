// Planning and following jobs that share a submission: packs and arrays.
#include <fmt/format.h>

#include "plan/array.hpp"
#include "plan/plan_data.hpp"
#include "run/next_actions.hpp"
#include "store/batch.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

using PackedSuites = Files;

TEST(Arrays, AreReadAsSbatchReadsThem) {
  EXPECT_THAT(parse_array("9,0-6:3,3").indexes, ElementsAre(0, 3, 6, 9));
  EXPECT_EQ(parse_array("[1-4]%2").throttle, 2);
  for (const auto* text : {"", "3-1", "1-4:0", "1,,2", "a", "1%", "-1"})
    EXPECT_THAT(error_of([&] { parse_array(text); }), HasSubstr("cannot be read")) << text;
  EXPECT_THAT(error_of([] { parse_array("0-9999999"); }), HasSubstr("more than 10000"));
}

TEST_F(PackedSuites, AnArrayIsSelectedAndNeededAsAWhole) {
  const std::string yaml =
      "jobs:\n  a: {command: x, sbatch: [--array=1-2]}\n  b: {command: x, needs: [a]}\n";
  const auto all = plan(yaml);
  EXPECT_THAT(all.jobs().back().needs, ElementsAre("a/task=1", "a/task=2"));
  EXPECT_THAT(render(all), SizeIs(2));
  EXPECT_THAT(plan(yaml, {}, {.jobs = {"a/task=2"}}).jobs(), SizeIs(2));
  const auto failed = plan(yaml, {}, {.names = std::set<std::string>{"a/task=2"}});
  EXPECT_THAT(failed.jobs(), SizeIs(2));
  EXPECT_THAT(failed.warnings(), IsEmpty());
}

TEST_F(PackedSuites, WhatCannotShareAnAllocationIsRefused) {
  const auto beside = [&](const std::string& keys) {
    return mistakes_in(fmt::format(
        "jobs:\n  a: {{command: x, pack: p, nodes: 2, partition: one}}\n  b: {{pack: p, {}}}\n",
        keys));
  };
  EXPECT_EQ(beside("command: x, sbatch: [-pone, -N2, -n3], gpus_per_node: 2"), "");
  EXPECT_THAT(beside("command: x"),
              AllOf(HasSubstr("suite.yaml:3:"), HasSubstr("differ in --partition (one and none)")));
  EXPECT_THAT(beside("command: x, sbatch: [--array=1-2]"), HasSubstr("cannot have --array"));
  EXPECT_THAT(beside("command: x, sbatch: [-n10]"), HasSubstr("must also set nodes"));
  EXPECT_THAT(beside("command: x, partition: one, memory: 1G"),
              HasSubstr("only one sets its memory"));
  EXPECT_THAT(beside("command: x, sbatch: [-N1-2]"), HasSubstr("a range of nodes"));
  EXPECT_THAT(beside("command: x, gres: 'nvme:1'"), HasSubstr("the resource nvme"));
  EXPECT_THAT(beside(R"(script: "#!/bin/sh\ntrue", partition: one)"), HasSubstr("its pack has 2"));
}

TEST_F(PackedSuites, TheAllocationFitsTheLargestJobAndLastsForAll) {
  const auto planned = plan(R"(
jobs:
  a: {command: x, pack: p, nodes: 2, walltime: 10m, memory: 1G}
  b: {command: x, pack: p, tasks_per_node: 2, cpus_per_task: 3, gpus_per_node: 'h100:4', walltime: 11m, sbatch: [--mem-per-cpu=100M]}
)");
  const store::RunFolder run("/run", {.jobs = PlanData::of(planned).stored});
  const store::Submission a{{0}};
  const store::Submission b{{1}};
  EXPECT_THAT(store::pack_job(run, {&a, &b}).arguments,
              ElementsAre("--nodes=2", "--ntasks-per-node=6", "--gres=gpu:h100:4", "--mem=1024M",
                          "--time=00:11:00", "?--time=00:21:10"));
  const auto& jobs = run.plan().jobs;
  EXPECT_EQ(store::group_key(jobs[0], 1, false), store::group_key(jobs[1], 1, false));
  EXPECT_NE(store::group_key(jobs[0], 1, true), store::group_key(jobs[1], 1, true));
}

/// Two jobs of a pack, or two tasks of an array, which Slurm has taken as job 7.
class SharedSubmission : public testing::Test {
 protected:
  void begin(StoredJob a, StoredJob b) {
    run.emplace("/run",
                StoredPlan{.token = "0123456789abcdef", .jobs = {std::move(a), std::move(b)}});
    state = store::initial_state(run->plan());
    state.has_accounting = false;
    policy.file_delay = 0s;
  }
  void begin_pack() {
    StoredJob job{.name = "a"};
    job.criteria.keys.pack = "p";
    begin(job, job);
    scan(0, sent);
    scan(1, sent);
  }
  void scan(std::size_t job, const store::AttemptFiles& files) {
    store::apply_scan(state, run->plan(), {.attempts = {{job, files}}}, now += 1ms);
  }
  void queue(std::vector<SlurmJob> rows) {
    for (auto& row : rows) row.name = "p@0123456789abcdef-0-1a";
    store::apply_queue(state, *run, {"", rows}, now += 1ms);
  }
  run::Actions next() { return run::next_actions(state, run->plan(), policy, now); }

  const store::AttemptFiles sent{.intents = 1, .receipt = Receipt{Receipt::Kind::accepted, "7"}};
  const store::AttemptFiles ended{
      .intents = 1, .receipt = sent.receipt, .started = Started{"7"}, .end = End{}};
  std::optional<store::RunFolder> run;
  store::RunState state;
  run::Policy policy;
  store::Time now{1h};
};

TEST_F(SharedSubmission, APackedJobIsJudgedWhileItsPackGoesOn) {
  begin_pack();
  queue({{.id = "7", .state = "RUNNING"}});
  EXPECT_EQ(next().in_flight, 1);
  scan(0, ended);
  EXPECT_THAT(next().judge, ElementsAre(0));
  store::apply_outcome(state, run->plan(), 0, {{.verdict = Verdict::passed}});
  queue({{.id = "7", .state = "RUNNING"}});
  EXPECT_FALSE(next().changes_anything());
}

TEST_F(SharedSubmission, AJobThatItsPackLeftOutIsSubmittedAgainUnlessSomeoneCancelled) {
  begin_pack();
  queue({{.id = "7", .state = "FAILED"}});
  EXPECT_THAT(next().judge, ElementsAre(0, 1)) << "a pack that ran nothing would be sent for ever";
  scan(0, ended);
  queue({{.id = "7", .state = "TIMEOUT"}});
  EXPECT_THAT(next().submit, ElementsAre(1));
  queue({{.id = "7", .state = "CANCELLED"}});
  EXPECT_THAT(next().judge, ElementsAre(0, 1));
}

TEST_F(SharedSubmission, ARefusedPackIsSubmittedOnceMore) {
  begin_pack();
  for (const int intent : {2, 3}) {
    for (const std::size_t job : {0U, 1U})
      scan(job, {.intents = intent, .receipt = Receipt{Receipt::Kind::refused}});
    queue({});
    EXPECT_THAT(intent == 2 ? next().submit : next().judge, ElementsAre(0, 1));
  }
}

TEST_F(SharedSubmission, APackThatCanNeverStartIsSubmittedOnceMore) {
  const auto stay_pending = [&](const std::string& id) {
    for (int look = 0; look < 2; ++look, now += 1h)
      queue({{.id = id, .state = "PENDING", .reason = "PartitionNodeLimit"}});
    return next();
  };
  begin_pack();
  EXPECT_THAT(stay_pending("7").cancel, ElementsAre("7"));
  EXPECT_THAT(next().orders, IsEmpty());
  queue({{.id = "7", .state = "CANCELLED"}});
  EXPECT_THAT(next().submit, ElementsAre(0, 1));
  scan(0, {.intents = 2, .receipt = Receipt{Receipt::Kind::accepted, "8"}});
  EXPECT_THAT(stay_pending("8").orders, SizeIs(1));
}

TEST_F(SharedSubmission, APendingPackIsCancelledOnlyWithItsLastJob) {
  begin_pack();
  auto stopped = sent;
  stopped.stop = StopOrder{};
  for (const std::size_t job : {0U, 1U}) {
    scan(job, stopped);
    queue({{.id = "7", .state = "PENDING"}});
    EXPECT_THAT(next().cancel, IsEmpty());
    EXPECT_THAT(next().judge, ElementsAre(job));
    store::apply_outcome(state, run->plan(), job, {{.verdict = Verdict::cancelled}});
  }
  EXPECT_THAT(next().cancel, ElementsAre("7"));
}

TEST_F(SharedSubmission, AnArraysTaskIsCancelledByItsIndex) {
  begin({.name = "a", .array = "a", .task = 4}, {.name = "b", .array = "a", .task = 9});
  scan(0, {.intents = 1});
  scan(1, {.intents = 1, .stop = StopOrder{}});
  const shell::Reply reply({{"squeue", "0",
                             "banner7_4|~|7|~|PENDING|~|None|~|p|~||~|0|~|0|~|0:00|~|0|~|x\n"
                             "7_9|~|7|~|PENDING|~|None|~|p|~||~|0|~|0|~|0:00|~|0|~|x\n"}});
  queue(slurm::read_queue(reply).jobs);
  EXPECT_THAT(next().cancel, ElementsAre("7_9"));
}

TEST_F(SharedSubmission, TheRestOfAnArrayWaitsForItsFirstPart) {
  begin({.name = "a", .array = "a", .task = 0}, {.name = "b", .array = "a", .task = 1});
  scan(0, {});
  scan(1, {});
  EXPECT_THAT(next().submit, ElementsAre(0, 1));
  scan(0, sent);
  EXPECT_THAT(next().submit, IsEmpty());
}

TEST_F(SharedSubmission, AJobInAnothersAllocationNeverCancelsItAndIsLostPastItsLimit) {
  const StoredJob job{.name = "a", .arguments = {"--time=5"}, .allocation = "7"};
  begin(job, job);
  const store::AttemptFiles running{
      .intents = 1, .intent_time = 0s, .receipt = sent.receipt, .started = Started{"7"}};
  scan(0, running);
  scan(1, running);
  state.stop = StopOrder{};
  const auto look = [&] {
    store::apply_queue(state, *run, store::rows_in_allocation(state, *run), now += 1ms);
    return next();
  };
  EXPECT_FALSE(look().changes_anything());
  state.cluster_time = 7min;
  EXPECT_THAT(look().judge, ElementsAre(0, 1));
  EXPECT_THAT(look().cancel, IsEmpty());
}

}  // namespace
}  // namespace hpclaunch::test
