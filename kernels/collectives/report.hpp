// A collective's timings, as nccl-tests' table and as the document's sizes and metrics.
#pragma once

#include "collectives/groups.hpp"
#include "collectives/layout.hpp"
#include "collectives/samples.hpp"
#include "run/session.hpp"

namespace hpclaunch::workload {

/// Out of place comes first.
std::vector<Placement> placements(Placement choice);

class CollectiveReport {
 public:
  /// Prints the heading.
  explicit CollectiveReport(const Session& session);

  /// `size` is as requested, and names the metrics. They come from the first timing.
  void add(uint64_t size, const Layout& layout, const std::vector<Timing>& timings);
  /// These two take the largest size's first timing.
  void add_groups(const std::vector<RankGroup>& groups, const Layout& layout,
                  const Timing& timing) const;
  void add_soak(uint64_t cycles, double seconds, const Layout& layout, const Timing& timing) const;

 private:
  const Session& session_;
  std::vector<Json> sizes_;
};

}  // namespace hpclaunch::workload
