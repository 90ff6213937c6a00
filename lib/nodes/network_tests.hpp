// The table of the network's tests (docs/check-network.md). The order of their rounds, the jobs'
// scripts, the stored results, `--floor` and the report all follow from the rows.
#pragma once

#include <array>
#include <climits>
#include <memory>
#include <vector>

#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

class NetworkJudge;
struct NetworkState;

/// Each test is one step of a pair's workload, on all the nodes of its `TestTarget`.
struct NetworkTest {
  /// The test's name in reports, in stored rounds, and in the names of its files.
  const char* name;
  const char* metric;
  /// What a progress line says after the count, as in `8 tests through one NIC`.
  const char* words;
  int most_rounds;
  int most_nodes_in_job = INT_MAX;
  /// `--floor` may name the metric. Not so for a speed that depends on how many nodes take part.
  bool takes_floor = false;
  /// A test is one pair with one rank on each node, and gives `latency_metric` too.
  bool is_of_one_nic = false;
  /// The judge gives each node its verdict in `by_test`. Otherwise a node is `healthy` there once
  /// it has passed a test, and `untested` while one is missing.
  bool judges_each_node = false;
  /// Changes a pair's flags into this test's. Null to leave them.
  void (*change_flags)(const Fleet& fleet, const TestTarget& target, Flags& flags) = nullptr;
  /// `is_sound` is by node: no earlier test has found anything against it, or against a switch
  /// above it.
  std::unique_ptr<NetworkJudge> (*judge)(const NetworkState& state,
                                         const std::vector<bool>& is_sound);
};

inline constexpr const char* latency_metric = "latency_us";

/// Each row is defined in the source that plans and judges it.
extern const NetworkTest rails_test;
extern const NetworkTest uplinks_test;
extern const NetworkTest collective_test;

/// In the order in which they run. A test never goes on once a later one has begun.
inline constexpr std::array network_tests{&rails_test, &uplinks_test, &collective_test};

}  // namespace hpclaunch::nodes
