// What the judges of the network's tests share.
#pragma once

#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "nodes/network.hpp"

namespace hpclaunch::nodes {

/// In GB/s; 0 unless the test passed.
inline double speed_of(const TestResult& test) { return std::ranges::max(test.medians); }

/// The test ran, and no fault of a whole node explains how it went.
inline bool is_evidence(const TestResult& test) {
  return test.verdict != Verdict::error && test.culprit == none;
}

/// How many more bad tests than good ones it takes to name a NIC or a leaf. With `suspects` of them
/// in the check, a good one is then named in at most 1 check of 500. `luck` counts the tests
/// between good ones, and is added to a prior of 1 bad test in 20.
inline int tests_to_prove(Counts luck, std::size_t suspects) {
  const double chance = (luck.bad + 1.0) / (luck.good + luck.bad + 20.0);
  const double needed = std::log(0.002 / static_cast<double>(suspects)) / std::log(chance);
  return std::max(3, static_cast<int>(std::ceil(needed)));
}

/// Each once, in Slurm's order.
inline std::vector<std::string> names_of(const Fleet& fleet, const std::vector<int>& nodes) {
  return fleet.hosts(std::set(nodes.begin(), nodes.end())).names;
}

/// Splits the nodes that take part into teams that can share a job: one for each pool, or for each
/// block of a pool. Each team is sorted by leaf.
std::vector<std::vector<int>> teams_of(const Fleet& fleet, const std::vector<bool>& takes_part);

/// The report, in whose `tests` those of the network start at `first_test`.
struct NetworkReport {
  NodeReport& report;
  std::size_t first_test;
  bool is_final;

  /// Turns indices into the network's tests into indices into the report's.
  [[nodiscard]] std::vector<std::size_t> places_of(const std::vector<int>& tests) const {
    std::vector<std::size_t> places;
    for (const int test : std::set(tests.begin(), tests.end()))
      places.push_back(first_test + static_cast<std::size_t>(test));
    return places;
  }
  void mark_slow(const std::vector<int>& tests) const {
    for (const auto place : places_of(tests)) {
      if (report.tests[place].verdict == Verdict::passed)
        report.tests[place].verdict = Verdict::slow;
    }
  }
};

/// What the tests so far show for one row of `network_tests`.
class NetworkJudge {
 public:
  NetworkJudge() = default;
  NetworkJudge(const NetworkJudge&) = delete;
  NetworkJudge& operator=(const NetworkJudge&) = delete;
  virtual ~NetworkJudge() = default;

  /// The next round's tests. Those that share a node run in this order. Empty when no test would
  /// tell more, or the cluster has nothing to test.
  [[nodiscard]] virtual std::vector<TestTarget> plan() const = 0;
  virtual void report_on(const NetworkReport& out) const = 0;
  /// False keeps the node out of the later rows' tests.
  [[nodiscard]] virtual bool is_clear(int /*node*/) const { return true; }
};

/// A row's `judge`.
template <class Judge>
std::unique_ptr<NetworkJudge> make_judge(const NetworkState& state,
                                         const std::vector<bool>& is_sound) {
  return std::make_unique<Judge>(state, is_sound);
}

}  // namespace hpclaunch::nodes
