// What a row must become in an update, and what went wrong when it did not.
#pragma once

#include "backend/device.hpp"

namespace hpclaunch::workload {

struct RowForecast {
  uint32_t row;
  ShardDigest digest;
};

/// Names the wrong element, where only one is. The host must be able to read the forecast's row
/// through `shard`.
Mismatch explain_missed_forecast(const Shard& shard, const RowForecast& forecast);

}  // namespace hpclaunch::workload
