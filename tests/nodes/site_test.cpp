// check-nodes where nodes, or Slurm's own services, let it down.
#include "nodes/rack.hpp"

namespace hpclaunch::test {
namespace {

TEST(BrokenSite, AMissingMountOrProgramHasOneVerdictAtAnyPlace) {
  const Rack rack({"--network", "--nodes", "7"});
  rack.before_each_rank("");
  const auto runs = (rack.dir() / "runs").string();
  // The first node of a job runs its script.
  rack.fault({"hide", "n1", runs});
  rack.fault({"hide", "n4", runs});
  rack.fault({"hide", "n6", rack.dir() / "wrapped"});
  const auto found = rack.check({"--option", "min-time=100ms", "--max-rounds", "3"});
  EXPECT_EQ(found.report.at("exclude"), "n[1,4,6]") << found;
  for (const int node : {1, 4, 6})
    EXPECT_EQ(found.report.at("nodes").at(node - 1).at("verdict"), "failed") << found;
  EXPECT_THAT(reason_of(found, 1), HasSubstr("run_dir is missing or not writable on n1"));
  EXPECT_THAT(reason_of(found, 4), HasSubstr("run_dir is missing or not writable on n4"));
  EXPECT_THAT(reason_of(found, 6), HasSubstr("hpclaunch-workload is missing on n6"));
}

TEST(BrokenSite, NamesAFirstNodeThatLosesPowerAndADeadSlurmdAndGoesOn) {
  const Rack rack({"--network", "--nodes", "5"});
  rack.gate_pair("n1+n2");
  const auto checking = rack.start_check({"--option", "min-time=100ms", "--max-rounds", "2"});
  rack.await_file("waiting");
  rack.fault({"power", "n1", "off"});
  rack.fault({"slurmd", "n5", "kill"});
  rack.sh("touch go");
  const auto found = checking->finish();
  EXPECT_EQ(found.report.at("exclude"), "n[1,5]") << found;
  for (const int node : {1, 5}) EXPECT_THAT(reason_of(found, node), HasSubstr("does not answer"));
  for (const int node : {2, 3, 4}) {
    EXPECT_TRUE(found.report.at("nodes").at(node - 1).at("metrics").contains("pair_busbw"))
        << found;
  }
  // Slurm itself has not noticed yet.
  EXPECT_EQ(rack.sh("sinfo -h -t down -o %N"), "");
}

TEST(BrokenSite, NamesAFailedPrologAndAnotherVersionAndGoesOn) {
  const TempDir site;
  write_program(site / "prolog", "#!/bin/sh\n[ \"$SLURMD_NODENAME\" != n2 ]\n");
  const Rack rack({"--nodes", "6", "--slurm-conf", "Prolog=" + (site / "prolog").string()});
  // As another release would, it refuses the flags of this one.
  rack.before_each_rank(R"(
    if [[ $SLURMD_NODENAME == n5 ]]; then
      [[ $1 == --version ]] || exit 2
      exec echo hpclaunch-workload 0.0.7
    fi)");
  const auto found = rack.check();
  EXPECT_EQ(verdicts_of(found.report), "failed n[2,5], healthy n[1,3-4,6]") << found;
  EXPECT_THAT(reason_of(found, 2), HasSubstr("Prolog"));
  EXPECT_THAT(reason_of(found, 5), HasSubstr("0.0.7"));
}

TEST(BrokenSite, MpiStartsThoughARankIsLate) {
  const Rack rack({"--nodes", "4"});
  // Rank 0 is the first to be sent a message. With SLURM_PMIX_FENCE=tree, that crashes it.
  rack.before_each_rank("[[ $SLURM_PROCID/$SLURM_NNODES != 0/2 ]] || export LD_PRELOAD=" LATE_RANK
                        " ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0");
  const auto run = rack.submit(
      "name: s\njobs:\n  late: {workload: allreduce, nodes: 2, options: {sizes: 8, timeout: "
      "20s}}\n");
  EXPECT_EQ(run.verdict("late"), "passed") << run;
  EXPECT_THAT(rack.sh("cat runs/*/jobs/late/1/log"), HasSubstr("a rank is late"));

  const auto found = rack.check({"--max-rounds", "2"});
  for (const auto& test : found.report.at("tests"))
    EXPECT_THAT(test.at("verdict").get<std::string>(), testing::AnyOf("passed", "slow")) << test;
  EXPECT_THAT(rack.sh("cat runs/*round1/jobs/*/1/output/n3+n4.log"), HasSubstr("a rank is late"));
}

TEST(BrokenSite, AsksForThePartitionsOwnTopologyAndKeepsJobsWithinItsBlocks) {
  const Rack rack({"--nodes", "6"});
  // What Slurm 25.05 answers where the partition has blocks, and the default topology is a tree.
  rack.wrap("scontrol", R"(
    case $* in
      'show topology') echo 'SwitchName=s Level=0 Nodes=n[1-6]' ;;
      'show topology racks') printf 'BlockName=%s BlockIndex=0 Nodes=%s\n' b1 'n[1-3]' b2 'n[4-6]' ;;
      *'show partition') real "$@" | sed 's/$/ Topology=racks/' ;;
      *) real "$@" ;;
    esac)");
  rack.wrap("sinfo", R"(if [[ $1 == --version ]]; then echo slurm 25.05.8; else real "$@"; fi)");
  const auto found = rack.check();
  EXPECT_EQ(verdicts_of(found.report), "healthy n[1-6]") << found;
  EXPECT_EQ(found.report.at("nodes").at(5).at("switch"), "b2");
  EXPECT_EQ(
      rack.shell("grep -h '^#SBATCH --nodelist' runs/*/jobs/*/1/job.sub | grep '[1-3].*[4-6]'").out,
      "");
}

}  // namespace
}  // namespace hpclaunch::test
