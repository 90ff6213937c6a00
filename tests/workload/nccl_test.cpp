// What is read from NCCL's log, and who is blamed for a lost link. The lines have the forms that
// NCCL 2.19 to 2.30 print.
#include <gmock/gmock.h>

#include <random>

#include "collectives/groups.hpp"
#include "faults/roll_call.hpp"
#include "run/nccl_path.hpp"

namespace hpclaunch::workload {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

NcclFacts facts_from(const std::vector<std::string>& messages) {
  NcclFacts facts;
  for (const std::string& message : messages)
    facts.read("gpu7:41:59 [3] NCCL INFO " + message + "\n");
  return facts;
}

TEST(NcclLog, GivesThePathInEachVersionsWords) {
  const NcclFacts old =
      facts_from({"Bootstrap : Using ib0:10.1.0.7<0>", "Using network IBext_v8",
                  "Channel 00/0 : 11[3] -> 3[3] [receive] via NET/IBext_v8/3/GDRDMA",
                  "Channel 00/0 : 3[3] -> 11[3] [send] via NET/IBext_v8/2(2)",
                  "Channel 01/0 : 3[3] -> 2[2] via P2P/IPC/read",
                  "16 coll channels, 10 nvls channels, 16 p2p channels, 2 p2p channels per peer"});
  EXPECT_EQ(old.network, "IBext_v8");
  EXPECT_EQ(old.gpudirect, true);
  EXPECT_EQ(old.p2p, true);
  EXPECT_EQ(old.nvls, true);
  EXPECT_THAT(old.addresses, ElementsAre("10.1.0.7"));

  const NcclFacts recent = facts_from(
      {"Bootstrap: Using eth0:fe80::7%eth0<0>", "Using network AWS Libfabric",
       "NVLS multicast support is available on dev 3 (NVLS_NCHANNELS 16)",
       ("8 coll channels, 8 collnet channels, 0 nvls channels, 8 p2p channels, 2 p2p channels per "
        "peer"),
       "Channel 00/0 : 11[3] -> 3[3] [receive] via NET/AWS Libfabric/1",
       "Channel 01/1 : 11[3] -> 3[3] [receive] via NET/AWS Libfabric/0/GDRDMA(PCI)/Shared",
       "Channel 00 : 3[3] -> 4[4] via SHM/direct", "Channel 00/0 : 3[3] -> 2[2] via P2P/CUMEM"});
  EXPECT_EQ(recent.network, "AWS Libfabric");
  EXPECT_EQ(recent.gpudirect, false);
  EXPECT_EQ(recent.p2p, false);
  EXPECT_EQ(recent.nvls, false);
  EXPECT_THAT(recent.addresses, ElementsAre("fe80::7"));

  EXPECT_FALSE(facts_from({"Using network Socket", "Channel 00/0 : 0[0] -> 4[0] via P2P/MNNVL"})
                   .uses_network);
}

TEST(NcclLog, LibfabricOverTcpIsNotRdma) {
  const auto meets_rdma = [](const std::string& provider, const std::string& network) {
    const NcclPath path = own_path(facts_from({provider, "Using network " + network}), "/nowhere");
    return !NodePaths({path}, {"a"}).failure({Requirement::rdma}, true);
  };
  EXPECT_FALSE(meets_rdma("NET/OFI Selected Provider is tcp (found 2 nics)", "AWS Libfabric"));
  EXPECT_FALSE(meets_rdma("NET/OFI Selected provider is tcp, fabric is 10.0.0.0/16", "Libfabric"));
  EXPECT_TRUE(meets_rdma("NET/OFI Selected Provider is efa (found 16 nics)", "Libfabric"));
  EXPECT_TRUE(meets_rdma("NET/OFI Selected Provider is tcp", "IB"));
}

TEST(NcclLog, ForgetsARetryOnceItHasConnected) {
  const std::string retry =
      "socketPollConnect: connect returned Connection refused, retrying (1/34) after sleep for 100 "
      "msec";
  EXPECT_EQ(facts_from({retry}).complaint, retry);
  EXPECT_EQ(facts_from({retry, "Connected all rings, use ring PXN 0 GDR 1"}).complaint, "");
}

TEST(NcclLog, NamesThePeerOfAnError) {
  EXPECT_EQ(peer_named_in("NET/IB : Got completion from peer 10.0.0.2<4711> with error 12"),
            "10.0.0.2");
  EXPECT_EQ(peer_named_in("(socketProgress: Connection closed by remote peer b.hpc<22>)"), "b.hpc");
  EXPECT_EQ(peer_named_in("socketStartConnect: Connect to fe80::2%ib0<9> failed"), "fe80::2");
  EXPECT_EQ(peer_named_in("socketStartConnect: exceeded retries (20000), 1 <2> a<> b<3"), "");
}

TEST(NcclLog, TellsALostPeerFromALocalFault) {
  EXPECT_TRUE(is_about_a_peer("Call to ibv_modify_qp failed with error Connection timed out"));
  EXPECT_FALSE(is_about_a_peer("Call to ibv_reg_mr failed with error Cannot allocate memory"));
}

TEST(NcclLog, AnyLineIsSafeToRead) {
  const std::vector<std::string> pieces{" NCCL INFO ", " NCCL WARN ", ": Using", "Using network ",
                                        " via NET/",   "<",           ">",       "0",
                                        "%",           ":",           " ",       "^",
                                        ";",           "allreduce"};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string line;
    for (auto left = random() % 9; left > 0; --left) line += pieces[random() % pieces.size()];
    NcclFacts facts;
    facts.read(line);
    EXPECT_THAT(line, HasSubstr(facts.network));
    EXPECT_THAT(line, HasSubstr(peer_named_in(line)));
    EXPECT_EQ(read_path_text(path_text({line, true, {}, false, true, line})).rdma_port, line);
  }
}

TEST(NcclPaths, NcclAlgoCanRuleNvlsOut) {
  for (const char* with :
       {"", "NVLS", "Ring,NVLSTree", "^tree", "ring;allreduce:nvls", "broadcast:ring"}) {
    EXPECT_TRUE(allows_nvls(with)) << with;
  }
  for (const char* without : {"RING", "^NVLS", "nvls;AllReduce:ring,tree"}) {
    EXPECT_FALSE(allows_nvls(without)) << without;
  }
}

TEST(NcclPaths, ALogThatSaysNothingMeetsNoRequirement) {
  const NodePaths paths({NcclPath{}, NcclPath{}}, {"a", "b"});
  EXPECT_THAT(paths.warning(), testing::Optional(HasSubstr("which path it took on a, b")));
  EXPECT_FALSE(paths.failure({}, true));
  EXPECT_FALSE(paths.failure({Requirement::rdma}, false));
  EXPECT_EQ(paths.failure({Requirement::rdma}, true).value_or(Outcome{}).verdict, Verdict::failed);
}

TEST(NcclPaths, RdmaThatTheJobTurnedOffIsNotBlamedOnThePorts) {
  for (const bool asked : {true, false}) {
    NcclPath path;
    path.network = "Socket";
    path.asked_for_sockets = asked;
    const auto failure = NodePaths({path, path}, {"a", "b"}).failure({Requirement::rdma}, true);
    EXPECT_THAT(failure.value_or(Outcome{}).reason,
                HasSubstr(asked ? "NCCL_IB_DISABLE" : "check the node's ports"));
  }
}

/// Four nodes, a to d, whose addresses end in 0 to 3. Each pair is a rank and the peer it lost.
Outcome verdict_on(const std::vector<std::pair<int, std::string>>& losses, bool all_heard = true) {
  RollCall roll{{}, {"a", "b", "c", "d"}, 60, all_heard};
  for (int rank = 0; rank < 4; ++rank) {
    Note note{rank, roll.hosts[rank], 7, false, "allreduce"};
    note.addresses = "172.17.0.1 10.0.0." + std::to_string(rank);
    for (const auto& [reporter, peer] : losses) {
      if (reporter != rank) continue;
      note.error = "Got completion from peer " + peer + "<1> with status=12";
      note.origin = ErrorOrigin::remote;
    }
    if (all_heard || !note.error.empty())
      roll.notes.push_back(read_note(note_text(note)).value_or(Note{}));
  }
  return judge(roll);
}

TEST(LostLinks, OnlyANodeAtOneEndOfSeveralIsBlamed) {
  const auto blamed = [](const std::vector<std::pair<int, std::string>>& losses) {
    std::string nodes;
    for (const Suspect& suspect : verdict_on(losses).suspects) nodes += "abcd"[suspect.rank];
    return nodes;
  };
  EXPECT_EQ(blamed({{1, "10.0.0.2"}, {2, "10.0.0.3"}}), "c");
  EXPECT_EQ(blamed({{0, "d.cluster"}, {1, "10.0.0.3"}}), "d");
  EXPECT_EQ(blamed({{0, "10.0.0.1"}, {3, "10.0.0.0"}}), "a");
  EXPECT_EQ(blamed({{1, "10.0.0.2"}}), "");
  EXPECT_EQ(blamed({{1, "10.0.0.2"}, {2, "10.0.0.1"}}), "");
  EXPECT_EQ(blamed({{0, "10.0.0.1"}, {2, "10.0.0.3"}}), "");
  // All ranks call rank 0 first, and an address that all nodes have names none.
  EXPECT_EQ(blamed({{1, "10.0.0.0"}, {2, "10.0.0.0"}, {3, "10.0.0.0"}}), "");
  EXPECT_EQ(blamed({{1, "172.17.0.1"}, {2, "172.17.0.1"}}), "");
  EXPECT_THAT(verdict_on({{1, "10.0.0.2"}}, false).suspects, IsEmpty());
}

TEST(LostLinks, TheSameErrorOnEveryNodeBlamesNone) {
  RollCall roll{{{0, "a", 1, false, "start-up", "no shared memory"},
                 {1, "b", 1, false, "start-up", "no shared memory"}},
                {"a", "b"},
                60};
  EXPECT_THAT(judge(roll).suspects, IsEmpty());
  EXPECT_THAT(judge(roll).reason, HasSubstr("no shared memory; every node failed"));
}

TEST(Groups, FollowTheNodesWhateverTheOrderOfTheRanks) {
  const Hosts cyclic{"a", "b", "a", "b"};
  EXPECT_THAT(groups_of(cyclic, Grouping::rail).at(1).ranks, ElementsAre(2, 3));
  EXPECT_THAT(groups_of(cyclic, Grouping::node).at(1).ranks, ElementsAre(1, 3));
  const auto refusal = [](const Hosts& hosts, Grouping grouping) {
    return refuse_groups(groups_of(hosts, grouping), grouping).value_or(Outcome{}).reason;
  };
  EXPECT_EQ(refusal(cyclic, Grouping::rail), "");
  EXPECT_THAT(refusal({"a", "a", "b"}, Grouping::rail), HasSubstr("run as many on each node"));
  EXPECT_THAT(refusal({"a", "a"}, Grouping::rail), HasSubstr("run on two nodes or more"));
}

}  // namespace
}  // namespace hpclaunch::workload
