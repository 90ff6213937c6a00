// Tests pairs of nodes through one NIC at a time, and names the NICs that are slow or dead.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "nodes/rail_evidence.hpp"

namespace hpclaunch::nodes {

/// By pool: the NICs that carried the data in most of the search's pairs, which leaves management
/// and storage ports out, and the rails of the baseline, which may be dead by now. Where none is
/// known, an empty name stands for the choice of NCCL or MPI.
std::map<int, std::vector<std::string>> find_rails(const Fleet& fleet,
                                                   const std::vector<TestResult>& search);

/// The name of one rail's metric among a type's, and so in a baseline: `mlx5_0.rail_busbw`.
std::string metric_of_rail(const std::string& nic, const std::string& metric);

class Rails : public NetworkJudge {
 public:
  /// Nodes that are not sound take part too, since one NIC may be what the search found.
  Rails(const NetworkState& state, const std::vector<bool>& is_sound);

  [[nodiscard]] std::vector<TestTarget> plan() const override;
  /// No rail has left the node in doubt, or worse.
  [[nodiscard]] bool is_clear(int node) const override { return is_clear_[node]; }
  void report_on(const NetworkReport& out) const override;

 private:
  /// One NIC on each node of a team.
  struct Rail {
    std::string nic;
    /// Sorted by leaf.
    std::vector<int> members;
    /// By node: all its tests, those that did not run too.
    std::map<int, std::vector<int>> tests;
    RailEvidence speed;
    RailEvidence latency;
    /// By zone: the tests that show its switch to be bad.
    std::map<int, std::vector<int>> bad_leaves{};
    /// The usual speed of the team's fastest rail.
    double fastest = 0;
    /// How the whole rail misses its baseline or floor, in words. Empty when it does not.
    std::string shortfall{};

    /// It works nowhere, or is slower than the team's other rails.
    [[nodiscard]] bool is_weak() const { return speed.usual() <= fastest * rail_speed.least_share; }
    [[nodiscard]] const std::vector<int>& tests_of(int node) const { return tests.at(node); }
  };
  class Planner;

  void add_team(const std::vector<int>& team, const std::vector<std::string>& nics,
                std::size_t suspects);
  /// Returns the nodes whose bad tests a switch explains.
  [[nodiscard]] std::vector<int> report_switches(const Rail& rail, const NetworkReport& out) const;
  void report_nic(const Rail& rail, int node, const NetworkReport& out) const;
  [[nodiscard]] std::vector<int> fast_nodes_on(const Rail& rail) const;
  void report_rail(const Rail& rail, const NetworkReport& out) const;
  void report_metrics(NodeReport& report) const;

  const NetworkState& state_;
  /// By node: its zone, which is its leaf or, without a topology, the cut-off group that the search
  /// found it in.
  std::vector<int> zones_;
  std::vector<bool> is_clear_;
  std::vector<Rail> rails_;
};

}  // namespace hpclaunch::nodes
