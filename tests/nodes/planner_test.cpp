// The search, on simulated clusters. tools/bench/nodes_simulation.cpp measures its rates.
#include <gmock/gmock.h>

#include <set>

#include "nodes/rounds.hpp"
#include "nodes/simulation.hpp"

namespace hpclaunch::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using Place = Fault::Place;

TEST(Planner, ACleanClusterTakesARoundForEachPassAndMoreForAnOddNodeOrFarPairs) {
  for (const auto& [size, per_leaf, passes, rounds] : {std::tuple{8, 0, 5, 5},
                                                       {9, 0, 5, 7},
                                                       {64, 8, 5, 5},
                                                       {8, 8, 1, 1},
                                                       {8, 0, 1, 2},
                                                       {3, 0, 1, 3},
                                                       {64, 8, 1, 2}}) {
    auto cluster = quiet_cluster(size, per_leaf);
    cluster.min_passes = passes;
    const auto report = cluster.search();
    EXPECT_EQ(report.exit_code(), 0) << size << ": " << findings_in(report);
    EXPECT_EQ(cluster.rounds, rounds) << size;
    EXPECT_THAT(report.notes, IsEmpty());
  }
}

TEST(Planner, EachFaultFollowsItsNodeWhereverItShows) {
  const std::vector<std::pair<Fault, std::string>> faults{{{.speed = 0.85}, "slow"},
                                                          {{.verdict = Verdict::wrong}, "wrong"},
                                                          {{.verdict = Verdict::hung}, "hung"},
                                                          {{.verdict = Verdict::failed}, "failed"}};
  for (auto [fault, verdict] : faults) {
    for (const auto place : {Place::link, Place::alone, Place::everywhere}) {
      for (const auto& [size, per_leaf] : {std::pair{4, 0}, {7, 0}, {8, 2}, {12, 4}}) {
        auto cluster = quiet_cluster(size, per_leaf);
        fault.place = place;
        cluster.node_faults[1] = fault;
        EXPECT_EQ(findings_in(cluster.search()), verdict + " n1")
            << size << " nodes, place " << static_cast<int>(place);
      }
    }
  }
}

TEST(Planner, SeparatesSeveralFaultsEvenInOnePair) {
  auto cluster = quiet_cluster(10);
  cluster.node_faults[0] = {.speed = 0.5};
  cluster.node_faults[1] = {.verdict = Verdict::wrong};
  cluster.node_faults[4] = {.verdict = Verdict::hung};
  const auto report = cluster.search();
  EXPECT_EQ(findings_in(report), "slow n0, wrong n1, hung n4");
  EXPECT_THAT(report.nodes[0].reason, HasSubstr("pair_busbw 50 GB/s, 50% below the 100 GB/s"));
  EXPECT_EQ(report.nodes[5].metrics.at("pair_busbw"), 100);
  EXPECT_THAT(report.drain_commands(), SizeIs(3));
}

TEST(Planner, NeverGuesses) {
  const auto search = [](int size, int sick, Fault fault) {
    auto cluster = quiet_cluster(size);
    std::fill_n(cluster.node_faults.begin(), sick, fault);
    const auto report = cluster.search();
    EXPECT_EQ(report.exit_code(), 3);
    if (sick == size) {
      EXPECT_THAT(report.notes, Contains(HasSubstr("look first at what they share")));
    }
    return findings_in(report);
  };
  EXPECT_EQ(search(1, 0, {}), "inconclusive n0");
  EXPECT_EQ(search(2, 0, {}), "inconclusive n[0-1]");
  EXPECT_EQ(search(2, 1, {.speed = 0.5, .place = Place::everywhere}), "inconclusive n[0-1]");
  EXPECT_EQ(search(2, 1, {.verdict = Verdict::wrong}), "inconclusive n[0-1]");
  EXPECT_EQ(search(6, 6, {.verdict = Verdict::hung}), "inconclusive n[0-5]");
  EXPECT_EQ(search(6, 6, {.verdict = Verdict::wrong, .place = Place::everywhere}),
            "inconclusive n[0-5]");
  EXPECT_EQ(search(12, 7, {.speed = 0.5, .place = Place::alone}), "inconclusive n[0-6]");
}

TEST(Planner, OneWrongValueIsNeverForgottenButOneStallIs) {
  for (const auto& [verdict, expected] :
       {std::pair{Verdict::wrong, "inconclusive n2"}, {Verdict::hung, ""}}) {
    auto cluster = quiet_cluster(8);
    cluster.node_faults[2] = {.verdict = verdict, .place = Place::alone};
    cluster.play_round(false);
    cluster.node_faults[2] = {};
    EXPECT_EQ(findings_in(cluster.search()), expected);
  }
}

TEST(Planner, ComparesNodesWithTheirOwnType) {
  auto cluster = quiet_cluster(16);
  cluster.fleet.expected_speeds.resize(2);
  for (int node = 12; node < 16; ++node)
    cluster.fleet.nodes[node].type = cluster.fleet.nodes[node].pool = 1;
  cluster.speed_of = [](int node) { return node < 12 ? 400 : 100; };
  cluster.node_faults[3] = {.speed = 0.8};
  const auto report = cluster.search();
  EXPECT_EQ(findings_in(report), "slow n3");
  EXPECT_NEAR(report.types[1].metrics.at("pair_busbw"), 100, 1e-6);
}

TEST(Planner, AStandardShowsThatAllGotSlowerAndJudgesAFew) {
  for (const auto expected : {&nodes::ExpectedSpeed::baseline, &nodes::ExpectedSpeed::floor}) {
    auto all = quiet_cluster(8);
    (all.fleet.expected_speeds[0].*expected)[nodes::pair_metric] = 120;
    all.node_faults[7] = {.speed = 0.5};
    const auto report = all.search();
    EXPECT_EQ(findings_in(report), "slow n7, inconclusive n[0-6]");
    EXPECT_THAT(report.notes, Contains(HasSubstr("are slow: pair_busbw is 100 GB/s, against a")));

    auto two = quiet_cluster(2);
    (two.fleet.expected_speeds[0].*expected).fill(99);
    EXPECT_EQ(two.search().exit_code(), 0);
  }
  auto cluster = quiet_cluster(8);
  cluster.fleet.expected_speeds[0].floor[nodes::pair_metric] = 97;
  cluster.node_faults[2] = {.speed = 0.965};
  EXPECT_THAT(cluster.search().nodes[2].reason, HasSubstr("96.5 GB/s, below the floor of 97"));
}

TEST(Planner, FindsAThirdOfTheNodesSlowButSparesAMajority) {
  auto third = quiet_cluster(90);
  for (int node = 0; node < 90; node += 3) third.node_faults[node] = {.speed = 0.7};
  const auto report = third.search();
  for (int node = 0; node < 90; ++node)
    EXPECT_EQ(report.nodes[node].verdict, node % 3 == 0 ? NodeVerdict::slow : NodeVerdict::healthy)
        << node;

  auto most = quiet_cluster(90);
  std::fill_n(most.node_faults.begin(), 70, Fault{.speed = 0.7});
  EXPECT_EQ(findings_in(most.search()), "inconclusive n[0-69]");
}

TEST(Planner, ARoundInWhichAllAreSlowerFlagsNobody) {
  auto cluster = quiet_cluster(64);
  cluster.node_faults[9] = {.speed = 0.7, .place = Place::everywhere};
  cluster.play_round(false);
  cluster.node_faults[9] = {};
  cluster.speed_of = [](int /*node*/) { return 70; };
  EXPECT_EQ(findings_in(cluster.search()), "");
}

TEST(Planner, BlamesASwitchAndNotItsNodes) {
  struct Case {
    int size;
    int top;
    Fault fault;
    std::vector<std::string> switches;
    std::string findings;
  };
  for (const auto& [size, top, fault, switches, findings] :
       std::vector<Case>{{128, 1, {.speed = 0.8}, {"leaf1"}, "slow n5"},
                         {48, 1, {.verdict = Verdict::hung}, {"leaf1"}, "slow n5"},
                         {32, 1, {.speed = 0.8}, {"leaf0", "leaf1"}, "slow n5"},
                         {192, 13, {.speed = 0.8}, {"pod1"}, "slow n5"},
                         {128,
                          1,
                          {.speed = 0.8, .place = Place::everywhere},
                          {"leaf1"},
                          "slow n5, inconclusive n[16-31]"}}) {
    auto cluster = quiet_cluster(size, 16, 4);
    cluster.switch_faults[top] = fault;
    cluster.node_faults[5] = {.speed = 0.6};
    const auto report = cluster.search();
    EXPECT_EQ(findings_in(report), findings) << size;
    ASSERT_THAT(report.fabric, SizeIs(1)) << size;
    EXPECT_EQ(report.fabric[0].switches, switches);
  }
}

TEST(Planner, ASwitchInDoubtIsNoPassWhenTheRoundsRunOut) {
  auto cluster = quiet_cluster(64, 16);
  cluster.switch_faults[2] = {.speed = 0.5};
  EXPECT_EQ(cluster.search(2).exit_code(), 3);
}

TEST(Planner, ANodeAloneOnItsSwitchCannotBeToldFromIt) {
  auto cluster = quiet_cluster(9, 4);
  cluster.node_faults[8] = {.speed = 0.5};
  const auto report = cluster.search();
  EXPECT_EQ(findings_in(report), "inconclusive n8");
  ASSERT_THAT(report.fabric, SizeIs(1));
  EXPECT_THAT(report.fabric[0].reason, HasSubstr("only n8 was tested there"));
}

TEST(Planner, NamesTheGpuThatMostTestsPointAt) {
  auto cluster = quiet_cluster(8);
  cluster.node_faults[3] =
      cluster.node_faults[5] = {.verdict = Verdict::wrong, .place = Place::everywhere};
  cluster.search();
  for (auto& test : cluster.tests)
    test.suspect_gpus = {{"n3", "GPU 6"},
                         {"n5", "GPU " + std::to_string(&test - cluster.tests.data())}};
  const auto report = cluster.search();
  EXPECT_EQ(report.nodes[3].gpu, "GPU 6");
  EXPECT_EQ(report.nodes[5].gpu, "");
}

TEST(Planner, FindsSteadyFaultsAmongNoiseWithOnePartnerARound) {
  for (const auto& [size, seeds] : {std::pair{16, 6}, {256, 1}}) {
    for (int seed = 0; seed < seeds; ++seed) {
      Simulation cluster(size, seed, size == 16 ? 4 : 16);
      HostList sick;
      for (int node = seed; node < size; node += 100) {
        cluster.node_faults[node] = {.speed = 0.85 - 0.35 * cluster.uniform()};
        sick.names.push_back(cluster.fleet.nodes[node].name);
      }
      const auto report = cluster.search();
      EXPECT_EQ(report.bad_nodes().to_string(), sick.to_string())
          << size << " nodes, seed " << seed;
      EXPECT_THAT(report.fabric, IsEmpty());
      std::set<std::tuple<int, bool, int>> uses;
      for (const auto& test : cluster.tests) {
        if (test.is_one_way) continue;
        for (const int node : test.members())
          ASSERT_TRUE(uses.emplace(test.round, test.is_pair(), node).second);
      }
    }
  }
}

/// Gives every test of the next round this verdict, and returns the sizes of the round's jobs.
std::vector<std::size_t> play(nodes::Rounds& rounds, Verdict verdict,
                              const std::string& reason = {}) {
  const auto batches = rounds.next();
  nodes::RoundResults results;
  std::vector<std::size_t> sizes;
  for (const auto& batch : batches) {
    sizes.push_back(nodes::nodes_in(batch).size());
    for (const auto& target : batch)
      results.tests.push_back({target, rounds.count() + 1, verdict, {0, 9, 9, 0}, reason});
  }
  if (!batches.empty()) rounds.add(batches, results);
  return sizes;
}

TEST(Rounds, AJobThatNeverRanIsSplitAndThenGivenUp) {
  const nodes::Scope scope{.fleet = quiet_cluster(40).fleet, .pools = {{}}};
  nodes::Rounds rounds(scope, 2, 32);
  EXPECT_THAT(play(rounds, Verdict::error, "still pending (QOSMaxJobsPerUserLimit)"),
              ElementsAre(32, 8));
  EXPECT_THAT(play(rounds, Verdict::error), ElementsAre(32, 8));
  EXPECT_THAT(play(rounds, Verdict::error, "refused"), ElementsAre(8, 8, 8, 8, 2, 2, 2, 2));
  EXPECT_THAT(rounds.next(), IsEmpty());
  NodeReport report{.types = {{}}};
  rounds.report_on(report);
  EXPECT_EQ(findings_in(report), "untested n[0-39]");
  EXPECT_EQ(report.nodes[0].reason, "refused");
}

TEST(Rounds, ANodeThatComesFreeJoinsALaterRound) {
  const nodes::Scope scope{.fleet = quiet_cluster(7).fleet, .pools = {{}}};
  nodes::Rounds rounds(scope, 5, 3);
  rounds.set_obstacles({{"n2", "busy"}});
  EXPECT_THAT(play(rounds, Verdict::passed), Each(2));
  EXPECT_THAT(play(rounds, Verdict::passed), Each(2));
  NodeReport report{.types = {{}}};
  rounds.report_on(report);
  EXPECT_EQ(report.exit_code(), 0);
}

}  // namespace
}  // namespace hpclaunch::test
