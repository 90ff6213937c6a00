// Wrong, slow, hung and dead ranks: as drills and from outside, mostly across real Slurm nodes.
#include <gmock/gmock.h>

#include "workload/program.hpp"

namespace hpclaunch::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string small_allreduce = "allreduce --sizes 1KiB -n 8 -w 1 --placement out-of-place";
const std::string small_embedding = "embedding --rows 500 --dim 16 --batch 16 --steps 8";
/// Start-up must fit in it on a busy machine.
const std::string short_timeout = " --timeout 3s";

void expect_blame(const WorkloadRun& run, const std::string& verdict, const std::string& suspect,
                  const std::string& phrase) {
  EXPECT_EQ(run.verdict, verdict) << run.err;
  EXPECT_EQ(run.code == 0, verdict == "passed");
  EXPECT_THAT(run.suspects, ElementsAre(suspect));
  EXPECT_THAT(run.reason, HasSubstr(phrase));
}

class AcrossNodes : public testing::Test {
 protected:
  Sandbox sandbox;
};

TEST_F(AcrossNodes, HealthyRunsPassAndBlameNobody) {
  for (const std::string& arguments : {small_allreduce, small_embedding}) {
    const WorkloadRun run = run_on_slurm(sandbox, arguments + " --backend=mpi");
    ASSERT_EQ(run.code, 0) << run.err;
    EXPECT_EQ(run.text("/hosts"), R"(["n1","n2","n3","n4"])");
    EXPECT_THAT(run.suspects, testing::IsEmpty());
    EXPECT_THAT(run.litter, testing::IsEmpty());
  }
}

TEST_F(AcrossNodes, ARankThatIsLateInStartUpGetsNoMessageTooEarly) {
  const WorkloadRun run = run_on_slurm(sandbox, small_allreduce, with_fault("sleep 0 Fence 1 40"));
  EXPECT_EQ(run.verdict, "passed") << run.err;
}

TEST_F(AcrossNodes, WrongRankIsNamed) {
  for (const std::string& arguments : {small_allreduce, small_embedding}) {
    const WorkloadRun run = run_on_slurm(sandbox, arguments + " --inject corrupt:node=n3");
    expect_blame(run, "wrong", "2@n3", "rank 2 on n3 saw a wrong value");
    EXPECT_EQ(run.text("/injected"), "corrupt:node=n3");
  }
  expect_blame(run_on_slurm(sandbox, small_allreduce, with_fault("drop 3 Allreduce 4 1024")),
               "wrong", "3@n4", "missing from the sum");
}

TEST_F(AcrossNodes, StragglerIsNamedNotThoseItHeldUp) {
  const WorkloadRun drill =
      run_on_slurm(sandbox, small_embedding + " --inject slow:node=n2,delay=50ms");
  expect_blame(drill, "passed", "1@n2", "rank 1 on n2 is the straggler");
  EXPECT_GE(drill.number("/phases/step/rank_ms/1"), 50) << "the delay is inside the timer";
  expect_blame(run_on_slurm(sandbox, small_allreduce, with_fault("sleep 3 Allreduce 0 30")),
               "passed", "3@n4", "rank 3 on n4 is the straggler");
}

TEST_F(AcrossNodes, HangDrillNamesTheRankAndTheOperation) {
  expect_blame(run_on_slurm(sandbox, small_allreduce + short_timeout + " --inject hang:rank=0"),
               "hung", "0@n1",
               "did not arrive at allreduce (1KiB, out-of-place, iteration 5) within 3s");
}

TEST_F(AcrossNodes, StoppedRankIsNamedAndTheStepEndsEvenUnderPlainSrun) {
  expect_blame(run_on_slurm(sandbox, small_embedding + short_timeout,
                            with_fault("stop 2 Alltoallv 8"), "--mpi=pmix"),
               "hung", "2@n3", "did not arrive at the vector exchange (step 1)");
}

TEST_F(AcrossNodes, RankStoppedBeforeMpiStartsIsNamedWithItsNode) {
  expect_blame(run_on_slurm(sandbox, small_allreduce + short_timeout, with_fault("stop 1 Init 1")),
               "hung", "1@n2", "rank 1 on n2 did not arrive at start-up");
}

TEST_F(AcrossNodes, CrashedAndKilledRanksAreNamed) {
  const WorkloadRun crash = run_on_slurm(sandbox, small_allreduce + " --inject crash:node=n4");
  expect_blame(crash, "failed", "3@n4", "crashed with signal 6");
  EXPECT_THAT(crash.err, HasSubstr("(abort+")) << "the stack is in the log";
  expect_blame(run_on_slurm(sandbox, small_allreduce, with_fault("kill 1 Allreduce 3")), "failed",
               "1@n2", "rank 1 on n2 is dead");
}

TEST_F(AcrossNodes, OneRankWorldsPosingAsAJobFailWithTheFix) {
  for (const std::string type : {"none", "pmi2"}) {
    const WorkloadRun run =
        run_on_slurm(sandbox, small_allreduce, "", "--kill-on-bad-exit=1 --mpi=" + type);
    EXPECT_NE(run.code, 0);
    EXPECT_EQ(run.verdict, "failed") << type;
    EXPECT_THAT(run.reason, testing::ContainsRegex("4 ranks were expected.*--mpi=pmix"));
  }
}

TEST(Hangs, RankBlockedInsideACallIsToldFromThoseWaitingInIt) {
  expect_blame(run_ranks(3, small_allreduce + short_timeout, with_fault("block 1 Allreduce 3")),
               "hung", "1@n1", "did not return from allreduce (1KiB, out-of-place, iteration 2)");
}

TEST(Hangs, HangAtShutdownIsNoPass) {
  expect_blame(run_ranks(2, small_allreduce + short_timeout + " --inject hang:rank=1,at=shutdown"),
               "hung", "1@n1", "did not arrive at shutdown");
}

TEST(Hangs, RankLeftBehindInShutdownDoesNotBlameThoseThatFinished) {
  expect_blame(run_ranks(2, small_allreduce + short_timeout, with_fault("block 1 AfterFinalize 1")),
               "hung", "1@n1", "did not finish shutdown");
}

TEST(Hangs, SuspendingTheJobIsNoHang) {
  // The process stops itself in a call, and is continued after more than its time-out.
  const std::string resume =
      R"(sh -c '"$@" & until grep -q "^State:.T" /proc/$!/status; do sleep 0.05; done)"
      R"(; sleep 2.5; kill -CONT $!; wait $!' - )";
  const WorkloadRun run =
      run_alone(small_allreduce + " --timeout 2s --inject slow:rank=0,delay=50ms",
                resume + with_fault("stop 0 Allreduce 3"));
  EXPECT_EQ(run.verdict, "passed") << run.err;
}

TEST(Failures, AnMpiErrorNamesTheCallAndTheRank) {
  expect_blame(run_ranks(3, small_allreduce, with_fault("error 2 Allreduce 3")), "failed", "2@n2",
               "MPI_Allreduce failed: MPI_ERR_OTHER");
}

TEST(Stragglers, RankThatIsSlowOnlyWithItsNeighboursIsFound) {
  expect_blame(run_ranks(3, small_allreduce, with_fault("sleep 2 AllreduceInPair 0 150")), "passed",
               "2@n2", "with either neighbour");
}

}  // namespace
}  // namespace hpclaunch::test
