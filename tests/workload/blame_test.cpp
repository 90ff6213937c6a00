// Who is blamed, given the evidence: the cases that real ranks are hard to put in.
#include <gmock/gmock.h>

#include "collectives/diagnosis.hpp"
#include "cpu/device.hpp"
#include "faults/roll_call.hpp"
#include "faults/stragglers.hpp"

namespace hpclaunch::workload {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Hosts four_hosts = {"a", "b", "c", "d"};

std::vector<int> ranks_of(const std::vector<Suspect>& suspects) {
  std::vector<int> ranks;
  ranks.reserve(suspects.size());
  for (const Suspect& suspect : suspects) ranks.push_back(suspect.rank);
  return ranks;
}

/// A position of -1 leaves the rank silent.
RollCall roll_of(const std::vector<int>& positions) {
  RollCall roll{{}, four_hosts, 60};
  for (int rank = 0; rank < 4; ++rank) {
    if (positions[rank] < 0) continue;
    const auto position = static_cast<uint64_t>(positions[rank]);
    roll.notes.push_back(*read_note(
        note_text({rank, four_hosts[rank], position, false, "call " + std::to_string(position)})));
  }
  return roll;
}

TEST(RollCall, BlamesTheSilentAndTheAbsentButNotThoseBehindThem) {
  const Outcome outcome = judge(roll_of({9, -1, 7, 6}));
  EXPECT_EQ(outcome.verdict, Verdict::hung);
  EXPECT_THAT(ranks_of(outcome.suspects), ElementsAre(1, 3));
  EXPECT_THAT(outcome.reason, HasSubstr("rank 1 on b did not arrive at call 7 within 60s"));
}

TEST(RollCall, BlamesTheOneRankThatAllOthersHavePassed) {
  EXPECT_THAT(ranks_of(judge(roll_of({9, 9, 7, 9})).suspects), ElementsAre(2));
}

TEST(RollCall, BlamesNobodyWhenWaitersCannotBeToldApart) {
  EXPECT_THAT(judge(roll_of({9, 7, 7, 9})).suspects, IsEmpty());
  RollCall all_asleep = roll_of({7, 7, 7, 7});
  for (Note& note : all_asleep.notes) note.asleep = true;
  EXPECT_THAT(judge(all_asleep).suspects, IsEmpty());
  EXPECT_THAT(judge(all_asleep).reason, HasSubstr("suspect the network"));
}

TEST(RollCall, SilenceProvesNothingWithoutASharedFolder) {
  RollCall roll = roll_of({7, -1, -1, -1});
  roll.all_see_board = false;
  EXPECT_THAT(judge(roll).suspects, IsEmpty());
  EXPECT_THAT(judge(roll).reason, HasSubstr("--shared-dir"));
}

TEST(RollCall, AnErrorIsBlamedOnADeadRankIfThereIsOne) {
  for (const int position_of_last : {-1, 7}) {
    RollCall roll = roll_of({7, 8, 7, position_of_last});
    roll.notes[1].error = "connection reset";
    const Outcome outcome = judge(roll);
    EXPECT_EQ(outcome.verdict, Verdict::failed);
    EXPECT_THAT(ranks_of(outcome.suspects), ElementsAre(position_of_last < 0 ? 3 : 1));
    EXPECT_THAT(outcome.reason, HasSubstr("connection reset"));
  }
}

TEST(RollCall, AnErrorBeforeRanksMeetIsNotBlamedOnThoseThatStartLate) {
  RollCall roll = roll_of({0, 1, -1, -1});
  roll.notes[0].error = "ncclGetUniqueId failed";
  EXPECT_THAT(ranks_of(judge(roll).suspects), ElementsAre(0));
  roll.notes[0].origin = ErrorOrigin::setup;
  EXPECT_THAT(judge(roll).suspects, IsEmpty());
}

TEST(RollCall, ARankThatNeverStartedIsPlacedOnTheNodeThatLacksATask) {
  const std::vector<Note> cyclic = {
      {0, "a", 1, false, ""}, {1, "b", 1, false, ""}, {3, "b", 1, false, ""}};
  EXPECT_THAT(complete_hosts(Hosts(4), cyclic, {"a", "a", "b", "b"}),
              ElementsAre("a", "b", "a", "b"));
  EXPECT_THAT(complete_hosts(Hosts(4), cyclic, {}), ElementsAre("a", "b", "", "b"));
}

std::vector<int> stragglers_by(double Pace::*measure, const std::vector<double>& values) {
  std::vector<Pace> paces(values.size(), {.wall = 4});
  Hosts hosts;
  for (size_t rank = 0; rank < paces.size(); ++rank) {
    paces[rank].*measure = values[rank];
    hosts.push_back(std::to_string(rank));
  }
  return ranks_of(find_stragglers(paces, hosts));
}

TEST(Stragglers, ARankMustStandOutByRatioAndByAmount) {
  EXPECT_THAT(stragglers_by(&Pace::stalled, {0, 1, 1, 0}), ElementsAre(1, 2));
  EXPECT_THAT(stragglers_by(&Pace::stalled, {0, 0.1, 0, 0}), IsEmpty());
  EXPECT_THAT(stragglers_by(&Pace::starved, {0.1, 2}), ElementsAre(1));
  EXPECT_THAT(stragglers_by(&Pace::starved, {1.5, 3, 2}), IsEmpty());
  EXPECT_THAT(stragglers_by(&Pace::alone, {1e-4, 1e-4, 4e-4}), ElementsAre(2));
  EXPECT_THAT(stragglers_by(&Pace::alone, {1e-4, 1e-4, 2e-4}), IsEmpty());
}

TEST(Stragglers, ASlowLinkIsBlamedOnTheRankThatBothSlowPairsShare) {
  constexpr double fast = 1e-4;
  constexpr double slow = 1e-2;
  EXPECT_THAT(stragglers_by(&Pace::with_next, {slow, fast, slow}), ElementsAre(0));
  EXPECT_THAT(stragglers_by(&Pace::with_next, {fast, slow, fast, fast}), IsEmpty());
  EXPECT_THAT(stragglers_by(&Pace::with_next, {slow, slow, slow, slow, fast, fast}),
              ElementsAre(1, 3));
}

TEST(Stragglers, RingsNeverMixLinksWithinAndBetweenNodes) {
  using Rings = std::vector<std::vector<int>>;
  EXPECT_EQ(probe_rings({"a", "a", "b", "b", "c", "c"}), (Rings{{0, 2, 4}, {1, 3, 5}}));
  EXPECT_EQ(probe_rings({"a", "b", "a", "b", "a", "b"}), (Rings{{0, 2, 4}, {1, 3, 5}}));
  EXPECT_EQ(probe_rings({"a", "a", "b", "b"}), Rings());
}

TEST(WrongSums, AContributionIsNamedOnlyWhenTheEvidenceIsBeyondChance) {
  for (const DataType type : {DataType::f32, DataType::bf16, DataType::i64}) {
    Options options;
    options.type = type;
    const Layout layout(options, 4096, 0, 5);
    const auto explain = [&](size_t count, long double own_share, long double stale_share) {
      std::vector<long double> sums;
      for (uint64_t i = 40; i < 40 + count; ++i) {
        sums.push_back(value_at(layout.output_span(0, 7).pattern, i) +
                       own_share * value_at(layout.input_of(3, 7), i) +
                       stale_share * value_at(layout.input_of(3, 6), i));
      }
      return explain_sums(layout, 7, 40, sums);
    };
    SCOPED_TRACE(name_of(type));
    EXPECT_THAT(explain(64, -1, 0), testing::FieldsAre(3, Flaw::missing));
    EXPECT_THAT(explain(64, 1, 0), testing::FieldsAre(3, Flaw::doubled));
    EXPECT_THAT(explain(64, -1, 1), testing::FieldsAre(3, Flaw::stale));
    EXPECT_EQ(explain(64, 7, 0).rank, -1);
    EXPECT_EQ(explain(1, -1, 0).rank, type == DataType::bf16 ? -1 : 3);
  }
}

TEST(WrongSums, WhatEveryRankSawAndNoneExplainsIsSaidToBeUnknown) {
  const Outcome outcome =
      judge_rank_checks(std::vector<RankCheck>(4, {{1, 2, 0, false, 3, 4}, -1, {}, {}}), four_hosts,
                        "allreduce", Collective::allreduce, DataType::f32);
  EXPECT_THAT(ranks_of(outcome.suspects), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(outcome.reason, HasSubstr("the data cannot tell"));
}

/// The suspects when each of `receivers` has wrong data from rank 0.
std::vector<int> blamed_for_data_of_rank_0(Collective collective, const Hosts& hosts,
                                           const std::vector<int>& receivers) {
  std::vector<RankCheck> checks(hosts.size());
  for (const int rank : receivers) checks[rank] = {{1, 2, 0, false, 3, 4}, 0, {}, {}};
  return ranks_of(judge_rank_checks(checks, hosts, "", collective, DataType::f32).suspects);
}

TEST(WrongData, ASenderIsNotBlamedForWhatOneNodeReceives) {
  const auto blamed = [](const Hosts& hosts, const std::vector<int>& receivers) {
    return blamed_for_data_of_rank_0(Collective::alltoall, hosts, receivers);
  };
  const Hosts three_nodes{"a", "a", "b", "b", "c", "c"};
  EXPECT_THAT(blamed(three_nodes, {2, 3}), ElementsAre(2, 3));
  EXPECT_THAT(blamed(three_nodes, {2, 4}), ElementsAre(0));
  EXPECT_THAT(blamed({"a", "a", "a"}, {1, 2}), ElementsAre(0));
  EXPECT_THAT(blamed({"a", "a", "b", "b"}, {2, 3}), ElementsAre(2, 3, 0));
}

TEST(WrongData, ASenderIsNotBlamedForWhatAnotherRankForwards) {
  for (const Collective collective : {Collective::broadcast, Collective::allgather}) {
    const auto blamed = [&](const std::vector<int>& receivers) {
      return blamed_for_data_of_rank_0(collective, four_hosts, receivers);
    };
    EXPECT_THAT(blamed({2, 3}), ElementsAre(2, 3));
    EXPECT_THAT(blamed({1, 2, 3}), ElementsAre(1, 2, 3, 0));
    EXPECT_THAT(blamed({0, 1, 2, 3}), ElementsAre(0));
  }
}

}  // namespace
}  // namespace hpclaunch::workload
