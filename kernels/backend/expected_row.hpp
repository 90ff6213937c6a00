// What a row must become in an update, and what went wrong when it did not.
#pragma once

#include "backend/device.hpp"

namespace hpclaunch::workload {

struct ExpectedRow {
  uint32_t row;
  ShardChecksum checksum;
};

/// Names the wrong element, where only one is. The host must be able to read the expected row
/// through `shard`.
Mismatch explain_wrong_row(const Shard& shard, const ExpectedRow& expected_row);

}  // namespace hpclaunch::workload
