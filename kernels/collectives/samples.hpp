// The times of one size and placement, over all the cycles of a run. All are in seconds.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "run/session.hpp"

namespace hpclaunch::workload {

/// What one rank measured in one cycle.
struct CycleTimes {
  /// Of each call that was timed alone.
  std::vector<double> singles;
  /// Of all those iterations, with their barriers and checks.
  double wall = 0;
  /// The mean time of one call in the batches, if any were timed.
  std::optional<double> batched;
  int batched_calls = 0;
  bool from_graph = false;
};

struct Timing {
  Placement placement = Placement::out_of_place;
  /// For one call, by rank and over the ranks: from the batches where there were any.
  std::vector<double> rank_means;
  double time = 0;
  double slowest_cycle = 0;
  /// How many calls were timed in each way.
  uint64_t single_calls = 0;
  uint64_t batched_calls = 0;
  bool from_batches = false;
  bool from_graph = false;
  /// Of the single calls. The time of each is the mean over the ranks, as in nccl-tests.
  double mean = 0;
  double least = INFINITY;
  double median = 0;
  double p99 = 0;
  double most = 0;
  double wall = 0;
};

/// Collects the times of the cycles, in memory that does not grow with the length of a soak. Every
/// rank must make the same calls.
class Samples {
 public:
  explicit Samples(Placement placement) { timing_.placement = placement; }

  void add(const Session& session, CycleTimes cycle);
  [[nodiscard]] Timing summarise(const Session& session) const;
  /// This rank's fastest single call.
  [[nodiscard]] double own_least() const { return own_least_; }

 private:
  /// With sums in place of `mean` and `wall`.
  Timing timing_;
  double own_sum_ = 0;
  double own_least_ = INFINITY;
  uint64_t cycles_ = 0;
  /// For the percentiles: one single call in every `stride_`.
  std::vector<double> kept_;
  uint64_t stride_ = 1;
};

}  // namespace hpclaunch::workload
