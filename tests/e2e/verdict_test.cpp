// Each verdict, from real Slurm, with and without accounting.
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

class Verdicts : public testing::TestWithParam<bool> {
 protected:
  Site site{GetParam() ? Words{"--accounting"} : Words{}};
};

INSTANTIATE_TEST_SUITE_P(Accounting, Verdicts, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "With" : "Without"; });

TEST_P(Verdicts, TheExampleSuitePassesWithThroughput) {
  const auto result = site.run({"submit", source_dir() + "/examples/nightly.yaml"});
  ASSERT_EQ(result.code, 0) << result;
  EXPECT_EQ(result.report.at("schema"), 1);
  EXPECT_EQ(result.report.at("verdict"), "passed");
  EXPECT_THAT(result.job("allreduce").at("nodes"), SizeIs(2));
  EXPECT_GT(result.job("allreduce").at("metrics").at("busbw"), 0);
  EXPECT_EQ(result.job("allreduce").at("backend"), "mpi");
  EXPECT_THAT(result.job("embedding").at("nodes"), SizeIs(4));
  EXPECT_GT(result.job("embedding").at("metrics").at("samples_per_second"), 0);
  EXPECT_THAT(result.out, AllOf(HasSubstr("GB/s"), HasSubstr("samples/s"), HasSubstr("2 passed")));
}

TEST_P(Verdicts, AnyFailedStepFailsTheJob) {
  write_file(site.dir() / "hidden.sub", "#!/bin/bash\nsrun false\nsrun true\n");
  write_file(site.dir() / "direct.sub",
             "#!/bin/bash\n" + site.sh("command -v srun") + " false\nexit 0\n");
  write_file(site.dir() / "refused.sub", "#!/bin/bash\nsrun --ntasks=99 true\nexit 0\n");
  write_file(site.dir() / "kill.sub", "kill -9 $PPID\n");
  write_file(site.dir() / "good.sub", "#!/bin/sh\nsrun true &\necho in | srun grep in && wait\n");
  const auto result = site.submit(R"(
jobs:
  hidden: {script: hidden.sub}
  direct: {script: direct.sub}
  refused: {script: refused.sub}
  good: {script: good.sub}
  piped: {command: false | cat}
  one-node: {nodes: 3, nodelist: "n[1-3]", command: 'echo bad news; [ $SLURMD_NODENAME != n2 ] || exit 7'}
  guard-killed: {script: kill.sub}
)");
  EXPECT_EQ(result.code, 1) << result;
  for (const char* name : {"hidden", "direct", "refused", "piped", "one-node", "guard-killed"}) {
    EXPECT_EQ(result.verdict(name), "failed") << name << result;
  }
  EXPECT_EQ(result.verdict("good"), "passed") << result;
  EXPECT_THAT(result.reason("hidden"), HasSubstr("an srun step exited with code 1"));
  EXPECT_EQ(result.reason("one-node"), "exited with code 7 on n2");
  EXPECT_THAT(result.out, HasSubstr("| bad news"));
}

TEST_P(Verdicts, TimeoutCancellationAndNodeFailureAreToldApart) {
  // The first exits 0 when it is told to stop, which must not count.
  const auto launcher = site.start({"submit", site.suite(R"(
jobs:
  late: {nodelist: n1, walltime: 5m, command: 'trap "exit 0" TERM; sleep 600 & wait'}
  stopped: {nodelist: n2, command: sleep 600}
  lost: {nodes: 2, nodelist: "n[3-4]", command: sleep 600}
)")});
  // Under stepmgr, Slurm lists a job's steps only when it is asked for that job.
  await("three steps", [&] {
    return site.shell("for j in 1 2 3; do scontrol show step $j | grep -F =$j.0 || exit; done")
        .succeeded();
  });
  site.sh(
      "scontrol update job 1 EndTime=now+1; scancel 2; scontrol update nodename=n4 state=down "
      "reason=smoke");
  const auto result = launcher->finish();
  EXPECT_EQ(result.code, 1) << result;
  EXPECT_EQ(result.verdict("late"), "timeout");
  EXPECT_EQ(result.verdict("stopped"), "cancelled");
  EXPECT_EQ(result.verdict("lost"), "error");
  EXPECT_THAT(result.reason("lost"), testing::StartsWith("node failure: n4"));
}

TEST(WorkloadVerdicts, NameTheRankAndNodeAtFault) {
  const Site site;
  const auto result = site.submit(R"(
defaults: {nodes: 3, nodelist: "n[1-3]", workload: allreduce, options: {sizes: 64KiB, iterations: 10}}
jobs:
  wrong: {retries: 2, options: {inject: "corrupt:node=n2"}}
  crashed: {options: {inject: "crash:node=n3"}}
  slow: {retries: 2, options: {inject: "slow:node=n2"}, expect: {latency_us: {max: 1000}}}
  unmeasured: {expect: {busbw@1GiB: {min: 1}}}
  hung: {options: {inject: "hang:node=n3", timeout: 10s}}
)");
  EXPECT_EQ(result.code, 1) << result;
  EXPECT_EQ(result.verdict("wrong"), "wrong");
  EXPECT_THAT(result.reason("wrong"), AllOf(HasSubstr("n2"), HasSubstr("drill")));
  EXPECT_THAT(result.job("wrong").at("attempts"), SizeIs(1));
  EXPECT_EQ(result.verdict("crashed"), "failed");
  EXPECT_THAT(result.reason("crashed"), HasSubstr(" n3"));
  EXPECT_EQ(result.verdict("slow"), "slow");
  EXPECT_THAT(result.reason("slow"),
              AllOf(HasSubstr("above the maximum of 1000"), HasSubstr("on n2")));
  EXPECT_THAT(result.job("slow").at("attempts"), SizeIs(1));
  EXPECT_EQ(result.verdict("unmeasured"), "failed");
  EXPECT_EQ(result.reason("unmeasured"), "the result has no metric busbw@1GiB");
  EXPECT_EQ(result.verdict("hung"), "hung");
  EXPECT_THAT(result.job("hung").at("suspect_nodes"), ElementsAre("n3"));
}

TEST(WorkloadVerdicts, NeedAWholeResultFromEveryRank) {
  const Site site;
  write_program(site.dir() / "mute/hpclaunch-workload", "#!/bin/sh\n");
  const auto result = site.submit(R"(
defaults: {nodes: 2, workload: allreduce, options: {sizes: 8}}
jobs:
  mute: {workload_dir: $BOX/mute}
  absent: {workload_dir: $BOX/nowhere}
  too-few: {srun: [--nodes=1, --ntasks=1]}
  apart: {srun: [--mpi=none]}
  gpu: {options: {backend: nccl}}
)");
  for (const char* name : {"mute", "absent", "too-few", "apart", "gpu"}) {
    EXPECT_EQ(result.verdict(name), "failed") << name << result;
  }
  EXPECT_THAT(result.reason("mute"), HasSubstr("wrote no result"));
  EXPECT_THAT(result.reason("absent"), HasSubstr("set workload_dir"));
  EXPECT_THAT(result.reason("too-few"), HasSubstr("from 1 rank, not 2"));
}

TEST(Refusals, ComeInSlurmsWordsWithTheFix) {
  const Site site({"--accounting"});
  const auto result = site.submit(R"(
defaults: {command: "true"}
jobs:
  account: {account: nobody}
  partition: {partition: nowhere}
  size: {nodes: 99}
  option: {sbatch: [--no-such-option]}
  fine:
)");
  EXPECT_EQ(result.code, 3) << result;
  EXPECT_THAT(result.reason("account"),
              AllOf(HasSubstr("Invalid account or account/partition"), HasSubstr("set account")));
  EXPECT_THAT(result.reason("partition"), AllOf(HasSubstr("nowhere"), HasSubstr("set partition")));
  EXPECT_THAT(result.reason("size"), HasSubstr("lower nodes"));
  EXPECT_THAT(result.reason("option"), HasSubstr("--no-such-option"));
  EXPECT_EQ(result.verdict("account"), "error");
  EXPECT_EQ(result.verdict("fine"), "passed");
  EXPECT_EQ(site.run({"submit", "--detach", "--account", "nobody", "--", "true"}).code, 3);
}

TEST(Refusals, AnAllowedFailureKeepsItsVerdictAndNotItsExitCode) {
  const Site site;
  const auto result = site.submit("jobs: {a: {command: exit 1, allow_failure: true}}");
  EXPECT_EQ(result.code, 0) << result;
  EXPECT_EQ(result.verdict("a"), "failed");
}

TEST(Refusals, AChangedHostKeySubmitsNothing) {
  const Site site;
  site.sh(
      "ssh-keygen -q -t ed25519 -N '' -f other && "
      "echo \"$(cut -d' ' -f1 ssh/known_hosts) $(cat other.pub)\" >new && mv new ssh/known_hosts");
  const auto result = site.run({"submit", "--", "true"});
  EXPECT_EQ(result.code, 3) << result;
  EXPECT_THAT(result.err, HasSubstr("ssh-keygen"));
  EXPECT_EQ(result.verdict("command"), "error");
  EXPECT_EQ(site.submitted(), 0);
}

}  // namespace
}  // namespace hpclaunch::test
