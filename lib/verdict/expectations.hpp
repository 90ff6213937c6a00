// Measurements held against their limits.
#pragma once

#include "model/records.hpp"

namespace hpclaunch::verdict {

/// Turns a passed outcome into `failed` or `slow` when a metric is missing or outside its limits.
void check_expectations(const Criteria& criteria, Outcome& outcome);

}  // namespace hpclaunch::verdict
