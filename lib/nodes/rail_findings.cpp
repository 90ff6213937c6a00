// Puts what the rails' tests showed into the report.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "flags/quantiles.hpp"
#include "nodes/rails.hpp"

namespace hpclaunch::nodes {
namespace {

/// A rail below this share of the fastest is far behind: if one of its NICs keeps up, that is no
/// luck.
constexpr double far_behind = 0.6;

std::string rail_name(const std::string& nic) {
  return nic.empty() ? "the network" : "rail " + nic;
}

/// How most of these tests ended, and the words for it.
std::pair<NodeVerdict, std::string> symptom_in(const std::vector<TestResult>& tests,
                                               const std::vector<int>& bad, double usual) {
  std::vector<double> speeds;
  const TestResult* broken = nullptr;
  for (const int index : bad) {
    if (tests[index].verdict == Verdict::passed) {
      speeds.push_back(speed_of(tests[index]));
    } else if (broken == nullptr || broken->verdict != Verdict::wrong) {
      broken = &tests[index];
    }
  }
  if (broken == nullptr || 2 * speeds.size() > bad.size()) {
    const double speed = quantile(speeds, 0.5);
    return {NodeVerdict::slow,
            fmt::format("rail_busbw {:.3g} GB/s, peers {:.3g}{}", speed, usual,
                        speed > usual * rail_speed.least_share ? ", and below the floor" : "")};
  }
  const auto verdict = broken->verdict == Verdict::wrong  ? NodeVerdict::wrong
                       : broken->verdict == Verdict::hung ? NodeVerdict::hung
                                                          : NodeVerdict::failed;
  return {verdict, broken->reason};
}

std::string partners_in(const NetworkState& state, int node, const std::vector<int>& tests) {
  std::vector<int> partners;
  partners.reserve(tests.size());
  for (const int index : tests) partners.push_back(state.tests[index].partner_of(node));
  return fmt::format("in {} test{} with {}", tests.size(), tests.size() == 1 ? "" : "s",
                     HostList{names_of(state.fleet, partners)}.to_string());
}

}  // namespace

std::vector<int> Rails::report_switches(const Rail& rail, const NetworkReport& out) const {
  std::vector<int> explained;
  const auto add = [&](const std::vector<int>& nodes, const std::vector<int>& proof) {
    const int leaf = state_.fleet.nodes[nodes.front()].leaf;
    out.report.fabric.push_back(
        {leaf == none ? std::vector<std::string>() : std::vector{state_.fleet.switches[leaf].name},
         names_of(state_.fleet, nodes),
         fmt::format("{} is bad on all nodes {}: {}: check the switch that those NICs share",
                     rail_name(rail.nic),
                     leaf == none ? "in a row" : "of " + state_.fleet.switches[leaf].name,
                     symptom_in(state_.tests, proof, rail.speed.usual()).second),
         out.places_of(proof)});
    explained.insert(explained.end(), nodes.begin(), nodes.end());
  };
  for (const auto& [zone, proof] : rail.bad_leaves) {
    auto nodes = rail.members;
    std::erase_if(nodes, [&, own = zone](int node) { return zones_[node] != own; });
    add(nodes, proof);
  }
  // Without a topology, three bad NICs in a row are taken to share a switch.
  const auto is_in_row = [&](int node) {
    return zones_[node] == none && !rail.speed.of(node).bad.empty() &&
           !rail.bad_leaves.contains(none);
  };
  for (auto start = rail.members.begin(); start != rail.members.end();) {
    const std::vector row(start, std::find_if_not(start, rail.members.end(), is_in_row));
    start += std::max<std::ptrdiff_t>(std::ssize(row), 1);
    std::vector<int> proof;
    int named = 0;
    for (const int node : row) {
      const auto& own = rail.speed.of(node).proof;
      proof.insert(proof.end(), own.begin(), own.end());
      named += rail.speed.is_named(node) ? 1 : 0;
    }
    if (named >= 3) add(row, proof);
  }
  return explained;
}

void Rails::report_nic(const Rail& rail, int node, const NetworkReport& out) const {
  const auto& tests = state_.tests;
  const auto add = [&](NodeVerdict verdict, std::string words, const char* next_step) {
    out.report.findings.push_back({.node = state_.fleet.nodes[node].name,
                                   .part = rail.nic,
                                   .test = rails_test.name,
                                   .verdict = verdict,
                                   .words = std::move(words),
                                   .next_step = next_step});
  };
  const auto& speed = rail.speed.of(node);
  if (rail.speed.is_named(node)) {
    const auto [verdict, words] = symptom_in(tests, speed.proof, rail.speed.usual());
    add(verdict, fmt::format("{}, {}", words, partners_in(state_, node, speed.proof)),
        verdict == NodeVerdict::slow
            ? "check its rate, and its PCIe link and that of any GPU beside it; then swap the cable"
            : "check its cable and its switch port, then swap the NIC");
  } else if (rail.latency.is_named(node) && speed.is_clear) {
    const auto& late = rail.latency.of(node);
    add(NodeVerdict::slow,
        fmt::format("latency {:.4g} us, peers {:.4g}, {}", 1 / late.best, 1 / rail.latency.usual(),
                    partners_in(state_, node, late.proof)),
        "compare its firmware, its power saving and its switch port with its peers'");
    out.mark_slow(late.proof);
  } else if (!speed.bad.empty() && rail.speed.usual() > 0) {
    add(NodeVerdict::inconclusive,
        fmt::format("{}, {}, which may be the fault of a partner or a switch",
                    symptom_in(tests, speed.bad, rail.speed.usual()).second,
                    partners_in(state_, node, speed.bad)),
        "check it again beside more nodes of its switch");
  } else if (speed.bad.empty() && !speed.is_clear && out.is_final) {
    const auto& own = rail.tests_of(node);
    // With no part named, the finding is printed once for all of the node's NICs.
    out.report.findings.push_back({.node = state_.fleet.nodes[node].name,
                                   .part = own.empty() ? "" : rail.nic,
                                   .test = rails_test.name,
                                   .verdict = NodeVerdict::untested,
                                   .words = own.empty() ? "its NICs were not tested one by one"
                                            : speed.good > 0
                                                ? "it had only one test, which may have been lucky"
                                                : "not tested: " + tests[own.back()].reason});
  }
}

/// The nodes of the rail's pool on which its NIC keeps up with the team's fastest rail.
std::vector<int> Rails::fast_nodes_on(const Rail& rail) const {
  const auto pool_of = [&](const Rail& one) { return state_.fleet.nodes[one.members[0]].pool; };
  std::vector<int> fast;
  for (const auto& other : rails_) {
    if (other.nic != rail.nic || pool_of(other) != pool_of(rail)) continue;
    std::ranges::copy_if(other.members, std::back_inserter(fast), [&](int node) {
      return other.speed.of(node).best > rail.fastest * rail_speed.least_share;
    });
  }
  std::ranges::sort(fast);
  return fast;
}

/// Reports a rail that is dead or slow as a whole. That blames no node.
void Rails::report_rail(const Rail& rail, const NetworkReport& out) const {
  const auto add = [&](int node, NodeVerdict verdict, const std::string& words) {
    out.report.findings.push_back({.node = state_.fleet.nodes[node].name,
                                   .part = rail.nic,
                                   .test = rails_test.name,
                                   .verdict = verdict,
                                   .words = words,
                                   .next_step = "check that rail's switches and settings"});
  };
  const auto nodes = HostList{names_of(state_.fleet, rail.members)}.to_string();
  const double usual = rail.speed.usual();
  if (usual <= 0) {
    bool is_noted = false;
    for (const int node : rail.members) {
      const auto& bad = rail.speed.of(node).bad;
      if (bad.empty()) continue;
      add(node, NodeVerdict::untested, "no test through it passed on any node");
      if (std::exchange(is_noted, true)) continue;
      out.report.notes.push_back(fmt::format("no test of {} alone passed on {}: {}",
                                             rail_name(rail.nic), nodes,
                                             state_.tests[bad.back()].reason));
    }
    return;
  }
  if (rail.is_weak()) {
    out.report.notes.push_back(fmt::format(
        "{} reaches {:.3g} GB/s on most of {}, and another rail {:.3g}; if they should be equal, "
        "check its switches",
        rail_name(rail.nic), usual, nodes, rail.fastest));
  }
  // A rail may be slower than the others by design, but hardly if it keeps up on some nodes.
  const auto fast = usual < rail.fastest * far_behind ? fast_nodes_on(rail) : std::vector<int>();
  if (fast.empty() && rail.shortfall.empty()) return;
  const auto words =
      fast.empty()
          ? "the whole rail is slow: " + rail.shortfall
          : fmt::format("rail_busbw is {:.3g} GB/s on most nodes, but about {:.3g} on {}", usual,
                        rail.fastest,
                        text::shorten(HostList{names_of(state_.fleet, fast)}.to_string(), 80));
  for (const int node : rail.members) {
    if (rail.speed.of(node).is_clear && !std::ranges::binary_search(fast, node))
      add(node, NodeVerdict::inconclusive, words);
  }
}

/// Gives each NIC its own value, each node its slowest NIC, and each type its rails' usual values.
void Rails::report_metrics(NodeReport& report) const {
  const std::string speed_metric = rails_test.metric;
  std::map<std::pair<int, std::string>, std::vector<double>> of_types;
  for (const auto& rail : rails_) {
    const auto add_usual = [&](const std::string& metric, double value) {
      const int type = state_.fleet.nodes[rail.members.front()].type;
      of_types[{type, metric_of_rail(rail.nic, metric)}].push_back(value);
    };
    if (rail.speed.usual() > 0) add_usual(speed_metric, rail.speed.usual());
    if (rail.latency.usual() > 0) add_usual(latency_metric, 1 / rail.latency.usual());
    for (const int node : rail.members) {
      const double speed = rail.speed.of(node).value;
      if (speed <= 0) continue;
      auto& result = report.nodes[node];
      auto& slowest = result.metrics.try_emplace(speed_metric, speed).first->second;
      slowest = std::min(slowest, speed);
      if (rail.nic.empty()) continue;
      NodePart part{.node = result.name, .name = rail.nic, .metrics = {{speed_metric, speed}}};
      if (const double best = rail.latency.of(node).best; best > 0)
        part.metrics[latency_metric] = 1 / best;
      report.parts.push_back(std::move(part));
    }
  }
  for (const auto& [key, of_teams] : of_types)
    report.types[key.first].metrics[key.second] = quantile(of_teams, 0.5);
}

void Rails::report_on(const NetworkReport& out) const {
  std::set<int> said_untested;
  for (const auto& rail : rails_) {
    const auto explained = report_switches(rail, out);
    for (const int node : rail.members) {
      auto& result = out.report.nodes[node];
      const auto& speed = rail.speed.of(node);
      auto& verdict =
          result.by_test.try_emplace(rails_test.name, NodeVerdict::untested).first->second;
      if (speed.is_clear) verdict = NodeVerdict::healthy;
      out.mark_slow(speed.bad);
      if (std::ranges::count(explained, node) > 0) continue;
      if (!rail.tests_of(node).empty() || said_untested.insert(node).second)
        report_nic(rail, node, out);
    }
    report_rail(rail, out);
  }
  report_metrics(out.report);
}

}  // namespace hpclaunch::nodes
