// The search among uneven speeds, stalls, unknown switches and known culprits, on simulated
// clusters.
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "fleet/check_report.hpp"
#include "nodes/simulation.hpp"

namespace hpclaunch::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

bool holds(const nodes::TestResult& test, int node) {
  return test.first == node || test.second == node;
}

void scale(nodes::TestResult& test, double factor) {
  for (auto* values : {&test.medians, &test.means, &test.tails}) {
    for (double& value : *values) value *= factor;
  }
}

TEST(Noise, ASecondFasterModeFlagsNobody) {
  for (int seed = 0; seed < 12; ++seed) {
    Simulation cluster(8, seed, seed % 2 == 0 ? 4 : 0);
    cluster.noise = 0.01;
    cluster.fast_mode = 0.25;
    const auto report = cluster.search();
    EXPECT_EQ(report.exit_code(), 0) << "seed " << seed << ": " << findings_in(report);
  }
}

TEST(Noise, ACrossingAsFastAsLocalPairsIsNoFault) {
  auto cluster = quiet_cluster(32, 4);
  cluster.tamper = [](nodes::TestResult& test) {
    if (test.medians[nodes::cross_metric] > 0 && test.first >= 4) scale(test, 1.4);
  };
  EXPECT_EQ(cluster.search().exit_code(), 0);
}

TEST(Noise, SomeRoundsInWhichAllAreSlowerAreNoBadSwitch) {
  auto cluster = quiet_cluster(8, 4);
  cluster.tamper = [](nodes::TestResult& test) {
    scale(test, test.round >= 2 && test.round <= 4 ? 0.7 : 1);
  };
  EXPECT_EQ(cluster.search().exit_code(), 0);
}

TEST(Noise, AFabricThatGetsSlowerRoundByRoundClearsNoSlowLink) {
  for (int seed = 0; seed < 8; ++seed) {
    Simulation cluster(8, seed, 4);
    cluster.noise = 0.007;
    cluster.tamper = [&](nodes::TestResult& test) {
      if (test.is_pair())
        scale(test, (1 - 0.012 * std::min(test.round, 8)) * (holds(test, seed) ? 0.935 : 1));
    };
    // So small a loss passes in some rounds, which reads as a fault that comes and goes.
    EXPECT_THAT(findings_in(cluster.search()),
                testing::MatchesRegex("(slow|intermittent) n" + std::to_string(seed)));
  }
}

TEST(Noise, AVerdictDoesNotDependOnThePlace) {
  const std::vector<std::pair<Fault, std::string>> faults{{{.speed = 0.9}, "slow"},
                                                          {{.stall = 0.3}, "intermittent"},
                                                          {{.verdict = Verdict::hung}, "hung"}};
  for (const auto& [fault, verdict] : faults) {
    for (const auto& [size, per_leaf] : {std::pair{8, 4}, {7, 0}}) {
      for (int node = 0; node < size; ++node) {
        auto cluster = quiet_cluster(size, per_leaf);
        cluster.noise = 0.01;
        cluster.node_faults[node] = fault;
        const auto report = cluster.search();
        EXPECT_EQ(findings_in(report), verdict + " n" + std::to_string(node)) << size;
        EXPECT_THAT(report.fabric, IsEmpty());
      }
    }
  }
}

TEST(Noise, OneSlowPairOfTwoIsNotTakenForNoise) {
  for (const auto& [size, per_leaf] : {std::pair{4, 4}, {6, 3}}) {
    for (int node = 0; node < size; ++node) {
      auto cluster = quiet_cluster(size, per_leaf);
      cluster.min_passes = 1;
      cluster.noise = 0.01;
      cluster.node_faults[node] = {.speed = 0.2};
      EXPECT_EQ(findings_in(cluster.search()), "slow n" + std::to_string(node)) << size;
    }
  }
}

TEST(Noise, StallsAreAFindingThoughTheMedianIsGood) {
  auto cluster = quiet_cluster(8, 4);
  cluster.node_faults[5] = {.stall = 0.5};
  cluster.node_faults[2] = {.place = Fault::Place::alone, .stall = 0.8};
  auto report = cluster.search();
  report.rounds.resize(cluster.rounds);
  EXPECT_EQ(findings_in(report), "intermittent n[2,5]");
  EXPECT_THAT(report.nodes[5].reason,
              AllOf(StartsWith("stalls bring the mean"), HasSubstr("to 50 GB/s, 50% below the 100"),
                    HasSubstr("comes and goes")));
  EXPECT_EQ(report.bad_nodes().to_string(), "n[2,5]");
  EXPECT_EQ(as_run_report(report).exit_code(), 1);
  EXPECT_EQ(to_json(fleet::stored_report_from(hpclaunch::Json::parse(to_json(report))).report),
            to_json(report));

  auto tailing = quiet_cluster(8);
  tailing.tamper = [](nodes::TestResult& test) {
    test.tails[nodes::pair_metric] /= holds(test, 3) ? 11 : 1;
  };
  EXPECT_THAT(tailing.search().nodes[3].reason, HasSubstr("take 11.0 times as long"));
}

TEST(Noise, AFaultInEveryOtherRoundIsNamedAndOnlyDoubtTakesMoreRounds) {
  for (const auto verdict : {Verdict::passed, Verdict::failed}) {
    auto cluster = quiet_cluster(64, 16);
    cluster.tamper = [&](nodes::TestResult& test) {
      if (!test.is_pair() || !holds(test, 20) || test.round % 2 == 1) return;
      test.verdict = verdict;
      scale(test, verdict == Verdict::passed ? 0.8 : 0);
    };
    const auto report = cluster.search();
    EXPECT_EQ(findings_in(report), "intermittent n20");
    EXPECT_THAT(report.nodes[20].reason, HasSubstr("a fault that comes and goes, in"));
    EXPECT_LE(std::ranges::count(cluster.tests, 7, &nodes::TestResult::round), 8);
  }
}

TEST(Noise, AnUplinkThatComesAndGoesIsNamedAndItsNodesAreNot) {
  auto cluster = quiet_cluster(32, 8);
  cluster.switch_faults[2] = {.frequency = 0.6, .stall = 0.5};
  const auto report = cluster.search();
  EXPECT_EQ(findings_in(report), "");
  ASSERT_THAT(report.fabric, SizeIs(1));
  EXPECT_THAT(report.fabric[0].switches, ElementsAre("leaf2"));
}

TEST(Noise, WithoutATopologyTheGroupThatIsCutOffIsInferred) {
  for (const auto& [size, per_leaf, leaf, group] : {std::tuple{8, 4, 1, "n[4-7]"},
                                                    {6, 3, 1, "n[3-5]"},
                                                    {12, 4, 0, "n[0-3]"},
                                                    {90, 18, 2, "n[36-53]"}}) {
    for (const auto& fault : {Fault{.speed = 0.9}, Fault{.verdict = Verdict::hung}}) {
      auto cluster = quiet_cluster(size, per_leaf);
      cluster.switch_faults[leaf] = fault;
      cluster.hide_topology();
      const auto report = cluster.search();
      EXPECT_EQ(findings_in(report), "") << size;
      ASSERT_THAT(report.fabric, SizeIs(1)) << size;
      EXPECT_EQ(HostList{report.fabric[0].nodes}.to_string(), group);
      EXPECT_THAT(report.fabric[0].switches, IsEmpty());
      EXPECT_THAT(report.fabric[0].reason, HasSubstr(group));
    }
  }
}

TEST(Noise, AnInferredGroupIsNamedOnlyIfLaterTestsShowTheCutAgain) {
  auto cluster = quiet_cluster(64, 8);
  cluster.switch_faults[2] = {.speed = 0.5};
  cluster.hide_topology();
  // The bad luck lasts until the group has been inferred, however many tests that takes.
  const auto is_inferred = [&] {
    const auto fleet = weigh(cluster.fleet, cluster.tests).fleet;
    return fleet.nodes[16].leaf != nodes::none && fleet.nodes[16].leaf == fleet.nodes[23].leaf;
  };
  while (!is_inferred()) ASSERT_TRUE(cluster.play_round(false));
  cluster.play_round(false);
  EXPECT_THAT(cluster.search(cluster.rounds).fabric, IsEmpty());
  auto lasting = cluster;
  EXPECT_THAT(lasting.search().fabric, SizeIs(1));
  cluster.switch_faults[2] = {};
  EXPECT_EQ(cluster.search().exit_code(), 0);
}

TEST(Noise, AFewUnluckyTestsDoNotSplitAnInferredGroup) {
  auto cluster = quiet_cluster(16, 4);
  cluster.switch_faults[2] = {.speed = 0.5};
  cluster.hide_topology();
  int unlucky = 3;
  cluster.tamper = [&](nodes::TestResult& test) {
    if (test.first / 2 == 4 && test.second / 2 == 5 && unlucky-- > 0) scale(test, 0.5);
  };
  const auto report = cluster.search();
  ASSERT_THAT(report.fabric, SizeIs(1));
  EXPECT_EQ(HostList{report.fabric[0].nodes}.to_string(), "n[8-11]");
}

TEST(Noise, OnOneHostOnlyANodeAloneIsComparedWithItsPeers) {
  const auto search = [](Fault fault) {
    auto cluster = quiet_cluster(8);
    cluster.fleet.expected_speeds[0].shares_host = true;
    cluster.node_faults[2] = fault;
    return findings_in(cluster.search());
  };
  EXPECT_EQ(search({.speed = 0.1, .place = Fault::Place::alone}), "slow n2");
  EXPECT_EQ(search({.speed = 0.1}), "");
  EXPECT_EQ(search({.speed = 0.01}), "slow n2");
}

TEST(Noise, NamesTheDirectionOfASlowLink) {
  for (const auto& [good_way, start] :
       {std::pair{Fault::Way::in, "slow to send (80 GB/s out, 100 GB/s in)"},
        {Fault::Way::out, "slow to receive (100 GB/s out, 80 GB/s in)"},
        {Fault::Way::neither, "pair_busbw 80 GB/s"}}) {
    auto cluster = quiet_cluster(8);
    cluster.node_faults[6] = {.speed = 0.8, .good_way = good_way};
    const auto report = cluster.search();
    EXPECT_EQ(findings_in(report), "slow n6");
    EXPECT_THAT(report.nodes[6].reason, StartsWith(start));
  }
}

TEST(Noise, AKnownCulpritIsNamedWithItsWholeCauseUnlessItRecovers) {
  const auto cause = "run_dir " + std::string(300, 'x') + " is missing";
  for (const auto& [last_round, is_gone, expected] :
       {std::tuple{1, true, "failed n3"}, {99, false, "failed n3"}, {1, false, ""}}) {
    auto cluster = quiet_cluster(8);
    cluster.tamper = [&, last = last_round](nodes::TestResult& test) {
      if (!test.is_pair() || !holds(test, 3) || test.round > last) return;
      test = {test, test.round, Verdict::failed, {}, cause};
      test.culprit = 3;
    };
    cluster.play_round(false);
    cluster.available[3] = !is_gone;
    const auto report = cluster.search();
    EXPECT_EQ(findings_in(report), expected);
    EXPECT_THAT(report.nodes[2].reason, Not(HasSubstr("went badly")));
    for (const auto& command : report.drain_commands())
      EXPECT_THAT(command, HasSubstr("hpclaunch: failed: " + cause));
  }
}

TEST(Noise, NamesANodeThatDiffersFromItsPeers) {
  const auto search = [](int odd_ones) {
    auto cluster = quiet_cluster(8);
    cluster.tamper = [&](nodes::TestResult& test) {
      test.properties["n" + std::to_string(test.first)]["workload version"] =
          test.first < odd_ones ? "0.0.7" : "0.1.0";
    };
    return cluster.search();
  };
  EXPECT_EQ(findings_in(search(1)), "inconclusive n0");
  EXPECT_THAT(search(1).nodes[0].reason,
              StartsWith("its workload version is 0.0.7, where 7 nodes of its type have 0.1.0"));
  EXPECT_THAT(search(4).notes, Contains(HasSubstr("0.0.7 on n[0-3], 0.1.0 on n[4-7]")));
}

TEST(Noise, TheNoteOnNoiseNamesItsMetric) {
  auto cluster = quiet_cluster(16);
  cluster.tamper = [&](nodes::TestResult& test) {
    test.medians[nodes::metric_named("node_busbw")] *= 1 + 4 * cluster.uniform();
  };
  const auto report = cluster.search();
  EXPECT_EQ(report.exit_code(), 0);
  EXPECT_THAT(report.notes,
              ElementsAre(AllOf(HasSubstr("% of its node_busbw"), Not(HasSubstr("pair_busbw")))));
}

TEST(Noise, TestsWithoutMeansAndTailsAreJudgedByTheirMedians) {
  auto cluster = quiet_cluster(8);
  cluster.node_faults[1] = {.speed = 0.5};
  cluster.tamper = [](nodes::TestResult& test) {
    if (test.round <= 2) test.means = test.tails = {};
  };
  EXPECT_EQ(findings_in(cluster.search()), "slow n1");
}

}  // namespace
}  // namespace hpclaunch::test
