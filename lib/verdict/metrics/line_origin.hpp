// What a program's own words say of who printed a line and when, as in `rank 3, step 20: loss 1.5`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "verdict/metrics/whole_number.hpp"

namespace hpclaunch::metrics {

struct LineOrigin {
  std::optional<std::int64_t> rank{};
  std::optional<std::int64_t> local_rank{};
  /// The other numbered names, such as `node1` or `pid=12`. Empty when there is none.
  std::string worker{};
  /// A hash of the step, iteration and epoch numbers; 0 when there is none.
  std::uint64_t step = 0;
  /// One worker may print many lines in an epoch, and only one in a step.
  bool is_finer_than_epoch = false;
};

/// `value` is the metric's own number, which is no counter.
LineOrigin origin_of(std::string_view line, const Reading& value);

}  // namespace hpclaunch::metrics
