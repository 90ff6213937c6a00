// The protocol, with time under the control of the test.
#include "run/next_actions.hpp"

#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

class Protocol : public testing::Test {
 protected:
  Protocol() {
    state = run::initial_state(run.plan());
    scan({});
  }

  void scan(const store::AttemptFiles& files) {
    run::absorb_scan(state, run.plan(), {.attempts = {{0, files}}}, now += 1ms);
  }
  void queue(std::vector<SlurmJob> rows, const std::string& failure = "") {
    for (auto& row : rows) row.name = "a@0123456789abcdef-0-1a";
    run::absorb_queue(state, run, {failure, rows}, now += 1ms);
  }
  void accounting(const std::string& failure = "") {
    run::absorb_accounting(state, run, slurm::Listing{failure}, now += 1ms);
  }
  run::Actions next() { return run::next_actions(state, run.plan(), policy, now); }

  const Receipt accepted{Receipt::Kind::accepted, "7"};
  const store::RunFolder run{"/run", {.token = "0123456789abcdef", .jobs = {{.name = "a"}}}};
  run::RunState state;
  run::Policy policy;
  run::Time now{1h};
};

TEST_F(Protocol, AFailedQueryIsNotAbsence) {
  scan({.intents = 1});
  now += 10s;
  queue({}, "Socket timed out");
  EXPECT_FALSE(next().changes_anything());
  queue({});
  EXPECT_FALSE(next().changes_anything());
  accounting("Connection refused");
  EXPECT_FALSE(next().changes_anything());
  accounting();
  EXPECT_THAT(next().submit, ElementsAre(0));
}

TEST_F(Protocol, AnIntentIsGivenTimeToReachSlurm) {
  scan({.intents = 1});
  queue({});
  accounting();
  now += 1min;
  EXPECT_THAT(next().submit, IsEmpty());
  EXPECT_TRUE(next().ask_queue);
  queue({{.id = "7", .state = "PENDING"}});
  EXPECT_FALSE(next().changes_anything());
  EXPECT_EQ(next().in_doubt, 0);
}

TEST_F(Protocol, AQueueFromBeforeTheReceiptDoesNotCount) {
  state.has_accounting = false;
  policy.file_delay = 0s;
  queue({});
  scan({.intents = 1, .receipt = accepted});
  EXPECT_THAT(next().judge, IsEmpty());
  queue({});
  EXPECT_THAT(next().judge, ElementsAre(0));
}

TEST_F(Protocol, TheClaimIsFollowedAndTheLoserCancelled) {
  scan({.intents = 2, .receipt = accepted});
  queue({{.id = "6", .state = "PENDING"}, {.id = "7", .state = "PENDING"}});
  EXPECT_THAT(next().cancel, IsEmpty());
  scan({.intents = 2, .receipt = accepted, .started = Started{"6"}});
  EXPECT_THAT(next().cancel, ElementsAre("7"));
  queue({{.id = "6", .state = "RUNNING"}, {.id = "7", .state = "FAILED"}});
  EXPECT_FALSE(next().changes_anything());
}

TEST_F(Protocol, AnEndFromBeforeARequeueIsNotUsed) {
  scan({.intents = 1, .receipt = accepted, .started = Started{"7"}, .end = End{}});
  queue({{.id = "7", .state = "COMPLETED", .restarts = 1}});
  EXPECT_EQ(state.jobs[0].end(), nullptr);
  EXPECT_THAT(next().late, ElementsAre(0));
  now += policy.file_delay;
  EXPECT_THAT(next().judge, ElementsAre(0));
}

TEST_F(Protocol, AnEndPromptsAQuestionUnlessThereIsAFloor) {
  scan({.intents = 1, .receipt = accepted, .started = Started{"7"}});
  queue({{.id = "7", .state = "RUNNING"}});
  now += 1s;
  EXPECT_FALSE(next().ask_queue);
  scan({.intents = 1, .receipt = accepted, .started = Started{"7"}, .end = End{}});
  EXPECT_TRUE(next().ask_queue);
  policy.min_poll_interval = 1min;
  EXPECT_FALSE(next().ask_queue);
  now += 1min;
  EXPECT_TRUE(next().ask_queue);
}

TEST_F(Protocol, AJobThatStaysCompletingIsJudgedInTheEnd) {
  state.has_accounting = false;
  scan({.intents = 1, .receipt = accepted, .started = Started{"7"}, .end = End{}});
  queue({{.id = "7", .state = "COMPLETING"}});
  EXPECT_THAT(next().judge, IsEmpty());
  now += 3min;
  EXPECT_THAT(next().judge, ElementsAre(0));
}

TEST_F(Protocol, OnlyALastingAndCertainObstacleEndsAPendingJob) {
  scan({.intents = 1, .receipt = accepted});
  const auto gives_up_on = [&](const char* reason, const char* partition) {
    const SlurmJob row{.id = "7", .state = "PENDING", .reason = reason, .partition = partition};
    queue({row});
    now += 1min;
    queue({row});
    return !next().orders.empty();
  };
  for (const char* reason : {"Resources", "Priority", "QOSMaxJobsPerUserLimit",
                             "QOSMaxNodePerUserLimit", "InvalidAccount", "ReqNodeNotAvail"}) {
    EXPECT_FALSE(gives_up_on(reason, "batch")) << reason;
  }
  EXPECT_FALSE(gives_up_on("PartitionTimeLimit", "short,batch"));
  EXPECT_TRUE(gives_up_on("QOSMaxWallDurationPerJobLimit", "batch"));
}

TEST(MaxPending, CountsFromWhenAChainedJobsNeedsWereMet) {
  const store::RunFolder run{
      "/run", {.token = "0123456789abcdef", .jobs = {{.name = "a"}, {.name = "b", .needs = {0}}}}};
  auto state = run::initial_state(run.plan());
  run::Time now{1h};
  const store::AttemptFiles submitted{
      .intents = 1, .intent_time = 1000s, .receipt = Receipt{Receipt::Kind::accepted, "8"}};
  const auto gives_up_at = [&](std::chrono::seconds time) {
    run::absorb_scan(state, run.plan(), {.now = time, .attempts = {{1, submitted}}}, now += 1ms);
    const SlurmJob row{.id = "8", .name = "b@0123456789abcdef-1-1a", .state = "PENDING"};
    run::absorb_queue(state, run, {"", {row}}, now += 1ms);
    return !run::next_actions(state, run.plan(), {.max_pending = 60s}, now).orders.empty();
  };
  EXPECT_FALSE(gives_up_at(4000s));
  run::absorb_outcome(state, run.plan(), 0,
                      {{.verdict = Verdict::passed,
                        .started = std::chrono::system_clock::time_point(2000s),
                        .elapsed = 3000s}});
  EXPECT_FALSE(gives_up_at(5059s));
  EXPECT_TRUE(gives_up_at(5061s));
}

}  // namespace
}  // namespace hpclaunch::test
