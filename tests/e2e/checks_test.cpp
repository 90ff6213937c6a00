// Metrics, patterns and nccl-tests' tables, in logs that real tasks wrote.
#include <array>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(Checks, NoPartOfALogIsMisreadOrMissed) {
  const Site site;
  write_program(site.dir() / "all_reduce_perf", R"(#!/bin/bash
rank=0
for host; do echo "#  Rank  $((rank++)) Group  0 Pid 1 on $host device  0 [0000:1b:00] GPU"; done
echo '# size count type redop root time algbw busbw #wrong time algbw busbw #wrong'
echo "1048576 262144 float sum -1 50.0 21.00 38.00 N/A 50.0 21.00 38.00 N/A"
echo "${ROW:-}"
echo '# Out of bounds values : 0 OK'
)");
  const auto run = site.submit(R"(
jobs:
  .loss: {metrics: {loss: 'loss: ([0-9.]+)'}, expect: {loss: {max: 2}}}
  exponent: {extends: .loss, command: "echo loss: 1.9; echo loss: 1.731E+04"}
  thousands: {extends: .loss, command: "echo loss: 1,250"}
  diverged: {extends: .loss, command: "echo loss: 1.2; echo loss: nan"}
  .one-bad-rank:
    extends: .loss
    nodes: 2
    command: |
      if [ $SLURM_PROCID = 1 ]; then echo loss: 17; sleep 0.3; touch printed; fi
      until [ -e printed ]; do sleep 0.1; done
      if [ $SLURM_PROCID = 0 ]; then echo loss: 0; fi
  unlabelled: {extends: .one-bad-rank}
  overtaken:
    nodes: 2
    metrics: {errors: '(\d+)'}
    expect: {errors: {max: 0}}
    command: |
      if [ $SLURM_PROCID = 1 ]; then echo 0; echo 17; sleep 0.3; touch printed; exit; fi
      until [ -e printed ]; do sleep 0.1; done
      echo 0; echo 0
  labelled: {extends: .one-bad-rank, srun: [--label]}
  converges: {extends: .loss, nodes: 3, command: 'for loss in 9 5 3 1; do echo loss: $loss; done'}
  latin1: {command: 'printf "loss \xe9 is nan\n"', must_not_match: 'loss .* nan'}
  .nccl: {reader: nccl-tests, expect: {busbw: {min: 30}}}
  together: {extends: .nccl, nodes: 2, command: '[ $SLURM_PROCID = 1 ] || $BOX/all_reduce_perf n1 n2'}
  lone-ranks: {extends: .nccl, nodes: 2, command: '$BOX/all_reduce_perf $SLURMD_NODENAME'}
  lone-nodes: {extends: .nccl, nodes: 2, command: '$BOX/all_reduce_perf $SLURMD_NODENAME{,}'}
  tagged: {extends: .nccl, command: '$BOX/all_reduce_perf n1 n1 | sed "s/^/[1,0]<stdout>:/"'}
  glued:
    extends: .nccl
    command: ROW='cut off 2097152 524288 float sum -1 9.0 1.0 3.0 0 9.0 1.0 3.0 0' $BOX/all_reduce_perf n1
  new-type:
    extends: .nccl
    command: ROW='2097152 2097152 fp8_e4m3 sum -1 9.0 1.0 3.0 0 9.0 1.0 3.0 0' $BOX/all_reduce_perf n1
)");
  ASSERT_EQ(run.code, 1) << run;
  const std::array<const char*, 3> outcomes[] = {
      {"exponent", "failed", "loss is 17310"},
      {"thousands", "failed", "loss is 1250"},
      {"diverged", "failed", "loss is \"nan\""},
      {"unlabelled", "failed", "loss is 17,"},
      {"overtaken", "failed", "errors is from rank 1"},
      {"labelled", "failed", "loss is from rank 1"},
      {"converges", "passed", ""},
      {"latin1", "failed", "must not match"},
      {"together", "passed", "did not check its results"},
      {"lone-ranks", "failed", "did not run together"},
      {"lone-nodes", "failed", "did not run together"},
      {"tagged", "passed", ""},
      {"glued", "failed", "row for 2097152 bytes"},
      {"new-type", "slow", "busbw is 3,"}};
  for (const auto& [job, verdict, reason] : outcomes) {
    EXPECT_EQ(run.verdict(job), verdict) << job;
    EXPECT_THAT(run.reason(job), HasSubstr(reason)) << job;
  }
}

}  // namespace
}  // namespace hpclaunch::test
