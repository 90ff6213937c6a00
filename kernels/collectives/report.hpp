// A collective's timings, as nccl-tests' table and as the document's sizes and metrics.
#pragma once

#include "collectives/layout.hpp"
#include "run/session.hpp"

namespace hpclaunch::workload {

/// In seconds. An iteration's time is the mean over the ranks, as in nccl-tests.
struct Timing {
  Placement placement;
  double mean;
  double least;
  double median;
  double p99;
  double most;
  /// For each iteration, with its barrier and checks.
  double wall;
  std::vector<double> rank_means;
  bool from_graph = false;
};

/// Out of place comes first.
std::vector<Placement> placements(Placement choice);

/// Every rank calls it, with its own time for each iteration.
Timing summarise(const Session& session, Placement placement, std::vector<double> seconds,
                 double wall_seconds);

class CollectiveReport {
 public:
  /// Prints the heading.
  explicit CollectiveReport(const Session& session);

  /// `size` is as requested, and names the metrics. They come from the first timing.
  void add(uint64_t size, const Layout& layout, const std::vector<Timing>& timings);

 private:
  const Session& session_;
  std::vector<Json> sizes_;
};

}  // namespace hpclaunch::workload
