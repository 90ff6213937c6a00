// Marks each test as good or bad against the thresholds of its type. scores.cpp then works out
// which node or switch is to blame. Pure.
#pragma once

#include <array>
#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Ways for a test to go badly, each with its own luck. A broken test counts for all.
enum Flaw { any_flaw, very_slow, stall, breakage };
inline constexpr std::array all_flaws{any_flaw, very_slow, stall, breakage};
template <class T>
using ByFlaw = std::array<T, all_flaws.size()>;

class Marking {
 protected:
  /// Fills in the thresholds, the marks, and each node's list of tests.
  Marking(const Fleet& fleet, const std::vector<TestResult>& tests);

  [[nodiscard]] int type_of(int node) const { return fleet_.nodes[node].type; }
  [[nodiscard]] bool is_bad_test(int index) const;
  [[nodiscard]] bool has_flaw(int index, Metric metric, Flaw flaw) const;
  [[nodiscard]] int count_flawed(const std::vector<int>& tests, Metric metric, Flaw flaw) const;
  /// Luck lets a steady fault through a test now and then.
  [[nodiscard]] NodeVerdict verdict_for(const std::vector<int>& proof, Metric metric,
                                        int good) const;

  const Fleet& fleet_;
  const std::vector<TestResult>& tests_;
  NodeScores scores_;

 private:
  [[nodiscard]] Mark mark_for(const TestResult& test, Metric metric) const;
  /// Where nodes share a machine, release 0.1.0 let a test wait 10 ms for a CPU, and retested only
  /// what was slower still. Its tests have no means.
  [[nodiscard]] bool was_excused_by_its_release(const TestResult& test, Metric metric) const;
};

}  // namespace hpclaunch::nodes
