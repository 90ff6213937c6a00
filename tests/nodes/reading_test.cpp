// Slurm's answers and the workload's results, in forms that the sandbox cannot produce.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "nodes/results.hpp"
#include "nodes/rounds.hpp"

namespace hpclaunch::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

const nodes::ClusterInfo mixed_site{
    .nodes =
        "Welcome!~node|a1|a1|idle|224|2063000|gpu:h100:8(S:0,1),nic:4|hopper,rack1|batch*|up|4:00:"
        "00|1-64|none\n"
        "~node|a1|a1|idle|224|2063000|gpu:h100:8(S:0,1),nic:4|hopper,rack1|debug|up|5:00|1-2|none\n"
        "~node|a2|a2|mixed-|224|2051000|gpu:h100:8(S:0-1)|rack2,hopper|batch*|up|4:00:00|1-64|"
        "none\n"
        "~node|a3|a3|idle*|224|2063000|gpu:h100:8|hopper,rack2|batch*|up|4:00:00|1-64|none\n"
        "~node|a4|a4|drained|224|2063000|gpu:h100:7|hopper,rack2|batch*|up|4:00:00|1-64|fan | psu\n"
        "~node|a5|a5|idle~|224|2063000|gpu:h100:8|hopper,rack3|batch*|up|4:00:00|1-64|none\n"
        "~node|c1|c1|reserved|64|380000|(null)|(null)|cpu|up|infinite|1-infinite|none\n",
    .topology =
        "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=a[1-2]\nSwitchName=s2 Level=0 LinkSpeed=1 "
        "Nodes=a[3-4]\n"
        "SwitchName=island Level=0 LinkSpeed=1 Nodes=a5\n"
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=a[1-4] Switches=s[1-2]\n"};

std::string names_in(const nodes::Scope& scope) {
  HostList list;
  for (const auto& node : scope.fleet.nodes) list.names.push_back(node.name);
  return list.to_string();
}

TEST(Scope, GroupsNodesByHardwareAndNetwork) {
  const auto scope = make_scope(mixed_site, {}, {.ignored_features = {"rack*"}}, {});
  EXPECT_EQ(names_in(scope), "a[1-5]");
  ASSERT_EQ(scope.types.size(), 2);
  EXPECT_EQ(scope.types[0].name, "gpu:h100:8, 224 CPUs, about 2 TiB, hopper");
  EXPECT_EQ(scope.types[1].gpus, 7);
  const auto& all = scope.fleet.nodes;
  EXPECT_EQ(all[0].pool, all[2].pool);
  EXPECT_NE(all[0].leaf, all[2].leaf);
  EXPECT_NE(all[0].pool, all[4].pool);
  EXPECT_EQ(scope.pools[0].partition.most_nodes, 64);
  EXPECT_THAT(find_obstacles(scope, mixed_site),
              ElementsAre(Pair("a2", "busy with another job"), Pair("a3", "not responding"),
                          Pair("a4", "drained (fan | psu)"), Pair("a5", "powered down")));
}

TEST(Scope, NodesThatShareAHostLoosenNoOtherNodesLimits) {
  nodes::ClusterInfo site;
  for (const char* node : {"v1|big", "v2|big", "c1|c1", "c2|c2"})
    site.nodes += fmt::format("~node|{}|idle|8|1000|||cpu*|up|infinite|1-64|none\n", node);
  const auto mixed = make_scope(site, {}, {}, {});
  ASSERT_EQ(mixed.types.size(), 2);
  EXPECT_EQ(mixed.types[0].name, "8 CPUs, about 1 GiB, shared host");
  EXPECT_TRUE(mixed.fleet.expected_speeds[0].shares_host);
  EXPECT_FALSE(mixed.fleet.expected_speeds[1].shares_host);
  // Baselines are found by this name.
  EXPECT_EQ(make_scope(site, {}, {.job = {.nodelist = HostList::parse("v1,v2")}}, {}).types[0].name,
            "8 CPUs, about 1 GiB");
}

TEST(Scope, DefaultsSelectOnlyWhenNoNodeIsNamed) {
  const Cluster cluster{.defaults = {.partition = "batch",
                                     .constraint = "hopper&(rack2|rack3)",
                                     .exclude = HostList::parse("a3")}};
  EXPECT_EQ(names_in(make_scope(mixed_site, cluster, {}, {})), "a[2,4-5]");
  const auto named =
      make_scope(mixed_site, cluster, {.job = {.nodelist = HostList::parse("c1,a3")}}, {});
  EXPECT_EQ(names_in(named), "a3,c1");
  EXPECT_EQ(named.pools[1].partition.name, "cpu");
  EXPECT_EQ(named.pools[1].constraint, "");
  EXPECT_THROW(make_scope(mixed_site, {},
                          {.job = {.partition = "cpu", .nodelist = HostList::parse("c1,a3")}}, {}),
               InputError);
}

TEST(Scope, TakesAForgottenJobFromAccountingAndARunningOnesShare) {
  auto info = mixed_site;
  info.job = "me|77|CANCELLED by 1000|debug|a[1,3]\n";
  const auto ended = make_scope(info, {}, {.job_id = "77"}, {});
  EXPECT_EQ(names_in(ended), "a[1,3]");
  EXPECT_EQ(ended.allocation, "");
  EXPECT_EQ(nodes::RoundBuilder(ended, {}, {}).walltime_in(0), std::chrono::minutes(5));

  info.job =
      "JobId=78 JobName=x\n   JobState=RUNNING Reason=None\n   ReqNodeList=(null) ExcNodeList=a2\n"
      "   NodeList=a1\n     Nodes=a1 CPU_IDs=0-3,8 Mem=0 GRES=gpu:h100:2(IDX:0,3)\n";
  const auto own = make_scope(info, {}, {}, {"78", "a1"});
  EXPECT_EQ(own.allocation, "78");
  EXPECT_EQ(own.types[0].cpus, 5);
  EXPECT_EQ(nodes::RoundBuilder(own, {}, {}).test_settings_of(0).ranks, 2);
  EXPECT_EQ(make_scope(info, {}, {}, {"78", "elsewhere1"}).allocation, "");
}

std::string script_for(const nodes::Scope& scope, const Cluster& cluster, const nodes::Batch& batch,
                       int schema = nodes::record_schema) {
  return render(nodes::RoundBuilder(scope, cluster, {}, schema).plan_for({batch}, "")).at(0).text;
}

TEST(RoundBuilder, RowsWithOneWorkloadAgreeOnItsFlags) {
  for (const auto& [on_gpus, ranks] : {std::pair{false, 1}, {true, 1}, {true, 8}}) {
    std::map<std::string, nodes::Flags> first;
    for (const auto& row : nodes::node_tests) {
      const auto step = row.step(on_gpus, ranks);
      if (!step) continue;
      EXPECT_EQ(first.emplace(row.workload, step->flags).first->second, step->flags)
          << row.metric << " would run with the flags of an earlier row";
    }
  }
}

TEST(RoundBuilder, TheWalltimeReadsABareTimeoutAsTheWorkloadDoes) {
  const auto scope = make_scope(mixed_site, {}, {}, {});
  const auto walltime = [&](const char* timeout) {
    return nodes::RoundBuilder(scope, {}, {.job = {.options = {{"timeout", timeout}}}})
        .walltime_in(0);
  };
  EXPECT_EQ(walltime("600"), walltime("10m"));
  EXPECT_GT(walltime("600"), walltime("60s"));
}

TEST(RoundBuilder, AGpuJobTakesWholeNodesAndPinsTheRingOnlyForPairs) {
  Cluster cluster{.workload_dir = "/opt/hpc",
                  .defaults = {.walltime = Walltime::parse("4h"),
                               .account = "ml",
                               .container = Container{"/images/a.sqsh"},
                               .variables = {{"NCCL_ALGO", "NVLS"}}}};
  const auto scope = make_scope(mixed_site, cluster, {.ignored_features = {"rack*"}}, {});
  const auto script = script_for(scope, cluster, {{0}, {0, 2}});
  for (const char* part :
       {"--gpus-per-node=8", "--ntasks-per-node=8", "--exclusive", "--no-kill", "--account=ml",
        "--time=00:24:00", "export NCCL_ALGO=NVLS", "check_ring=(env NCCL_ALGO=RING)",
        "--backend=nccl", "--min-time=3s", "/opt/hpc:/opt/hpc:ro", "a1+a3"})
    EXPECT_THAT(script, HasSubstr(part));
  EXPECT_THAT(script, testing::Not(HasSubstr("--cpus-per-task")));
  EXPECT_THAT(script_for(scope, cluster, {{0, 2}, {2, 0, true}}), HasSubstr("--time=00:32:00"));
  // A check that began under 0.1.0 goes on as it began.
  EXPECT_THAT(script_for(scope, cluster, {{0}}, 1), testing::Not(HasSubstr("NCCL_ALGO=NVLS")));
  cluster.defaults.exclusive = false;
  EXPECT_THAT(script_for(scope, cluster, {{0}}), HasSubstr("--cpus-per-task=4"));
}

TEST(RoundBuilder, ABaselineOfTheFirstReleaseCountsForWhatIsStillMeasuredAlike) {
  const auto scope =
      make_scope(mixed_site, {}, {.job = {.nodelist = HostList::parse("a1,c1")}}, {});
  const nodes::RoundBuilder builder(scope, {}, {});
  const std::string on_gpus =
      "nccl, 8 ranks on each node; allreduce --placement=out-of-place --sizes=1GiB; embedding "
      "--batch=65536 --rows=2000000 --sharding=table --tables=8";
  EXPECT_TRUE(builder.test_settings_of(0).measures_alike(on_gpus, nodes::pair_metric));
  EXPECT_TRUE(builder.test_settings_of(0).measures_alike(on_gpus, nodes::alone_metric));
  EXPECT_FALSE(
      builder.test_settings_of(0).measures_alike(on_gpus, nodes::metric_named("node_busbw")));
  EXPECT_EQ(nodes::RoundBuilder(scope, {}, {}, 1).test_settings_of(0).describe(), on_gpus);
  // A baseline from before a row was added still counts, but not one with other flags.
  const auto shorter = on_gpus.substr(0, on_gpus.rfind(';'));
  EXPECT_TRUE(builder.test_settings_of(0).measures_alike(shorter, nodes::pair_metric));
  EXPECT_FALSE(builder.test_settings_of(0).measures_alike(on_gpus + "0", nodes::pair_metric));
  EXPECT_EQ(builder.test_settings_of(1).describe(),
            "mpi, 1 rank on each node; allreduce --placement=out-of-place --sizes=1MiB; embedding "
            "--batch=2048 --rows=200000 --sharding=table --tables=1");
}

nodes::ClusterInfo site_with_blocks(const std::string& version) {
  nodes::ClusterInfo info{.topology =
                              "BlockName=b1 BlockIndex=0 Nodes=g[1-3] BlockSize=18\n"
                              "BlockName=b2 BlockIndex=1 Nodes=g[4-6] BlockSize=18\n",
                          .version = version};
  for (int i = 1; i <= 6; ++i)
    info.nodes += fmt::format("~node|g{0}|g{0}|idle|8|1000|||gpu*|up|infinite|1-64|none\n", i);
  return info;
}

TEST(Scope, AJobLeavesItsBlockOnlyWhereSlurmAllowsSegments) {
  for (const auto& [version, may_cross] : {std::pair{"slurm 25.05.8", false},
                                           {"", false},
                                           {"slurm-wlm 25.11.0", true},
                                           {"slurm 26.05.3", true}}) {
    const auto scope = make_scope(site_with_blocks(version), {}, {}, {});
    nodes::Rounds rounds(scope, 8, 256);
    int crossings = 0;
    for (auto batches = rounds.next(); !batches.empty(); batches = rounds.next()) {
      nodes::RoundResults results;
      for (const auto& batch : batches) {
        const auto members = nodes::nodes_in(batch);
        const bool crosses = members.front() < 3 && members.back() >= 3;
        crossings += crosses ? 1 : 0;
        EXPECT_EQ(text::contains(script_for(scope, {}, batch), "--segment=1"), crosses);
        for (const auto& target : batch) {
          results.tests.push_back({target, rounds.count() + 1});
          results.tests.back().medians[main_metric(scope.fleet, target)] = 1;
        }
      }
      rounds.add(batches, results);
    }
    EXPECT_EQ(crossings > 0, may_cross) << version;
    NodeReport report{.types = {{}}};
    rounds.report_on(report);
    EXPECT_EQ(report.exit_code(), 0) << version;
  }
}

TEST(Scope, OverlapNeedsAReleaseThatSharesGpus) {
  auto info = site_with_blocks("slurm 21.08.8-2");
  info.job = "JobId=78 JobState=RUNNING NodeList=g[1-6]\n";
  const NodeCheckOptions beside{.job_id = "78", .overlap = true};
  EXPECT_THAT([&] { make_scope(info, {}, beside, {}); },
              testing::ThrowsMessage<InputError>(HasSubstr("needs Slurm 22.05")));
  EXPECT_EQ(make_scope(info, {}, {}, {"78", "g[1-6]"}).allocation, "78");
  info.version = "slurm 22.05.0";
  // Steps may join any of the job's blocks.
  EXPECT_EQ(make_scope(info, {}, beside, {}).pools.size(), 1);
}

class PairResults : public testing::Test {
 protected:
  [[nodiscard]] nodes::TestResult read(const nodes::TestTarget& target = {0, 1}) {
    const nodes::Fleet fleet{.nodes = {{"a1"}, {"a2"}}};
    result["workload"] = workload_of(target);
    step.result = result.contains("verdict") ? result.dump() : "";
    files.steps[label_of(fleet, target) + "." + workload_of(target)] = step;
    return read_test(fleet, {"mpi", 1, {2, 1, 1, 1}}, target, files).test;
  }

  verdict::StepFiles step{0};
  nodes::JobFiles files;
  nlohmann::json result = nlohmann::json::parse(R"({
    "backend": "mpi", "verdict": "passed", "reason": "why", "checked": true, "suspects": [],
    "schema": 1, "ranks": 2, "hosts": ["a1", "a2"], "metrics": {"busbw": 10},
    "paths": [{"node": "a1", "gpudirect": true, "nvls": false}, {"node": "a2", "gpudirect": false}],
    "sizes": [{"bytes": 8, "busbw": 10, "time_us": 200, "median_us": 100, "p99_us": 1000,
               "rank_time_us": [0, 400]}]})");
};

TEST_F(PairResults, AStallShowsInTheMeanAndTheTail) {
  const auto test = read();
  EXPECT_DOUBLE_EQ(test.medians[nodes::pair_metric], 20);
  EXPECT_DOUBLE_EQ(test.means[nodes::pair_metric], 10);
  EXPECT_DOUBLE_EQ(test.tails[nodes::pair_metric], 2);
  EXPECT_THAT(test.properties, ElementsAre(Pair("a1", ElementsAre(Pair("GPUDirect RDMA", "on"))),
                                           Pair("a2", ElementsAre(Pair("GPUDirect RDMA", "off")))));
  EXPECT_DOUBLE_EQ(read({1, 0, true}).means[nodes::pair_metric], 5);
}

TEST_F(PairResults, APassIsOfThisSchemaAndOfThesePairsRanksAlone) {
  result["hosts"].push_back("a3");
  result["ranks"] = 3;
  EXPECT_THAT(read().reason, HasSubstr("the result is from 3 ranks, not 2"));
  result["schema"] = 2;
  EXPECT_EQ(read().verdict, Verdict::error);
  EXPECT_THAT(read().reason, HasSubstr("run hpclaunch deploy"));
}

TEST_F(PairResults, AFailureIsPutDownToTheNodeThatItsProbeShows) {
  step.status = 1;
  result.erase("verdict");
  files.probes = {{"a1", "hpclaunch-workload 9.9\nbackends: mpi\n"}, {"a2", "no program /x/w\n"}};
  EXPECT_EQ(read().culprit, 1);
  EXPECT_THAT(read().reason, HasSubstr("/x/w is missing on a2"));
  EXPECT_EQ(read().properties.at("a1").at("workload version"), "9.9");
  files.silent["a1"] = "Communication connection failure\n";
  EXPECT_EQ(read().culprit, nodes::none);
  step.log_tail = "srun: error: Unable to confirm allocation for job 7: Socket timed out\n";
  EXPECT_EQ(read().verdict, Verdict::error);
}

TEST_F(PairResults, TheReasonHasTheCodeOfTheTaskThatFailedAndNotOfOneThatSrunStopped) {
  step.status = 143;
  step.log_tail =
      "srun: error: a2: task 1: Exited with exit code 7\nsrun: launch/slurm: _step_signal: "
      "Terminating StepId=3.0\nsrun: error: a1: task 0: Terminated\n";
  result.erase("verdict");
  EXPECT_THAT(read().reason, HasSubstr("exited with code 7 "));
}

TEST_F(PairResults, AFallBackToSocketsCountsOnlyAgainstANodeThatStandsOut) {
  step.status = 1;
  result["verdict"] = "failed";
  result["cause"] = "sockets";
  EXPECT_EQ(read().verdict, Verdict::error);
  result["suspects"].push_back({{"node", "a2"}});
  EXPECT_EQ(read().verdict, Verdict::failed);
  EXPECT_EQ(read().culprit, 1);
}

class GpuResults : public testing::Test {
 protected:
  GpuResults() {
    for (int rank = 0; rank < 4; ++rank) {
      result["hosts"].push_back("a1");
      result["gpus"].push_back(
          {{"node", "a1"}, {"index", rank}, {"bus_id", "bus" + std::to_string(rank)}});
    }
  }

  [[nodiscard]] nodes::TestResult read(std::optional<int> status = 0) const {
    const nodes::Fleet fleet{.nodes = {{"a1"}}};
    return read_test(fleet, {"nccl", 4, {0, 4, 4, 4}}, {0},
                     {.steps = {{"a1.embedding", {status, result.dump()}}}})
        .test;
  }

  nlohmann::json result = nlohmann::json::parse(R"({
    "workload": "embedding", "backend": "nccl", "verdict": "passed", "reason": "why", "checked": true,
    "schema": 1, "ranks": 4, "suspects": [], "metrics": {"lookup_bw": 800},
    "phases": {"lookup": {"mean_ms": 1.25, "median_ms": 1.25, "p99_ms": 2.5, "rank_ms": [1, 1, 2, 1]}}})");
};

TEST_F(GpuResults, TheSlowestGpuSetsTheSpeedAndIsNamed) {
  EXPECT_DOUBLE_EQ(read().medians[nodes::alone_metric], 500);
  EXPECT_THAT(read().suspect_gpus, ElementsAre(Pair("a1", "GPU 2 (bus2)")));
}

TEST_F(GpuResults, APassNeedsEveryGpuAndACleanExit) {
  EXPECT_EQ(read(1).verdict, Verdict::failed);
  EXPECT_EQ(read(124).verdict, Verdict::hung);
  result["gpus"][3]["bus_id"] = "bus0";
  EXPECT_EQ(read().reason, "a1 showed 3 GPUs, and not 4");
  result.erase("hosts");
  EXPECT_EQ(read().reason, "the result does not name each rank's node");
  result.erase("ranks");
  EXPECT_EQ(read().verdict, Verdict::error);
}

TEST_F(GpuResults, ANodeThatUsesMigIsTriedOnceAndIsNeitherGoodNorBad) {
  result.update(
      {{"verdict", "failed"}, {"cause", "setup"}, {"reason", "rank 1 has a MIG instance"}});
  auto refused = read(1);
  refused.round = 1;
  const nodes::Scope scope{
      .fleet = {.nodes = {{"a1"}}, .expected_speeds = {{}}}, .types = {{}}, .pools = {{}}};
  nodes::Rounds rounds(scope, 40, 2);
  rounds.add(rounds.next(), {.tests = {refused}});
  EXPECT_THAT(rounds.next(), testing::IsEmpty());
  NodeReport report{.types = {{}}};
  rounds.report_on(report);
  EXPECT_EQ(report.nodes[0].verdict, NodeVerdict::untested);
  EXPECT_THAT(report.nodes[0].reason, HasSubstr("MIG"));
  EXPECT_NE(report.exit_code(), 0);
}

TEST_F(GpuResults, OfAJobThatWasStoppedOnlyWrongValuesCount) {
  result["suspects"].push_back({{"node", "a1"}, {"gpu", result["gpus"][1]}});
  result["verdict"] = "hung";
  EXPECT_EQ(read(1).verdict, Verdict::hung);
  EXPECT_EQ(read(std::nullopt).verdict, Verdict::error);
  result["verdict"] = "wrong";
  EXPECT_EQ(read(std::nullopt).verdict, Verdict::wrong);
  EXPECT_THAT(read(1).suspect_gpus, ElementsAre(Pair("a1", "GPU 1 (bus1)")));
}

}  // namespace
}  // namespace hpclaunch::test
