// The GPU back end times what nccl-tests times, and its own costs grow no faster than the job.
#include <gmock/gmock.h>

#include "emulated/emulation.hpp"
#include "run/system.hpp"

namespace hpclaunch::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

const std::string one_size = " --sizes 64 -w 0 --placement out-of-place";

/// One of the stand-in's counts, of rank 1.
uint64_t count_in(const WorkloadRun& run, const std::string& name) {
  const std::string line = workload::line_after(run.err, "counts of rank 1:");
  EXPECT_NE(line, "") << run.err;
  return workload::number_after(line, name).value_or(0);
}

// A call takes 1 ms on the stand-in's clock, or 2 ms when it is the first that is queued.
TEST(EmulatedTiming, TheHeadlineIsFromABatchAndThePercentilesFromSingleCalls) {
  for (const std::string flags : {"", " --graph-up-to 64 --timing single"}) {
    const WorkloadRun run =
        run_emulated(2, ("allreduce -n 10" + one_size).append(flags), "EMULATED_CALL_MS=1");
    ASSERT_EQ(run.code, 0) << run.err;
    EXPECT_EQ(run.text("/sizes/0/timing"), "batch");
    EXPECT_NEAR(run.number("/metrics/latency_us"), 1100, 1);
    EXPECT_NEAR(run.number("/metrics/busbw"), 64 / 1100e-6 * 1e-9, 1e-7);
    for (const std::string single : {"min_us", "mean_us", "median_us", "p99_us", "max_us"}) {
      EXPECT_NEAR(run.number("/sizes/0/" + single), 2000, 1) << single;
    }
  }
  const WorkloadRun single =
      run_emulated(1, "allreduce -n 3 --timing single" + one_size, "EMULATED_CALL_MS=1");
  EXPECT_NEAR(single.number("/metrics/latency_us"), 2000, 1);
}

TEST(EmulatedTiming, ABatchOfSlowCallsFitsInTheTimeOut) {
  const WorkloadRun run = run_emulated(2, "allreduce -n 6 --timeout 100s" + one_size,
                                       "EMULATED_CALL_MS=4000 EMULATED_COUNTS=1");
  EXPECT_EQ(count_in(run, "queued"), 3U);
}

TEST(EmulatedTiming, AWrongValueThatOnlyABatchShowsFails) {
  const WorkloadRun run = run_emulated(2, "allgather -n 2" + one_size,
                                       in_rank(1, "EMULATED_FAULT=flipped bit in a batch"));
  EXPECT_EQ(run.verdict, "wrong");
  EXPECT_THAT(run.reason,
              ContainsRegex("^rank 1 on n1 saw .*out-of-place, batch 1.*sent by rank 0"));
}

TEST(EmulatedTiming, BlocksAreWholeMultiplesOf16Bytes) {
  const WorkloadRun run = run_emulated(3, "allgather --sizes 24,1KiB -n 1 -w 0");
  ASSERT_EQ(run.code, 0) << run.err;
  EXPECT_EQ(run.number("/sizes/0/bytes"), 24);
  EXPECT_EQ(run.number("/sizes/1/bytes"), 1008);
}

TEST(EmulatedTiming, TheDefaultSizesEndAtAGibibyte) {
  // No --backend: a job that was given GPUs takes them, and their defaults.
  const WorkloadRun run = run_locally("", emulated_prefix("SLURM_GPUS_ON_NODE=1"), "allreduce",
                                      emulated_program("asan"));
  EXPECT_THAT(run.reason, ContainsRegex("^not enough memory: .* need 2.0 GiB"));
}

TEST(EmulatedTiming, BuffersCanBeRegistered) {
  for (const std::string how : {"-R 1", "--register symmetric"}) {
    const WorkloadRun run =
        run_emulated(2, ("allreduce -n 2 " + how).append(one_size), "EMULATED_COUNTS=1");
    EXPECT_EQ(run.code, 0) << run.err;
    EXPECT_EQ(count_in(run, "registered"), 4U);
  }
  const WorkloadRun old = run_emulated(1, "allreduce -R 2" + one_size, "EMULATED_NCCL=22605");
  EXPECT_THAT(old.reason, HasSubstr("needs NCCL 2.27 or later, and this is 2.26.5"));
  EXPECT_THAT(old.suspects, testing::IsEmpty());
}

TEST(EmulatedGroups, ANicAtHalfSpeedIsNamedWithItsRail) {
  const WorkloadRun run =
      run_emulated(6, "allreduce -n 2 --groups rail" + one_size,
                   on_cluster(2) + "EMULATED_CALL_MS=1000 " + in_rank(3, "EMULATED_CALL_MS=2000"));
  ASSERT_EQ(run.code, 0) << run.err;
  EXPECT_EQ(run.text("/groups/1/ranks"), "[1,3,5]");
  EXPECT_GT(run.number("/groups/0/busbw"), 1.9 * run.number("/groups/1/busbw"));
  // The bus factor is that of the group's three ranks.
  EXPECT_NEAR(run.number("/metrics/busbw") / run.number("/metrics/algbw"), 4.0 / 3, 1e-3);
  EXPECT_THAT(run.text("/warnings"), HasSubstr("rail 1 is slow"));
  EXPECT_THAT(run.suspects, ElementsAre("3@n1"));
}

TEST(EmulatedGroups, AWrongValueNamesRanksByTheirPlaceInTheJob) {
  const WorkloadRun run = run_emulated(
      4, "sendrecv -n 1 --groups node --inject corrupt:rank=2" + one_size, on_cluster(2));
  EXPECT_THAT(run.reason, ContainsRegex("^rank 2 on n1 saw a wrong value .*sent by rank 3 on n1"));
}

TEST(EmulatedScale, ARanksStartUpAndChecksCostTheSameForMoreRanks) {
  // With the clock stopped, the search for stragglers tries equally often.
  const auto run = [](int ranks) {
    return run_emulated(ranks, "alltoall -n 2" + one_size, "EMULATED_COUNTS=1 EMULATED_CALL_MS=1");
  };
  const WorkloadRun few = run(2);
  const WorkloadRun many = run(8);
  EXPECT_EQ(count_in(many, "launches"), count_in(few, "launches"));
  EXPECT_LT(count_in(many, "read"), count_in(few, "read") + 600);
}

}  // namespace
}  // namespace hpclaunch::test
