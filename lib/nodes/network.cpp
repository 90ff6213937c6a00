#include "nodes/network.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "nodes/network_evidence.hpp"
#include "nodes/node_sets.hpp"

namespace hpclaunch::nodes {
namespace {

int rounds_with(const NetworkState& state, const NetworkTest* row) {
  std::set<int> rounds;
  for (const auto& test : state.tests) {
    if (test.network == row) rounds.insert(test.round);
  }
  return static_cast<int>(rounds.size());
}

/// By node: the search has found nothing against it, or against a switch above it.
std::vector<bool> sound_nodes(const NetworkState& state) {
  std::vector<bool> is_sound;
  for (int node = 0; node < std::ssize(state.fleet.nodes); ++node) {
    bool is_good = state.scores.records[node].is_clear();
    for (const auto& fault : state.scores.faults) {
      for (const int top : fault.switches) is_good &= !state.scores.fleet.is_below(node, top);
    }
    is_sound.push_back(is_good);
  }
  return is_sound;
}

/// In the order of `network_tests`.
using NetworkJudges = std::vector<std::unique_ptr<NetworkJudge>>;

NetworkJudges judges_of(const NetworkState& state) {
  NetworkJudges judges;
  auto is_sound = sound_nodes(state);
  for (const auto* row : network_tests) {
    const auto& judge = judges.emplace_back(row->judge(state, is_sound));
    for (int node = 0; node < std::ssize(is_sound); ++node)
      is_sound[node] = is_sound[node] && judge->is_clear(node);
  }
  return judges;
}

/// Tests that share nodes must share a job. Leaves out, for a later round, each test that would
/// make its job too large.
std::vector<TestTarget> fit_into_jobs(const NetworkState& state, std::vector<TestTarget> targets,
                                      int most_nodes) {
  NodeSets joined(state.fleet.nodes.size());
  std::vector<int> sizes(state.fleet.nodes.size(), 1);
  std::vector<TestTarget> kept;
  for (auto& target : targets) {
    std::set<int> roots;
    int most = most_nodes;
    for (const int node : target.members()) {
      roots.insert(joined.root_of(node));
      most = std::min(most, state.largest_job[node]);
    }
    int size = 0;
    for (const int root : roots) size += sizes[root];
    if (size > most && roots.size() > 1) continue;
    for (const int root : roots) joined.merge(*roots.begin(), root);
    sizes[*roots.begin()] = size;
    kept.push_back(std::move(target));
  }
  return kept;
}

void list_tests(const NetworkState& state, NodeReport& report) {
  for (const auto& test : state.tests) {
    NodeTest listed{.round = test.round,
                    .verdict = test.verdict,
                    .reason = test.reason,
                    .suspect_gpus = test.suspect_gpus,
                    .log = test.log};
    listed.name = test.network->name;
    listed.nic = test.nic;
    if (speed_of(test) > 0) listed.metrics[test.network->metric] = speed_of(test);
    if (test.latency_us > 0) listed.metrics[latency_metric] = test.latency_us;
    for (const int node : test.members()) {
      auto& result = report.nodes[node];
      listed.nodes.push_back(result.name);
      result.tests.push_back(report.tests.size());
      if (test.verdict == Verdict::passed && !test.network->judges_each_node)
        result.by_test[listed.name] = NodeVerdict::healthy;
    }
    report.tests.push_back(std::move(listed));
  }
}

/// The next round of the row at `place`. Empty once it has had its rounds, or a later row has
/// begun.
std::vector<TestTarget> plan_row(const NetworkState& state, const NetworkJudges& judges,
                                 std::size_t place) {
  const auto* row = network_tests.at(place);
  const auto has_begun = [&](const NetworkTest* later) { return rounds_with(state, later) > 0; };
  if (rounds_with(state, row) >= row->most_rounds ||
      std::ranges::any_of(std::span(network_tests).subspan(place + 1), has_begun))
    return {};
  return fit_into_jobs(state, judges[place]->plan(), row->most_nodes_in_job);
}

/// Leaves a node `untested` if a test of it did not run when it was last tried, or is the next to
/// come.
void report_missing_tests(const NetworkState& state, const NetworkJudges& judges,
                          NodeReport& report) {
  std::map<int, const NetworkTest*> missing;
  for (const auto& test : state.tests) {
    if (test.network->judges_each_node) continue;
    for (const int node : test.members()) {
      if (is_evidence(test)) missing.erase(node);
      if (!is_evidence(test)) missing[node] = test.network;
    }
  }
  std::vector<TestTarget> next;
  for (std::size_t place = 0; place < judges.size() && next.empty(); ++place) {
    if (!network_tests.at(place)->judges_each_node) next = plan_row(state, judges, place);
  }
  for (const auto& target : next) {
    for (const int node : target.members()) missing[node] = target.network;
  }
  for (const auto& [node, row] : missing) {
    report.findings.push_back({.node = state.fleet.nodes[node].name,
                               .test = row->name,
                               .verdict = NodeVerdict::untested,
                               .words = fmt::format("the test {} is unfinished", row->words)});
  }
}

}  // namespace

std::vector<std::vector<int>> teams_of(const Fleet& fleet, const std::vector<bool>& takes_part) {
  std::map<std::pair<int, int>, std::vector<int>> by_place;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node) {
    const auto& own = fleet.nodes[node];
    if (takes_part[node]) by_place[{own.pool, fleet.has_blocks ? own.leaf : none}].push_back(node);
  }
  std::vector<std::vector<int>> teams;
  for (auto& [place, team] : by_place) {
    std::ranges::stable_sort(team, {}, [&](int node) { return fleet.nodes[node].leaf; });
    teams.push_back(std::move(team));
  }
  return teams;
}

int most_network_rounds() {
  int rounds = 0;
  for (const auto* row : network_tests) rounds += row->most_rounds;
  return rounds;
}

std::vector<TestTarget> plan_network(const NetworkState& state) {
  const auto judges = judges_of(state);
  std::vector<TestTarget> next;
  for (std::size_t place = 0; place < judges.size() && next.empty(); ++place)
    next = plan_row(state, judges, place);
  return next;
}

void report_network(const NetworkState& state, bool is_final, NodeReport& report) {
  const NetworkReport out{report, report.tests.size(), is_final};
  list_tests(state, report);
  const auto judges = judges_of(state);
  for (const auto& judge : judges) judge->report_on(out);
  if (is_final) report_missing_tests(state, judges, report);
}

void report_wrong_values(const Fleet& fleet, const std::vector<TestResult>& tests,
                         NodeReport& report) {
  std::set<std::string> bad;
  for (const auto& node : report.nodes) {
    if (node.verdict == NodeVerdict::wrong) bad.insert(node.name);
  }
  for (const auto& finding : report.findings) {
    if (finding.verdict == NodeVerdict::wrong) bad.insert(finding.node);
  }
  for (const auto& test : tests) {
    if (test.verdict != Verdict::wrong) continue;
    const auto names = names_of(fleet, test.members());
    if (std::ranges::any_of(names, [&](const auto& name) { return bad.contains(name); })) continue;
    for (const auto& name : names) {
      report.findings.push_back({.node = name,
                                 .part = test.nic,
                                 .test = test.network->name,
                                 .words = fmt::format("a test of {} gave a wrong value ({})",
                                                      HostList{names}.to_string(), test.reason),
                                 .next_step = "check them again"});
    }
  }
}

}  // namespace hpclaunch::nodes
