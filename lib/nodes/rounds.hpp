// The state of a check between rounds: the results so far, and the jobs of the next round. Pure.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "nodes/check_store.hpp"
#include "nodes/inspections.hpp"
#include "nodes/network.hpp"
#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Rounds beyond `max_rounds`, for tests that could not run and nodes that came late.
inline constexpr int most_extra_rounds = 3;

class Rounds {
 public:
  /// `largest_job` is in nodes.
  Rounds(const Scope& scope, int max_rounds, int largest_job, int min_passes = 1);

  void add(const std::vector<Batch>& batches, const RoundResults& results);
  /// Sets why nodes cannot be tested, by name, in place of what the last round found.
  void set_obstacles(std::map<std::string, std::string> obstacles);
  /// By type. Without them, only the search runs.
  void set_part_settings(std::vector<PartSettings> settings) {
    part_settings_ = std::move(settings);
  }
  /// Adds the rounds of network.hpp after all others.
  void test_network() { tests_network_ = true; }

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] const std::vector<TestResult>& tests() const { return tests_; }
  [[nodiscard]] const Inspections& inspections() const { return inspections_; }
  /// The most rounds that the check can take, with the extra ones. A soak's passes and the
  /// network's rounds come on top of `max_rounds`.
  [[nodiscard]] int most_rounds() const {
    return max_rounds_ + most_extra_rounds + soak_passes() +
           (tests_network_ ? most_network_rounds() : 0);
  }
  /// Empty when the search is over.
  [[nodiscard]] std::vector<Batch> next() const;
  /// Fills in the verdicts, and adds notes. The report's `types` must be there. Until
  /// `is_final`, nothing is made of the network's tests that are still to come.
  void report_on(NodeReport& report, bool is_final = true) const;
  /// By name: the nodes of that report whose verdict must not change their status on record.
  /// `is_over` says that the check ran to its end.
  [[nodiscard]] std::vector<std::string> unjudged_in(const NodeReport& report, bool is_over) const;

 private:
  void note_ending(const Batch& batch, std::span<const TestResult> tests,
                   const RoundResults& results);
  [[nodiscard]] int soak_passes() const;
  [[nodiscard]] std::vector<bool> available_nodes() const;
  [[nodiscard]] std::vector<TestTarget> plan_search() const;
  [[nodiscard]] NetworkState network_state(const NodeScores& scores) const;
  [[nodiscard]] std::vector<Batch> pack(const std::vector<TestTarget>& targets) const;
  [[nodiscard]] std::string why_unavailable(int node) const;

  const Scope& scope_;
  int max_rounds_;
  int min_passes_;
  int count_ = 0;
  int extra_rounds_ = 0;
  /// The results of the search. Those of the part tests and of the network are kept apart.
  std::vector<TestResult> tests_;
  std::vector<TestResult> part_results_;
  std::vector<PartSettings> part_settings_;
  std::vector<TestResult> network_results_;
  bool tests_network_ = false;
  std::map<std::string, std::string> obstacles_;
  std::map<std::string, std::string> lost_;
  std::map<std::string, std::string> failed_;
  /// By node: the largest job to put it in, and how often its job never ran.
  std::vector<int> largest_job_;
  std::vector<int> misses_;
  /// By node: it has caused a failure, so it gets jobs of its own and cannot end the tests of
  /// others.
  std::vector<bool> is_kept_apart_;
  std::vector<bool> has_been_in_a_round_;
  bool is_emulated_ = false;
  Inspections inspections_{scope_.fleet};
};

}  // namespace hpclaunch::nodes
