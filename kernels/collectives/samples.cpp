#include "collectives/samples.hpp"

#include <algorithm>

namespace hpclaunch::workload {

void Samples::add(const Session& session, CycleTimes cycle) {
  constexpr size_t most_kept = 100'000;
  while (kept_.size() > most_kept) {
    for (size_t i = 0; 2 * i < kept_.size(); ++i) kept_[i] = kept_[2 * i];
    kept_.resize((kept_.size() + 1) / 2);
    stride_ *= 2;
  }
  std::vector<double>& times = cycle.singles;
  own_least_ = std::min(own_least_, percentile(times, 0));
  const double own_time = cycle.batched.value_or(mean(times));
  own_sum_ += own_time;
  ++cycles_;

  times.push_back(own_time);
  session.average(times);
  timing_.slowest_cycle = std::max(timing_.slowest_cycle, times.back());
  times.pop_back();
  for (const double seconds : times) {
    timing_.mean += seconds;
    timing_.least = std::min(timing_.least, seconds);
    timing_.most = std::max(timing_.most, seconds);
    if (timing_.single_calls++ % stride_ == 0) kept_.push_back(seconds);
  }
  timing_.wall += cycle.wall;
  timing_.batched_calls += static_cast<uint64_t>(cycle.batched_calls);
  timing_.from_batches = cycle.batched.has_value();
  timing_.from_graph = cycle.from_graph;
}

Timing Samples::summarise(const Session& session) const {
  Timing timing = timing_;
  timing.rank_means = session.gather_values(own_sum_ / static_cast<double>(cycles_));
  timing.time = mean(timing.rank_means);
  timing.mean /= static_cast<double>(timing.single_calls);
  timing.wall /= static_cast<double>(timing.single_calls);
  timing.median = percentile(kept_, 0.5);
  timing.p99 = percentile(kept_, 0.99);
  return timing;
}

}  // namespace hpclaunch::workload
