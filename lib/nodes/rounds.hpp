// The rounds of one check, as its records tell them: what is known, and what comes next. Pure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "nodes/evidence.hpp"
#include "nodes/ledger.hpp"

namespace hpclaunch::nodes {

/// Rounds beyond `max_rounds`, for tests that could not run and nodes that came late.
inline constexpr int most_extra_rounds = 3;

class Rounds {
 public:
  /// `largest_job` is in nodes.
  Rounds(const Scope& scope, int max_rounds, int largest_job);

  void add(const std::vector<Batch>& batches, const RoundResults& results);
  /// Replaces those that the last round left.
  void set_obstacles(std::map<std::string, std::string> obstacles);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] const std::vector<Test>& tests() const { return tests_; }
  /// Empty when the search is over.
  [[nodiscard]] std::vector<Batch> next() const;
  /// Fills in the verdicts, and adds notes. The report's `types` must be there.
  void report_on(NodeReport& report) const;

 private:
  void note_job_that_never_ran(const Batch& batch, const std::string& reason);
  [[nodiscard]] std::vector<Batch> pack(const std::vector<Trial>& trials) const;
  [[nodiscard]] std::string why_unavailable(int node) const;

  const Scope& scope_;
  int max_rounds_;
  int count_ = 0;
  int extra_rounds_ = 0;
  std::vector<Test> tests_;
  std::map<std::string, std::string> obstacles_;
  std::map<std::string, std::string> lost_;
  /// By node: the largest job to put it in, and how often its job never ran.
  std::vector<int> largest_job_;
  std::vector<int> misses_;
  std::vector<bool> has_been_in_a_round_;
  bool is_emulated_ = false;
};

}  // namespace hpclaunch::nodes
