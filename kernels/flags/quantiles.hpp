// Medians and quantiles, for the workloads and the launcher. `values` must not be empty. The three
// rules differ on an even count, and stored baselines depend on which one a caller uses.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace hpclaunch {

/// The value that sorting would put at `index`. Reorders `values`.
inline double nth_smallest(std::vector<double>& values, double index) {
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(std::max(index, 0.0));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

/// The nearest-rank rule, with `share` from 0 to 1. Of two middle values, 0.5 gives the lower.
inline double percentile(std::vector<double> values, double share) {
  return nth_smallest(values, std::ceil(share * static_cast<double>(values.size())) - 1);
}

/// The value nearest to `share` of the way from first to last. Of two middle values, 0.5 gives the
/// higher.
inline double quantile(std::vector<double> values, double share) {
  return nth_smallest(values, std::round(share * static_cast<double>(values.size() - 1)));
}

/// The middle value, or the mean of the two middle values.
inline double median_of(std::vector<double> values) {
  const double middle = static_cast<double>(values.size() - 1) / 2;
  return nth_smallest(values, std::floor(middle)) / 2 + nth_smallest(values, std::ceil(middle)) / 2;
}

}  // namespace hpclaunch
