// The launcher's side: from the documents of many nodes to verdicts. Each document starts as the
// one that the workload's own code writes for a healthy stand-in node.
#include <fmt/format.h>

#include "inspect/fake_node.hpp"
#include "nodes/inspection_files.hpp"
#include "nodes/inspections.hpp"
#include "nodes/part_findings.hpp"
#include "nodes/rack.hpp"
#include "verdict/inspection_json.hpp"

namespace hpclaunch::test {
namespace {

/// Changes the document of `node` in a test with `partner`, which is -1 alone.
using Change = std::function<void(Json& document, int node, int partner)>;

/// Nodes n0, n1... of one type, each tested alone and then with three partners, all with success.
/// `nics` carry the data of each pair.
NodeReport check_inspected(int count, const Change& change, bool shares_host = false,
                           const Words& nics = {}) {
  static const Json healthy = FakeNode().watch();
  nodes::Fleet fleet{.expected_speeds = {{.shares_host = shares_host}}};
  NodeReport report{.types = {{"t"}}};
  for (int node = 0; node < count; ++node) {
    fleet.nodes.push_back({fmt::format("n{}", node)});
    report.nodes.push_back({fleet.nodes.back().name, NodeVerdict::healthy});
  }
  nodes::Inspections inspections(fleet);
  for (int round = 0; round < std::min(count, 4); ++round) {
    std::vector<nodes::TestResult> tests;
    for (int first = 0; first < count; ++first) {
      if ((first ^ round) < first || (first ^ round) >= count) continue;
      auto& test =
          tests.emplace_back(nodes::TestResult{{first, round == 0 ? nodes::none : first ^ round}});
      if (test.is_pair()) test.nics = nics;
      std::map<std::string, std::string> files;
      for (const int node : test.members()) {
        auto document = healthy;
        document["node"] = fleet.nodes[node].name;
        document["seconds"] = 5;
        change(document, node, round == 0 ? -1 : test.partner_of(node));
        if (!document.is_null())
          files["test.allreduce." + fleet.nodes[node].name] = document.dump();
      }
      test.inspections = nodes::take_inspections(fleet, test, "test", files);
    }
    inspections.drop_known_values(tests);
    for (auto& test : tests)
      test.inspections = verdict::inspections_from(verdict::inspections_json(test.inspections));
    inspections.add(tests);
  }
  inspections.report_on(report);
  nodes::apply_part_findings(report);
  return report;
}

/// Such as `n1 slow: REASON`, for each node that is not healthy.
Words not_healthy(const NodeReport& report) {
  Words lines;
  for (const auto& node : report.nodes) {
    if (node.verdict != NodeVerdict::healthy)
      lines.push_back(fmt::format("{} {}: {}", node.name, to_string(node.verdict), node.reason));
  }
  return lines;
}

/// Such as `slow n[1-2]`, for the nodes that are not healthy.
std::string verdicts_in(const NodeReport& report) {
  auto nodes = Json::array();
  for (const auto& node : report.nodes) {
    if (node.verdict != NodeVerdict::healthy)
      nodes.push_back({{"name", node.name}, {"verdict", to_string(node.verdict)}});
  }
  return verdicts_of({{"nodes", nodes}});
}

Change setting(const std::set<int>& on, const std::string& part, const std::string& key,
               const Json& value) {
  return [=](Json& document, int node, int) {
    if (on.contains(node)) part_named(document, part)["values"][key] = value;
  };
}

Change rising(const std::string& part, const std::string& counter, int amount,
              const std::function<bool(int, int)>& when) {
  return [=](Json& document, int node, int partner) {
    if (when(node, partner)) part_named(document, part)["rises"][counter] = amount;
  };
}

Change finding(const std::string& severity, const std::string& part,
               const std::function<bool(int, int)>& when) {
  return [=](Json& document, int node, int partner) {
    if (!when(node, partner)) return;
    document["findings"].push_back({{"severity", severity},
                                    {"part", part},
                                    {"id", "id"},
                                    {"what", "what"},
                                    {"next_step", "step"}});
  };
}

Change without_part(const std::string& name) {
  return [=](Json& document, int node, int) {
    if (node == 1)
      std::erase_if(document["parts"].get_ref<Json::array_t&>(),
                    [&](const Json& part) { return part.at("name") == name; });
  };
}

Change both(const Change& one, const Change& other) {
  return [=](Json& document, int node, int partner) {
    one(document, node, partner);
    other(document, node, partner);
  };
}

bool always_on_n1(int node, int /*partner*/) { return node == 1; }
bool once_on_n1(int node, int partner) { return node == 1 && partner == -1; }
bool everywhere(int /*node*/, int /*partner*/) { return true; }

TEST(InspectedPeers, NameThePartAndTheNextStep) {
  const std::string gpu = "GPU 3 (serial 1650000000003, 0000:53:00.0): ";
  const std::string port = "mlx5_1 (0000:a1:00.0): ";
  for (const auto& [change, line] : std::vector<std::pair<Change, std::string>>{
           {setting({1}, "GPU 3", "pcie_width", 8), "slow: " + gpu + "PCIe x8 of x16: reseat"},
           {setting({1}, "GPU 3", "nvlinks", 0), "slow: " + gpu + "NVLinks up 0, peers 18: reset"},
           {setting({1}, "mlx5_1", "speed_mbps", 200000),
            "slow: " + port + "link speed 200000 Mb/s, peers 400000 Mb/s: check its cable"},
           {setting({1}, "mlx5_1", "link", "down"), "failed: " + port + "link down"},
           {setting({1}, "", "gpu_driver", "535.1"),
            "inconclusive: GPU driver 535.1, peers 570.124.06: install"},
           {setting({1}, "eth0", "mtu", 1500),
            "inconclusive: eth0 (0000:a3:00.0): MTU 1500, peers 9000: set it"},
           {without_part("mlx5_1"), "inconclusive: mlx5_1: it is missing"},
           {without_part("/shared data"),
            "inconclusive: /shared data: it is missing, and its peers have it: mount it"},
           {both(setting({1}, "GPU 3", "pcie_width", 8),
                 setting({1}, "GPU 3", "pcie_max_width", 8)),
            "inconclusive: " + gpu + "PCIe x8, peers x16"},
           {finding("fault", "GPU 3", once_on_n1), "failed: " + gpu + "what: step"},
           {finding("warning", "GPU 3", once_on_n1), "inconclusive: " + gpu + "what: step"},
           {finding("unknown", "GPU 3", always_on_n1), "inconclusive: " + gpu + "what: step"},
           {[](Json&document, int node, int) {
              if (node == 1) document["verdict"] = "unknown";
            },
            "inconclusive: it was not inspected after the load"},
           {both(rising("GPU 3", "pcie_replays", 100, everywhere),
                 rising("GPU 3", "pcie_replays", 5000, always_on_n1)),
            "inconclusive: " + gpu + "PCIe replays +20000"},
           {rising("mlx5_1", "link_downed", 1, once_on_n1),
            "inconclusive: " + port + "link went down"},
           {rising("mlx5_1", "link_downed", 1, always_on_n1),
            "intermittent: " + port + "link went down, count +4 in 4 tests: reseat or replace"},
           {rising("GPU 3", "hardware_thermal_samples", 2, always_on_n1),
            "slow: " + gpu + "heat halved its clock"},
           {rising("GPU 3", "pcie_replays", 500, always_on_n1),
            "inconclusive: " + gpu + "PCIe replays +2000"},
           {rising("mlx5_1", "port_rcv_errors", 500, always_on_n1),
            "inconclusive: " + port + "damaged packets"},
           {rising("mlx5_1", "port_rcv_errors", 500, [](int, int partner) { return partner == 1; }),
            "inconclusive: all its partners, n[0,2-3], got damaged packets from it"}}) {
    EXPECT_THAT(not_healthy(check_inspected(4, change)),
                ElementsAre(testing::StartsWith("n1 " + line)));
  }
}

TEST(InspectedPeers, KeepEachNodesLastCounters) {
  const auto report = check_inspected(4, [](Json& document, int node, int partner) {
    if (node == 0 && partner == 3)
      part_named(document, "eth0")["counters"] = {{"carrier_down_count", 9}};
    if (node == 1) part_named(document, "eth0")["counters"] = {{"carrier_down_count", 0}};
  });
  EXPECT_EQ(report.nodes[0].counters.at("eth0").at("carrier_down_count"), 9);
  EXPECT_THAT(report.nodes[1].counters.at("eth0"), IsEmpty());
  EXPECT_EQ(report.nodes[2].counters.at("GPU 3").at("ecc_corrected"), 12);
  EXPECT_FALSE(report.nodes[2].counters.contains(""));
}

TEST(InspectedPeers, SayNothingOfWhatIsNormal) {
  int number = 0;
  for (const auto& change : std::vector<Change>{
           [](Json&, int, int) {},
           // A port that nobody uses.
           both(setting({1}, "mlx5_2", "speed_mbps", 2500),
                rising("mlx5_2", "link_downed", 3, always_on_n1)),
           // The cable is in the other socket.
           both(setting({1}, "mlx5_1", "link", "down"), setting({1}, "mlx5_2", "link", "up")),
           // Other hardware, which Slurm gives the same type.
           both(setting({0, 1}, "", "gpu_device_id", "0x2331"),
                setting({0, 1}, "GPU 3", "nvlinks", 0)),
           // Half of the nodes use the other socket.
           both(setting({0, 1}, "mlx5_1", "link", "down"), setting({0, 1}, "mlx5_2", "link", "up")),
           both(setting({1}, "mlx5_1", "model", "other"),
                setting({1}, "mlx5_1", "speed_mbps", 200000)),
           // Narrow only while idle.
           [](Json&document, int node, int partner) {
             if (node == 1 && partner != 0)
               part_named(document, "GPU 3")["values"]["pcie_width"] = 8;
           },
           rising("mlx5_1", "symbol_error", 3, always_on_n1),
           rising("mlx5_1", "port_rcv_remote_physical_errors", 9000, always_on_n1),
           // Few for an hour.
           both(rising("GPU 3", "pcie_replays", 500, always_on_n1),
                [](Json&document, int, int) { document["seconds"] = 3600; }),
           finding("unknown", "GPU 3", once_on_n1)}) {
    SCOPED_TRACE(number++);
    const auto report = check_inspected(4, change);
    EXPECT_THAT(not_healthy(report), IsEmpty());
    EXPECT_EQ(report.findings.size(), 0U);
    EXPECT_THAT(report.notes, IsEmpty());
    EXPECT_EQ(report.nodes[1].by_test.at("inspect"), NodeVerdict::healthy);
  }
}

TEST(InspectedPeers, BlameNoNodeForWhatSeveralShare) {
  struct Case {
    int nodes;
    Change change;
    const char* note;
  };
  for (const auto& [count, change, note] : std::vector<Case>{
           {2, setting({1}, "eth0", "mtu", 1500),
            "differ in the MTU of eth0: 1500 on n1, 9000 on n0"},
           {4, setting({0, 1}, "", "gpu_driver", "580"), "570.124.06 on n[2-3], 580 on n[0-1]"},
           {4, setting({1}, "mlx5_1", "speed_mbps", 800000), "800000 Mb/s on n1"},
           {4, rising("GPU 3", "software_thermal_samples", 9, everywhere), "rise on n[0-3]"},
           {4, rising("mlx5_1", "port_rcv_errors", 500, everywhere), "rise on n[0-3]"},
           // A bad uplink between n[0-1] and n[2-3].
           {4,
            rising("mlx5_1", "port_rcv_errors", 500,
                   [](int node, int partner) { return node / 2 != partner / 2; }),
            "no single node explains"},
           {4, finding("warning", "/shared data", everywhere),
            "in common, on n[0-3]: /shared data: what"}}) {
    const auto report = check_inspected(count, change);
    EXPECT_THAT(not_healthy(report), IsEmpty()) << note;
    EXPECT_THAT(report.notes, ElementsAre(HasSubstr(note)));
  }
}

TEST(InspectedPeers, NeitherClearNorBlameNodesThatShareADeadOrSlowLink) {
  for (const int count : {4, 8}) {
    for (const auto& change : {setting({0, 1}, "mlx5_1", "link", "down"),
                               setting({0, 1}, "mlx5_1", "speed_mbps", 200000)}) {
      EXPECT_THAT(not_healthy(check_inspected(count, change)),
                  ElementsAre(testing::StartsWith("n0 inconclusive"),
                              testing::StartsWith("n1 inconclusive")));
    }
  }
}

TEST(InspectedPeers, TellAPortThatIsDownOnMostNodesFromASpare) {
  const auto down_on_most = setting({0, 1, 2}, "mlx5_1", "link", "down");
  const auto spare = check_inspected(4, down_on_most, false, {"mlx5_0"});
  EXPECT_EQ(spare.exit_code(), 0);
  EXPECT_THAT(spare.notes, ElementsAre(HasSubstr("link of mlx5_1: down on n[0-2], up on n3")));

  const auto used = check_inspected(4, down_on_most, false, {"mlx5_0", "mlx5_1"});
  EXPECT_EQ(verdicts_in(used), "inconclusive n[0-2]");
  EXPECT_THAT(used.nodes[0].reason, HasSubstr("as on most of its peers, though jobs use it"));

  // On the node itself, only the data that it once received shows that mlx5_2 has a cable.
  auto dead =
      FakeNode(Planted{{"sys/class/infiniband/mlx5_2/ports/1/counters/port_rcv_data", "72"}})
          .watch();
  const auto dead_everywhere = [&](Json& document, int, int) {
    part_named(document, "mlx5_2") = part_named(dead, "mlx5_2");
  };
  EXPECT_EQ(verdicts_in(check_inspected(4, dead_everywhere)), "inconclusive n[0-3]");
  EXPECT_EQ(verdicts_in(check_inspected(1, dead_everywhere)), "inconclusive n0");
}

TEST(InspectedPeers, ClearNoNodeForAFaultThatMostHave) {
  for (const auto& change :
       {setting({0, 1, 2}, "mlx5_1", "speed_mbps", 200000),
        setting({0, 1, 2}, "GPU 3", "pcie_width", 8),
        rising("GPU 3", "hardware_thermal_samples", 2, [](int node, int) { return node < 3; }),
        rising("mlx5_1", "link_downed", 1, [](int node, int) { return node < 3; })})
    EXPECT_EQ(verdicts_in(check_inspected(5, change)), "inconclusive n[0-2]");
}

TEST(InspectedPeers, RemarkOnANodeWithNoPeerOfItsModel) {
  const auto report = check_inspected(4, setting({1}, "", "model", "To be filled by O.E.M."));
  EXPECT_EQ(report.exit_code(), 0);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_THAT(report.findings[0].words, HasSubstr("were not compared"));
}

TEST(InspectedPeers, ClearNoNodeWhoseInspectionIsMissingOrDamaged) {
  for (const auto& left : {Json(), Json{{"schema", 1}, {"node", "n1"}, {"parts", 7}}}) {
    const auto report = check_inspected(4, [&](Json& document, int node, int) {
      if (node == 1) document = left;
    });
    EXPECT_THAT(not_healthy(report),
                ElementsAre(testing::StartsWith(
                    "n1 inconclusive: its workload program left no inspection")));
  }
}

TEST(InspectedPeers, BlameOnlyTheOwnerOfALinkThatDamagesPacketsBothWays) {
  const auto report =
      check_inspected(4, rising("mlx5_1", "port_rcv_errors", 500,
                                [](int node, int partner) { return node == 1 || partner == 1; }));
  EXPECT_THAT(not_healthy(report), ElementsAre(testing::StartsWith("n1 inconclusive")));
  EXPECT_THAT(report.notes, IsEmpty());
}

TEST(InspectedPeers, NeedThreePeersToCallANodeBad) {
  EXPECT_THAT(not_healthy(check_inspected(3, setting({1}, "mlx5_1", "link", "down"))),
              ElementsAre(testing::StartsWith("n1 inconclusive")));
}

TEST(InspectedPeers, OnlyRemarkOnOtherFirmware) {
  const auto report = check_inspected(4, setting({1}, "mlx5_1", "firmware", "28.39"));
  EXPECT_EQ(report.exit_code(), 0);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings[0].words, "firmware 28.39, peers 28.41.1000");
}

TEST(InspectedPeers, NeverCallWhatNoNodeCouldReadHealthy) {
  const auto report = check_inspected(4, finding("unknown", "", everywhere));
  EXPECT_EQ(report.nodes[0].by_test.at("inspect"), NodeVerdict::untested);
  EXPECT_EQ(report.exit_code(), 3);
  EXPECT_THAT(report.notes, SizeIs(1));
}

TEST(InspectedPeers, CallNoNodeOfASharedHostBad) {
  const auto rise = rising("eth0", "carrier_down_count", 1, always_on_n1);
  EXPECT_EQ(check_inspected(4, both(rise, setting({1}, "eth0", "mtu", 1500)), true).exit_code(), 0);
  EXPECT_EQ(check_inspected(4, finding("fault", "GPU 3", everywhere), true).exit_code(), 3);
}

/// A working node's inspection. Its GPU is at the power cap, and its counters creep up by `errors`.
nodes::Inspection inspection_under_load(int errors) {
  const FakeNode node({{"nvml/count", "1"},
                       {"nvml/0/clock_events", "0x4"},
                       {"nvml/0/state", "0"},
                       {"nvml/0/generation", "5"}});
  const auto after = [&](int before) { return std::to_string(before + errors); };
  auto document = node.watch([&](const std::string& /*path*/) {
    node.await_calls("0/generation", 1);
    node.plant({{"nvml/0/corrected", after(12)},
                {"nvml/0/replays", after(900)},
                {"nvml/0/field161", after(5000)},
                {"sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", after(0)},
                {"sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_errors", after(14)},
                {"sys/class/net/eth0/statistics/rx_crc_errors", after(0)}});
  });
  part_named(document, "/shared data")["values"]["free_bytes"] = errors * 1e12;
  return verdict::inspections_from(Json::array({document})).front();
}

TEST(InspectedPeers, RaiseNoAlarmInALargeHealthyFleet) {
  constexpr int count = 4096;
  const auto idle = FakeNode(Planted{{"nvml/count", "1"}}).watch();
  std::array samples{verdict::inspections_from(Json::array({idle})).front(),
                     inspection_under_load(2), inspection_under_load(9)};
  nodes::Fleet fleet{.expected_speeds = {{}}};
  NodeReport report{.types = {{"t"}}};
  for (int node = 0; node < count; ++node) {
    fleet.nodes.push_back({fmt::format("n{}", node)});
    report.nodes.push_back({fleet.nodes.back().name, NodeVerdict::healthy});
  }
  nodes::Inspections inspections(fleet);
  std::vector<nodes::TestResult> tests(1);
  for (int node = 0; node < count; ++node) {
    auto& sample = samples.at(node % samples.size());
    const auto values = [&](const char* part) -> auto& {
      return std::ranges::find(sample.parts, part, &nodes::Inspection::Part::name)->values;
    };
    sample.node = fleet.nodes[node].name;
    // Slurm gives two kinds of server one type, and some cards have been replaced.
    const bool is_older = node >= 3000;
    values("")["model"] = is_older ? "older server" : "server";
    values("GPU 0")["nvlinks"] = is_older ? "12" : "18";
    values("mlx5_0")["speed_mbps"] = is_older ? "200000" : "400000";
    values("mlx5_1")["firmware"] = node % 50 == 0 ? "28.43" : "28.41";
    // Names that few nodes share, for each of which a search of all nodes would take too long.
    sample.parts.push_back({"net", fmt::format("enx{}", node), {{"link", "up"}, {"mtu", "1500"}}});
    sample.parts.push_back({"mount",
                            fmt::format("/mnt/job{}", node / 2),
                            {{"network", "yes"}, {"access", "read-write"}}});
    tests[0] = {{node, node ^ 1}};
    tests[0].inspections.push_back(std::move(sample));
    inspections.add(tests);
    sample = std::move(tests[0].inspections[0]);
    sample.parts.resize(sample.parts.size() - 2);
  }
  inspections.report_on(report);
  nodes::apply_part_findings(report);
  EXPECT_THAT(not_healthy(report), IsEmpty());
  EXPECT_EQ(report.exit_code(), 0);
  EXPECT_THAT(report.notes, IsEmpty());
  // Only the remarks on firmware.
  EXPECT_EQ(report.findings.size(), count / 50 + 1);
}

TEST(CheckInspection, NamesARealMtuAndAGpuWithAnXid) {
  const TempDir scripts;
  const auto boot =
      write_program(scripts / "boot", "#!/bin/sh\n[ $1 != n2 ] || ip link set mgmt0 mtu 1400\n");
  const Rack rack({"--network", "--nodes", "3", "--boot-script", boot});
  const FakeNode node({{"nvml/3/xids", "48"}});
  // Only NVML is a stand-in, and only on n3.
  const auto root = rack.dir() / "n3-root";
  std::filesystem::copy(fake_nvml_folder(), root);
  std::filesystem::copy(node.root() / "nvml", root / "nvml",
                        std::filesystem::copy_options::recursive);
  for (const char* real : {"sys", "proc", "etc"})
    std::filesystem::create_directory_symlink(fmt::format("/{}", real), root / real);
  rack.before_each_rank(
      "[[ $SLURMD_NODENAME != n3 ]] || export "
      "{HPCLAUNCH_INSPECT_ROOT,LD_LIBRARY_PATH}=$BOX/n3-root");
  const auto found =
      rack.check({"--max-rounds", "2", "--option", "min-time=10ms", "--option", "warmup=1"});
  EXPECT_EQ(found.code, 1) << found;
  EXPECT_THAT(reason_of(found, 2), HasSubstr("mgmt0: MTU 1400, peers 1500: set it")) << found;
  EXPECT_THAT(found.report.at("drain").dump(),
              HasSubstr("GPU 3 (serial 1650000000003, 0000:53:00.0): Xid 48"))
      << found;
  EXPECT_THAT(reason_of(found, 1), Not(HasSubstr("MTU"))) << found;
}

}  // namespace
}  // namespace hpclaunch::test
