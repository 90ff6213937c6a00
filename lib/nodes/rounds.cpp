#include "nodes/rounds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/strings.hpp"
#include "nodes/findings.hpp"
#include "nodes/judged.hpp"
#include "nodes/node_sets.hpp"
#include "nodes/part_findings.hpp"
#include "nodes/part_rounds.hpp"
#include "nodes/planner.hpp"

namespace hpclaunch::nodes {
namespace {

/// A node is given up once this many of its jobs have not run.
constexpr int most_misses = 3;

bool did_not_run(const TestResult& test) { return test.verdict == Verdict::error; }

}  // namespace

Rounds::Rounds(const Scope& scope, int max_rounds, int largest_job, int min_passes)
    : scope_(scope),
      max_rounds_(max_rounds),
      min_passes_(min_passes),
      misses_(scope.fleet.nodes.size()),
      is_kept_apart_(scope.fleet.nodes.size()),
      has_been_in_a_round_(scope.fleet.nodes.size()) {
  largest_job_.reserve(scope.fleet.nodes.size());
  for (const auto& node : scope.fleet.nodes) {
    largest_job_.push_back(
        std::min(largest_job, scope.pools[node.pool].partition.most_nodes.value_or(largest_job)));
  }
}

void Rounds::set_obstacles(std::map<std::string, std::string> obstacles) {
  obstacles_ = std::move(obstacles);
}

void Rounds::add(const std::vector<Batch>& batches, const RoundResults& results) {
  ++count_;
  bool earns_a_round = std::any_of(results.tests.begin(), results.tests.end(), did_not_run);
  auto first = results.tests.begin();
  for (const auto& batch : batches) {
    const auto end = first + std::min(std::ssize(batch), results.tests.end() - first);
    if (first != end && !results.was_stopped) note_ending(batch, {first, end}, results);
    first = end;
    for (const int node : nodes_in(batch)) {
      earns_a_round |= count_ > 1 && !has_been_in_a_round_[node];
      has_been_in_a_round_[node] = true;
    }
  }
  if (earns_a_round && extra_rounds_ < most_extra_rounds) ++extra_rounds_;
  for (const auto& test : results.tests) {
    // A node that cannot run its test alone would only spoil its partners' tests.
    if (test.is_unsupported && test.part_test.empty() && !test.is_pair())
      misses_[test.first] = most_misses;
    auto& of_nodes = test.part_test.empty() ? tests_ : part_results_;
    (test.network == nullptr ? of_nodes : network_results_).push_back(test);
  }
  obstacles_ = results.obstacles;
  inspections_.add(results.tests);
  for (const auto& [name, why] : results.lost)
    lost_.emplace(name, fmt::format("it was lost in round {}: {}", count_, why));
  for (const auto& [name, why] : results.failed)
    failed_.emplace(name, fmt::format("{}, in round {}", why, count_));
  is_emulated_ |= results.is_emulated;
}

void Rounds::note_ending(const Batch& batch, std::span<const TestResult> tests,
                         const RoundResults& results) {
  bool has_culprit = false;
  bool has_run = false;
  for (const auto& test : tests) {
    if (test.culprit != none) has_culprit = is_kept_apart_[test.culprit] = true;
    has_run |= test.culprit == none && (!did_not_run(test) || test.is_unsupported);
  }
  const auto members = nodes_in(batch);
  const auto is_gone = [&](int node) {
    const auto& name = scope_.fleet.nodes[node].name;
    return results.failed.contains(name) || results.lost.contains(name);
  };
  if (has_run || std::any_of(members.begin(), members.end(), is_gone)) return;
  // The whole job did not run. One busy or broken node can cause that, and so can a limit on a
  // job's size. Smaller jobs get around both.
  const int size = static_cast<int>(members.size());
  const auto& reason = tests.front().reason;
  const bool has_too_many_jobs = text::contains(reason, "JobsPer") ||
                                 text::contains(reason, "JobsLimit") ||
                                 text::contains(reason, "JobLimit");
  for (const int node : members) {
    if (!has_culprit) misses_[node] += size > 2 || has_too_many_jobs ? 1 : most_misses;
    if (!has_too_many_jobs)
      largest_job_[node] = std::min(largest_job_[node], std::max(size / 4, 2));
  }
}

int Rounds::soak_passes() const {
  int passes = 0;
  for (const auto& settings : part_settings_) {
    if (settings.is_soak) passes = std::max(passes, settings.tests.front().passes);
  }
  return passes;
}

std::vector<bool> Rounds::available_nodes() const {
  std::vector<bool> is_available;
  for (int node = 0; node < std::ssize(scope_.fleet.nodes); ++node) {
    const auto& name = scope_.fleet.nodes[node].name;
    is_available.push_back(misses_[node] < most_misses && !obstacles_.contains(name) &&
                           !lost_.contains(name) && !failed_.contains(name));
  }
  return is_available;
}

NetworkState Rounds::network_state(const NodeScores& scores) const {
  return {scope_.fleet, tests_, scores, network_results_, available_nodes(), largest_job_};
}

std::vector<Batch> Rounds::next() const {
  auto targets = network_results_.empty() ? plan_search() : std::vector<TestTarget>();
  if (targets.empty() && tests_network_)
    targets = plan_network(network_state(weigh(scope_.fleet, tests_)));
  return pack(targets);
}

std::vector<TestTarget> Rounds::plan_search() const {
  const auto& fleet = scope_.fleet;
  const int rounds_left = max_rounds_ + extra_rounds_ - count_;
  if (rounds_left + soak_passes() <= 0) return {};
  RoundLimits limits{.is_last = rounds_left == 1};
  limits.min_passes = min_passes_;
  limits.is_available = available_nodes();
  std::vector<TestTarget> targets;
  if (rounds_left > 0) targets = plan_round(fleet, tests_, weigh(fleet, tests_), limits);
  std::erase_if(targets, [&](const TestTarget& target) {
    return target.is_pair() && largest_job_[target.first] < 2;
  });
  for (auto& target : plan_part_tests(fleet, part_settings_, part_results_, limits.is_available))
    targets.push_back(std::move(target));
  return targets;
}

std::vector<Batch> Rounds::pack(const std::vector<TestTarget>& targets) const {
  const auto& nodes = scope_.fleet.nodes;
  // Tests that share a node go in one job. Neighbours share a job.
  NodeSets joined(nodes.size());
  for (const auto& target : targets) {
    for (const int member : target.members()) {
      const int one = joined.root_of(target.first);
      const int other = joined.root_of(member);
      joined.merge(std::min(one, other), std::max(one, other));
    }
  }
  std::map<int, Batch> by_first;
  for (const auto& target : targets) by_first[joined.root_of(target.first)].push_back(target);
  // Only groups with the same pool, block and node that is kept apart can share a job.
  using Kind = std::tuple<int, int, int>;
  std::map<std::tuple<Kind, int, int>, Batch> groups;
  for (auto& [first, group] : by_first) {
    const auto& node = nodes[first];
    Kind kind{node.pool, scope_.pools[node.pool].has_blocks ? node.leaf : none, none};
    for (const auto& target : group) {
      if (crosses_blocks(scope_, target)) std::get<1>(kind) = none;
      for (const int member : target.members()) {
        if (is_kept_apart_[member]) std::get<2>(kind) = member;
      }
    }
    groups[{kind, node.leaf, first}] = std::move(group);
  }
  std::vector<Batch> batches;
  Kind last_kind;
  int size = 0;
  int most = 0;
  for (const auto& [key, group] : groups) {
    const auto members = nodes_in(group);
    int its_most = std::min(largest_job_[members.front()], largest_job_[members.back()]);
    if (const auto* row = group.front().network)
      its_most = std::min(its_most, row->most_nodes_in_job);
    size += static_cast<int>(members.size());
    most = std::min(most, its_most);
    if (size > most || std::get<0>(key) != last_kind) {
      batches.emplace_back();
      last_kind = std::get<0>(key);
      size = static_cast<int>(members.size());
      most = its_most;
    }
    batches.back().insert(batches.back().end(), group.begin(), group.end());
  }
  return batches;
}

std::string Rounds::why_unavailable(int node) const {
  const auto found = obstacles_.find(scope_.fleet.nodes[node].name);
  return found == obstacles_.end() ? "" : found->second;
}

void Rounds::report_on(NodeReport& report, bool is_final) const {
  const auto scores = weigh(scope_.fleet, tests_);
  report_findings(scope_.fleet, tests_, scores, report);
  // If no test passed anywhere, as under a Prolog that always fails, no single node is to blame.
  const bool has_a_pass = std::any_of(tests_.begin(), tests_.end(), [](const TestResult& test) {
    return test.verdict == Verdict::passed;
  });
  for (int node = 0; node < std::ssize(report.nodes); ++node) {
    auto& result = report.nodes[node];
    if (const auto failed = failed_.find(result.name);
        failed != failed_.end() && result.verdict != NodeVerdict::wrong) {
      result.verdict = has_a_pass ? NodeVerdict::failed : NodeVerdict::inconclusive;
      result.reason = failed->second;
      continue;
    }
    if (is_bad(result.verdict)) continue;
    const auto* last = result.tests.empty() ? nullptr : &tests_[result.tests.back()];
    auto hindrance = why_unavailable(node);
    if (last != nullptr && did_not_run(*last) && (hindrance.empty() || last->round == count_))
      hindrance = last->reason;
    if (const auto lost = lost_.find(result.name); lost != lost_.end()) {
      result.verdict = NodeVerdict::inconclusive;
      result.reason = lost->second;
    } else if (result.verdict == NodeVerdict::untested) {
      result.reason = hindrance.empty() ? "the check ended before its turn" : hindrance;
    } else if (result.verdict == NodeVerdict::inconclusive && !hindrance.empty()) {
      result.reason += "; no further test: " + hindrance;
    }
  }
  inspections_.report_on(report);
  if (is_emulated_) report.notes.emplace_back("the GPUs were emulated, so the speeds mean nothing");
  // The rails' metrics must be there when the part tests look for floors that were not measured.
  if (tests_network_) report_network(network_state(scores), is_final, report);
  report_part_tests(scope_.fleet, part_settings_, part_results_, report);
  report_wrong_values(scope_.fleet, network_results_, report);
  apply_part_findings(report);
}

std::vector<std::string> Rounds::unjudged_in(const NodeReport& report, bool is_over) const {
  auto had_all_tests = available_nodes();
  if (!is_over) had_all_tests.assign(had_all_tests.size(), false);
  return unjudged_nodes(report, had_all_tests, is_over ? 0 : min_passes_);
}

}  // namespace hpclaunch::nodes
