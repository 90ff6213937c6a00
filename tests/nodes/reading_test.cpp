// Slurm's answers and the workload's results, in forms that the sandbox cannot produce.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "nodes/results.hpp"

namespace hpclaunch::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

const nodes::Survey mixed_site{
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
  auto survey = mixed_site;
  survey.job = "me|77|CANCELLED by 1000|debug|a[1,3]\n";
  const auto ended = make_scope(survey, {}, {.job_id = "77"}, {});
  EXPECT_EQ(names_in(ended), "a[1,3]");
  EXPECT_EQ(ended.allocation, "");
  EXPECT_EQ(nodes::Protocol(ended, {}, {}).walltime_in(0), std::chrono::minutes(5));

  survey.job =
      "JobId=78 JobName=x\n   JobState=RUNNING Reason=None\n   ReqNodeList=(null) ExcNodeList=a2\n"
      "   NodeList=a1\n     Nodes=a1 CPU_IDs=0-3,8 Mem=0 GRES=gpu:h100:2(IDX:0,3)\n";
  const auto own = make_scope(survey, {}, {}, {"78", "a1"});
  EXPECT_EQ(own.allocation, "78");
  EXPECT_EQ(own.types[0].cpus, 5);
  EXPECT_EQ(nodes::Protocol(own, {}, {}).method_of(0).ranks, 2);
  EXPECT_EQ(make_scope(survey, {}, {}, {"78", "elsewhere1"}).allocation, "");
}

TEST(Protocol, AGpuJobTakesWholeNodesAndPinsTheRing) {
  const Cluster cluster{.workload_dir = "/opt/hpc",
                        .defaults = {.walltime = Walltime::parse("4h"),
                                     .account = "ml",
                                     .container = Container{"/images/a.sqsh"},
                                     .variables = {{"NCCL_ALGO", "TREE"}}}};
  const auto scope = make_scope(mixed_site, cluster, {.ignored_features = {"rack*"}}, {});
  const auto script =
      render(nodes::Protocol(scope, cluster, {}).plan_for({{{0}, {0, 2}}}, "")).at(0).text;
  for (const char* part :
       {"--gpus-per-node=8", "--ntasks-per-node=8", "--exclusive", "--no-kill", "--account=ml",
        "--time=00:24:00", "export NCCL_ALGO=RING", "--backend=nccl", "--container-env=NCCL_ALGO",
        "/opt/hpc:/opt/hpc:ro", "a1+a3"})
    EXPECT_THAT(script, HasSubstr(part));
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

  [[nodiscard]] nodes::Test read(std::optional<int> status = 0) const {
    const nodes::Fleet fleet{.nodes = {{"a1"}}};
    return read_test(fleet, {"nccl", 4, 1}, {0}, {.steps = {{"a1.embedding", {status, result.dump()}}}}).test;
  }

  nlohmann::json result = nlohmann::json::parse(R"({
    "workload": "embedding", "backend": "nccl", "verdict": "passed", "reason": "why", "checked": true,
    "suspects": [], "metrics": {"lookup_bw": 800},
    "phases": {"lookup": {"mean_ms": 1.25, "median_ms": 1.25, "p99_ms": 2.5, "rank_ms": [1, 1, 2, 1]}}})");
};

TEST_F(GpuResults, TheSlowestGpuSetsTheFigureAndIsNamed) {
  EXPECT_DOUBLE_EQ(read().figures[nodes::lookup_bw], 500);
  EXPECT_THAT(read().suspect_gpus, ElementsAre(Pair("a1", "GPU 2 (bus2)")));
}

TEST_F(GpuResults, APassNeedsEveryGpuAndACleanExit) {
  EXPECT_EQ(read(1).verdict, Verdict::failed);
  EXPECT_EQ(read(124).verdict, Verdict::hung);
  result["gpus"][3]["bus_id"] = "bus0";
  EXPECT_EQ(read().reason, "a1 showed 3 GPUs, and not 4");
  result.erase("hosts");
  EXPECT_EQ(read().verdict, Verdict::error);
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
