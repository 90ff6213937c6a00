// The tests of rails, uplinks and all nodes at once, on the made-up cluster of simulation.hpp.
#pragma once

#include <utility>

#include "nodes/network.hpp"
#include "nodes/simulation.hpp"

namespace hpclaunch::test {

class NetworkSimulation {
 public:
  /// The speed and the latency are multiples of a good NIC's.
  struct Nic {
    double speed = 1;
    double latency = 1;
    Verdict verdict = Verdict::passed;
  };

  explicit NetworkSimulation(Simulation& cluster) : cluster_(cluster) {
    for (const auto& node : cluster.fleet.nodes) {
      if (node.leaf != nodes::none) ++cluster.fleet.switches[node.leaf].node_count;
    }
  }

  /// A good pair has a speed of about 100 and a latency of about 10.
  nodes::TestResult run(const nodes::TestTarget& target, int round) {
    nodes::TestResult test{target, round};
    double speed = 100;
    double latency = 10;
    for (const int node : {target.first, target.second}) {
      if (target.network == &nodes::rails_test) {
        const auto nic = nics[{node, target.nic}];
        speed = std::min(speed, 100 * nic.speed);
        latency = std::max(latency, 10 * nic.latency);
        if (nic.verdict != Verdict::passed) test.verdict = nic.verdict;
      } else if (target.network == &nodes::uplinks_test) {
        const double uplink =
            uplinks.try_emplace(cluster_.wiring().nodes[node].leaf, usual_uplink).first->second;
        speed = std::min(speed, 200 * uplink / static_cast<double>(target.members().size()));
      }
    }
    if (test.verdict != Verdict::passed) return test;
    cluster_.fill(test, main_metric(cluster_.fleet, target), speed, 0);
    if (target.network == &nodes::rails_test) test.latency_us = 1 / cluster_.measure(1 / latency);
    return test;
  }

  /// Runs the network's tests after the cluster's search, and adds them to the search's report.
  void check(NodeReport& report) {
    for (auto& test : cluster_.tests) {
      if (test.is_pair()) test.nics = rails;
    }
    const auto scores = weigh(cluster_.fleet, cluster_.tests);
    std::vector<nodes::TestResult> results;
    const nodes::NetworkState state{
        cluster_.fleet,
        cluster_.tests,
        scores,
        results,
        cluster_.available,
        std::vector(cluster_.available.size(), NodeCheckOptions().nodes_per_job)};
    for (auto targets = plan_network(state); !targets.empty(); targets = plan_network(state)) {
      ++rounds;
      for (const auto& target : targets) results.push_back(run(target, cluster_.rounds + rounds));
    }
    report_network(state, true, report);
  }

  std::vector<std::string> rails{"ib0", "ib1"};
  /// By node and rail.
  std::map<std::pair<int, std::string>, Nic> nics;
  /// By leaf: how many nodes' traffic its uplink carries.
  std::map<int, double> uplinks;
  double usual_uplink = 1000;
  int rounds = 0;

 private:
  Simulation& cluster_;
};

}  // namespace hpclaunch::test
