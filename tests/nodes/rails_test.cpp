// The tests of rails, uplinks and the whole network, on made-up clusters.
#include <gmock/gmock.h>

#include <memory>
#include <set>

#include "nodes/network_simulation.hpp"
#include "nodes/network_steps.hpp"
#include "nodes/rails.hpp"
#include "nodes/results.hpp"
#include "nodes/rounds.hpp"

namespace hpclaunch::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// A cluster whose faults the search cannot see, so that the network's tests must find them.
class RailSite : public NetworkSimulation {
 public:
  explicit RailSite(int size, int per_leaf = 0, std::uint64_t seed = 1)
      : RailSite(std::make_unique<Simulation>(size, seed, per_leaf)) {}

  NodeReport check(int most_rounds = 100) {
    const nodes::Scope scope{.fleet = dice.fleet, .types = {{}}, .pools = {{}}};
    nodes::Rounds rounds(scope, 40, largest_job);
    rounds.test_network();
    rounds.set_part_settings({{.floors = floors}});
    for (auto batches = rounds.next(); !batches.empty() && rounds.count() < most_rounds;
         batches = rounds.next()) {
      nodes::RoundResults results;
      std::set<std::string> labels;
      for (const auto& batch : batches) {
        EXPECT_LE(std::ssize(nodes::nodes_in(batch)), largest_job);
        for (const auto& target : batch) {
          EXPECT_TRUE(labels.insert(label_of(scope.fleet, target)).second);
          results.tests.push_back(run_any(target, rounds.count() + 1));
        }
      }
      rounds.add(batches, results);
    }
    NodeReport report{.types = {{}}};
    rounds.report_on(report);
    return report;
  }

  Simulation& dice;
  int largest_job = 256;
  std::map<std::string, double> floors;
  std::function<void(nodes::TestResult&)> tamper = [](nodes::TestResult& /*test*/) {};

 private:
  explicit RailSite(std::unique_ptr<Simulation> cluster)
      : NetworkSimulation(*cluster), dice(*cluster), owned_(std::move(cluster)) {
    dice.fast_mode = 0;
  }

  nodes::TestResult run_any(const nodes::TestTarget& target, int round) {
    nodes::TestResult test{target, round};
    if (target.network == nullptr) {
      const auto metric = main_metric(dice.fleet, target);
      test.medians[metric] = test.means[metric] = test.tails[metric] = 100;
      test.nics = rails;
    } else {
      test = run(target, round);
    }
    tamper(test);
    return test;
  }

  std::unique_ptr<Simulation> owned_;
};

/// Such as `slow n3 ib1`.
std::vector<std::string> nics_named_in(const NodeReport& report) {
  std::vector<std::string> named;
  for (const auto& finding : report.findings) {
    if (is_bad(finding.verdict))
      named.push_back(std::string(to_string(finding.verdict)) + " " + finding.node + " " +
                      finding.part);
  }
  return named;
}

TEST(Rails, OneNicOfEightAtHalfSpeedIsNamedAndItsPartnerIsNot) {
  for (const auto& [size, per_leaf] : {std::pair(3, 0), {4, 0}, {4, 2}, {7, 0}, {12, 3}, {16, 8}}) {
    for (const int node : {0, size - 1}) {
      RailSite site(size, per_leaf);
      site.dice.outliers = 0;
      site.rails = {"a", "b", "c", "d", "e", "f", "g", "h"};
      site.nics[{node, "f"}].speed = 0.5;
      const auto report = site.check();
      const auto name = "n" + std::to_string(node);
      EXPECT_THAT(nics_named_in(report), ElementsAre("slow " + name + " f")) << size;
      EXPECT_EQ(findings_in(report), "slow " + name) << size;
      EXPECT_THAT(report.fabric, IsEmpty());
      EXPECT_THAT(report.nodes[node].reason, testing::ContainsRegex("^f: rail_busbw .* cable$"));
    }
  }
}

TEST(Rails, DeadLateAndCorruptingNicsAreNamedSideBySide) {
  for (const int largest_job : {256, 4}) {
    RailSite site(12, 6);
    site.largest_job = largest_job;
    site.nics[{2, "ib0"}].verdict = Verdict::hung;
    site.nics[{3, "ib0"}].speed = 0.5;
    site.nics[{7, "ib1"}].latency = 4;
    site.nics[{10, "ib0"}].verdict = Verdict::wrong;
    const auto report = site.check();
    EXPECT_THAT(nics_named_in(report),
                ElementsAre("hung n2 ib0", "slow n3 ib0", "slow n7 ib1", "wrong n10 ib0"));
    EXPECT_EQ(findings_in(report), "slow n[3,7], wrong n10, hung n2");
    EXPECT_THAT(report.nodes[7].reason, HasSubstr("ib1: latency "));
  }
}

TEST(Rails, ARailThatIsSlowOrDeadEverywhereAccusesNoNode) {
  for (const auto verdict : {Verdict::passed, Verdict::failed}) {
    RailSite site(8);
    for (int node = 0; node < 8; ++node) site.nics[{node, "ib1"}] = {0.25, 5, verdict};
    const auto report = site.check();
    // A slow rail may be so by design.
    EXPECT_EQ(report.exit_code(), verdict == Verdict::passed ? 0 : 3) << findings_in(report);
    EXPECT_THAT(report.notes, Contains(HasSubstr("rail ib1")));
  }
}

TEST(Rails, ARailThatIsSlowOnMostNodesButNotOnAllIsNoDesign) {
  for (const bool has_blocks : {false, true}) {
    RailSite site(12, 4);
    site.dice.fleet.has_blocks = has_blocks;
    for (int node = 0; node < 8; ++node) site.nics[{node, "ib1"}].speed = 0.5;
    const auto report = site.check();
    EXPECT_EQ(findings_in(report), "inconclusive n[0-7]");
    EXPECT_THAT(report.nodes[0].reason, testing::ContainsRegex("^ib1: .* on n\\[8-11\\]"));
  }
}

TEST(Rails, EachRailIsHeldToItsOwnBaseline) {
  const auto check = [](const std::map<std::string, double>& baseline, RailSite::Nic second,
                        bool carries_data = true) {
    RailSite site(6);
    site.dice.outliers = 0;
    site.dice.fleet.expected_speeds[0].named_baseline = baseline;
    if (!carries_data) site.rails = {"ib0"};
    for (int node = 0; node < 6; ++node) site.nics[{node, "ib1"}] = second;
    return site.check();
  };
  const auto baseline = check({}, {.speed = 0.5}).types[0].metrics;
  EXPECT_NEAR(baseline.at("ib1.rail_busbw"), 50, 5);
  EXPECT_EQ(check(baseline, {.speed = 0.5}).exit_code(), 0);
  for (const auto& [report, words] :
       {std::pair(check(baseline, {.speed = 0.25}), "GB/s, against a baseline of"),
        {check(baseline, {.speed = 0.5, .latency = 3}), "us, against a baseline of"},
        {check(baseline, {.verdict = Verdict::failed}, false), "no test through it passed"}}) {
    EXPECT_EQ(findings_in(report), "inconclusive n[0-5]");
    EXPECT_THAT(report.nodes[0].reason,
                testing::AllOf(testing::StartsWith("ib1: "), HasSubstr(words)));
  }
}

TEST(Rails, AFloorHoldsForEachNicAndForTheWholeRail) {
  for (const auto& [floor, shares_host, expected] : {std::tuple(80.0, false, ""),
                                                     {95, false, "slow n2"},
                                                     {120, false, "inconclusive n[0-7]"},
                                                     {80, true, "inconclusive n[0-7]"}}) {
    RailSite site(8);
    site.dice.noise = site.dice.outliers = 0;
    site.floors = {{"rail_busbw", floor}};
    site.dice.fleet.expected_speeds[0] = {.shares_host = shares_host,
                                          .named_floors = {{"rail_busbw", floor}}};
    site.nics[{2, "ib0"}].speed = 0.92;
    EXPECT_EQ(findings_in(site.check()), expected) << floor;
  }
}

TEST(Rails, ALuckyFirstRoundDoesNotSetTheUsualSpeed) {
  for (const int size : {4, 16}) {
    RailSite site(size);
    site.dice.noise = site.dice.outliers = 0;
    int first_round = 0;
    site.tamper = [&](nodes::TestResult& test) {
      if (test.network != &nodes::rails_test) return;
      if (first_round == 0) first_round = test.round;
      if (test.round > first_round || std::max(test.first, test.second) >= size / 2) return;
      for (double& speed : test.medians) speed *= 1.35;
    };
    const auto report = site.check();
    EXPECT_EQ(findings_in(report), "") << size;
    EXPECT_NEAR(report.types[0].metrics.at("ib0.rail_busbw"), 100, 1);
  }
}

/// Speeds up some of the tests of one kind that `node` is in. `lucky` counts them from 1.
auto luck_for(int node, const nodes::NetworkTest* kind, double gain, const std::set<int>& lucky) {
  return [=, seen = 0](nodes::TestResult& test) mutable {
    if (test.network != kind || std::ranges::count(test.members(), node) == 0) return;
    if (!lucky.contains(++seen)) return;
    for (double& speed : test.medians) speed *= gain;
  };
}

TEST(Rails, LuckyTestsDoNotClearASlowNic) {
  for (const int size : {3, 4, 16}) {
    for (const auto& lucky : {std::set{1}, {2}, {3, 4}, {1, 4}}) {
      RailSite site(size);
      site.dice.noise = site.dice.outliers = 0;
      site.rails = {"ib0"};
      site.nics[{2, "ib0"}].speed = 0.7;
      site.tamper = luck_for(2, &nodes::rails_test, 1.35, lucky);
      const auto report = site.check();
      EXPECT_EQ(findings_in(report), "slow n2") << size << testing::PrintToString(lucky);
      EXPECT_NEAR(report.nodes[2].metrics.at("rail_busbw"), 70, 1);
    }
  }
}

TEST(Rails, TwoLuckyNicsOfThreeAccuseNoThird) {
  RailSite site(3);
  site.dice.noise = site.dice.outliers = 0;
  site.rails = {"ib0"};
  site.tamper = [left = 4](nodes::TestResult& test) mutable {
    if (test.network != &nodes::rails_test || test.first + test.second != 1 || left-- <= 0) return;
    for (double& speed : test.medians) speed *= 1.35;
  };
  EXPECT_EQ(nics_named_in(site.check()), std::vector<std::string>());
}

TEST(Rails, ALuckyNicBehindASlowSwitchAccusesNoNeighbour) {
  RailSite site(24, 8);
  site.dice.noise = site.dice.outliers = 0;
  site.rails = {"ib0"};
  for (int node = 8; node < 16; ++node) site.nics[{node, "ib0"}].speed = 0.7;
  site.tamper = luck_for(9, &nodes::rails_test, 1.35, {1, 2});
  const auto report = site.check();
  EXPECT_EQ(findings_in(report), "");
  ASSERT_THAT(report.fabric, SizeIs(1));
  EXPECT_THAT(report.fabric[0].switches, ElementsAre("leaf1"));
}

TEST(Rails, ARailsBadSwitchIsNamedInPlaceOfItsNics) {
  for (const bool is_hidden : {false, true}) {
    RailSite site(24, 8);
    if (is_hidden) site.dice.hide_topology();
    for (int node = 8; node < 16; ++node) site.nics[{node, "ib1"}].speed = 0.5;
    const auto report = site.check();
    EXPECT_EQ(findings_in(report), "");
    ASSERT_THAT(report.fabric, SizeIs(1));
    EXPECT_EQ(HostList{report.fabric[0].nodes}.to_string(), "n[8-15]");
    EXPECT_THAT(report.fabric[0].reason, HasSubstr("rail ib1"));
  }
}

TEST(Rails, ANodeAloneOnItsLeafIsNotToldFromItsSwitch) {
  RailSite site(5, 4);
  site.nics[{4, "ib1"}].speed = 0.5;
  EXPECT_EQ(findings_in(site.check()), "inconclusive n4");
}

TEST(Rails, ASlowSpellForAllAccusesNobody) {
  RailSite site(8);
  int first_round = 0;
  site.tamper = [&](nodes::TestResult& test) {
    if (test.network != &nodes::rails_test) return;
    if (first_round == 0) first_round = test.round;
    const bool is_slow = test.round == first_round ? test.first == 0 : test.round < first_round + 3;
    for (double& speed : test.medians) speed *= is_slow ? 0.5 : 1;
  };
  EXPECT_EQ(site.check().exit_code(), 0);
}

TEST(Rails, NoiseAccusesNothing) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    RailSite site(12, 4, seed);
    site.usual_uplink = 2;
    site.dice.noise = 0.1;
    site.dice.outliers = 0.2;
    const auto report = site.check();
    EXPECT_NE(report.exit_code(), 1) << seed << ": " << findings_in(report);
  }
}

TEST(Rails, LatenciesThatDifferSeveralfoldAccuseNothing) {
  for (std::uint64_t seed = 1; seed <= 24; ++seed) {
    RailSite site(4, 0, seed);
    site.tamper = [&](nodes::TestResult& test) {
      test.latency_us *= std::pow(10, site.dice.uniform());
    };
    EXPECT_EQ(findings_in(site.check()), "") << seed;
  }
}

TEST(Rails, OnlyTheNicsThatCarryMostPairsAreRails) {
  const Simulation cluster(2, 1);
  std::vector<nodes::TestResult> pairs(3, {{0, 1}});
  EXPECT_THAT(find_rails(cluster.fleet, pairs).at(0), ElementsAre(""));
  pairs[0].nics = {"ib0", "ib1", "storage"};
  pairs[1].nics = {"ib0", "ib1"};
  pairs[2].nics = {"ib0"};
  EXPECT_THAT(find_rails(cluster.fleet, pairs).at(0), ElementsAre("ib0", "ib1"));
}

TEST(Rails, WhatCouldNotBeTestedIsNeitherHealthyNorBad) {
  RailSite site(6);
  site.nics[{1, "ib0"}].verdict = Verdict::error;
  const auto whole = site.check();
  EXPECT_EQ(findings_in(whole), "inconclusive n1");
  site.nics.clear();
  site.dice.outliers = 0;
  const auto rounds = site.check().tests.back().round;
  EXPECT_EQ(findings_in(site.check(rounds - 1)), "inconclusive n[0-5]");

  const nodes::TestTarget target{
      .first = 0, .second = 1, .network = &nodes::rails_test, .nic = "ib0"};
  for (const auto* said : {"allreduce has no flag --nic", "n1 has no NIC ib0"}) {
    const nodes::JobFiles files{{{"n0+n1@rails-ib0.allreduce", {.status = 2, .log_tail = said}}}};
    const auto test = read_test(site.dice.fleet, {}, target, files).test;
    EXPECT_EQ(test.verdict, Verdict::error);
    EXPECT_TRUE(test.is_unsupported);
  }
}

TEST(Uplinks, OneThatIsSlowOnlyUnderLoadIsNamed) {
  for (const int leaves : {3, 4, 5}) {
    RailSite site(8 * leaves, 8);
    site.usual_uplink = 4;
    site.uplinks[1] = 2;
    const auto report = site.check();
    EXPECT_EQ(findings_in(report), "");
    ASSERT_THAT(report.fabric, SizeIs(1)) << leaves;
    EXPECT_THAT(report.fabric[0].switches, ElementsAre("leaf1"));
  }
}

TEST(Uplinks, ALuckyTestDoesNotClearASlowOne) {
  for (const int leaves : {3, 4}) {
    for (const int lucky : {1, 2, 3}) {
      RailSite site(4 * leaves, 4);
      site.dice.noise = site.dice.outliers = 0;
      site.usual_uplink = 2;
      site.uplinks[1] = 1;
      site.tamper = luck_for(4, &nodes::uplinks_test, 1.5, {lucky});
      const auto report = site.check();
      EXPECT_EQ(findings_in(report), "");
      ASSERT_THAT(report.fabric, SizeIs(1)) << leaves << " " << lucky;
      EXPECT_THAT(report.fabric[0].switches, ElementsAre("leaf1"));
    }
  }
}

TEST(Uplinks, OversubscriptionSmallLeavesAndOtherJobsAreNoFault) {
  RailSite tapered(28, 8);
  tapered.usual_uplink = 2;
  tapered.uplinks[3] = 1;
  EXPECT_EQ(tapered.check().exit_code(), 0);

  RailSite two(8, 4);
  two.uplinks[1] = 1;
  const auto of_two = two.check();
  EXPECT_EQ(of_two.exit_code(), 0);
  EXPECT_THAT(of_two.notes, Contains(HasSubstr("it takes three leaves")));

  RailSite shared(12, 4);
  shared.uplinks[1] = 1;
  shared.dice.fleet.switches[1].node_count = 16;
  const auto of_shared = shared.check();
  EXPECT_EQ(of_shared.exit_code(), 0);
  EXPECT_THAT(of_shared.notes, Contains(HasSubstr("other jobs may share it")));
}

TEST(Uplinks, OneLuckyTestOfTheOthersAccusesNoLeaf) {
  for (const int leaves : {3, 4}) {
    RailSite site(4 * leaves, 4);
    site.dice.noise = site.dice.outliers = 0;
    site.tamper = [left = 1](nodes::TestResult& test) mutable {
      if (test.network != &nodes::uplinks_test || left-- <= 0) return;
      for (double& speed : test.medians) speed *= 1.5;
    };
    EXPECT_EQ(site.check().exit_code(), 0) << leaves;
  }
}

TEST(Uplinks, TestsThatKeepBreakingAreNoPass) {
  for (const auto& [leaves, times, code] : {std::tuple(2, 1, 0), {2, 99, 3}, {4, 99, 3}}) {
    RailSite site(4 * leaves, 4);
    site.tamper = [left = times](nodes::TestResult& test) mutable {
      if (test.network == &nodes::uplinks_test && left-- > 0)
        test = {test, test.round, Verdict::hung};
    };
    EXPECT_EQ(site.check().exit_code(), code) << leaves << " " << times;
  }
}

TEST(Uplinks, ASlowOneWithASinglePartnerLeavesBothInDoubt) {
  RailSite site(24, 4);
  for (const int leaf : {4, 5}) site.dice.fleet.switches[leaf].parent = 7;
  site.uplinks[5] = 1;
  const auto report = site.check();
  EXPECT_EQ(findings_in(report), "inconclusive n[16-23]");
  EXPECT_THAT(report.fabric, IsEmpty());
}

TEST(AllNodes, ACollectiveThatBreaksTwiceIsAFaultOfNoNode) {
  for (const auto& [verdict, times, code] :
       {std::tuple(Verdict::hung, 1, 0), {Verdict::hung, 2, 1}, {Verdict::wrong, 1, 3}}) {
    RailSite site(7);
    site.nics[{6, "ib0"}].speed = times == 2 ? 0.3 : 1;
    site.tamper = [left = times, end = verdict](nodes::TestResult& test) mutable {
      if (test.network == &nodes::collective_test && left-- > 0) test.verdict = end;
    };
    const auto report = site.check();
    EXPECT_EQ(report.exit_code(), code);
    ASSERT_THAT(report.fabric, SizeIs(times - 1));
    if (times == 1) continue;
    EXPECT_EQ(findings_in(report), "slow n6");
    EXPECT_EQ(HostList{report.fabric[0].nodes}.to_string(), "n[0-5]");
  }
}

}  // namespace
}  // namespace hpclaunch::test
