// GPU jobs, from the suite file to the verdict, on real Slurm with the stand-in for a GPU.
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(GpuJobs, GetCpusKeepTheirHistoryApartAndNeverPassOnSockets) {
  const Site site({"--nodes", "2"});
  std::filesystem::create_directories(site.dir() / "sys/class/infiniband/mlx5_0/ports/1");
  write_file(site.dir() / "sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  std::filesystem::create_directory(site.dir() / "wrapped");
  // An older workload is one that does not know a flag.
  write_program(site.dir() / "wrapped/hpclaunch-workload", R"(#!/bin/bash
    export ASAN_OPTIONS=detect_leaks=0 TMPDIR=$BOX/wrapped EMULATED_SYSFS=$BOX/sys
    unset HPCLAUNCH_NCCL_LIBRARY LD_LIBRARY_PATH
    echo "cpus=$SLURM_CPUS_ON_NODE."
    [[ -z ${OLDER-} ]] || set -- "${@/#--require=/--unknown=}"
    exec setarch -R )" EMULATED_WORKLOAD R"( "$@")");
  site.configure("workload_dir", (site.dir() / "wrapped").string());
  site.configure("backend", "auto");
  site.configure("mpi", "none");

  // Each node has 8 CPUs.
  const auto result = site.submit(R"(
jobs:
  .small: {workload: allreduce, gpus_per_node: 1, options: {sizes: 8, iterations: 1, warmup: 0}}
  four-cpus: {extends: .small, nodes: 2, options: {require: gpudirect}, must_match: 'cpus=4\.'}
  two-cpus: {extends: .small, gpus_per_node: 3, must_match: 'cpus=6\.'}
  one-cpu: {extends: .small, gpus_per_node: 5, must_match: 'cpus=5\.'}
  own-choice: {extends: .small, cpus_per_task: 1, must_match: 'cpus=1\.'}
  .tables: {workload: embedding, gpus_per_node: 1, options: {tables: 1, rows: 9, batch: 2, steps: 1}}
  tables: {extends: .tables}
  older: {extends: .tables, variables: {OLDER: 1}}
  sockets: {extends: .small, nodes: 2, variables: {EMULATED_NET: Socket}}
)");
  for (const char* job : {"four-cpus", "two-cpus", "one-cpu", "own-choice", "tables"}) {
    EXPECT_EQ(result.verdict(job), "passed") << job << result;
  }
  EXPECT_EQ(result.job("four-cpus").at("shape"),
            "gpus-per-node=1 nodes=2 ntasks-per-node=1 allreduce backend=nccl iterations=1 sizes=8 "
            "timing=batch warmup=0");
  EXPECT_EQ(
      result.job("tables").at("shape"),
      "gpus-per-node=1 nodes=1 ntasks-per-node=1 embedding backend=nccl batch=2 rows=9 steps=1 "
      "tables=1");
  EXPECT_EQ(result.verdict("older"), "failed");
  EXPECT_THAT(result.reason("older"), HasSubstr("run hpclaunch deploy"));
  EXPECT_EQ(result.verdict("sockets"), "failed");
  EXPECT_THAT(result.reason("sockets"), HasSubstr("NCCL fell back to TCP sockets on n1, n2"));
  for (const char* job : {"older", "sockets"}) {
    EXPECT_THAT(result.job(job).at("suspect_nodes"), IsEmpty()) << job;
  }

  const auto refused = site.submit(R"(
jobs:
  soak: {workload: allreduce, walltime: 30m, options: {duration: 1h}}
)");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("raise walltime"));
}

}  // namespace
}  // namespace hpclaunch::test
