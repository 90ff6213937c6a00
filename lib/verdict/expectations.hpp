// Measurements held against their limits.
#pragma once

#include "model/records.hpp"

namespace hpclaunch::verdict {

/// Turns a passed outcome into `failed` or `slow` when a metric is missing or outside its limits.
/// `tracks` is as in `Evidence`. Says in `remarks` why a baseline could not be applied.
void check_expectations(const Criteria& criteria, const Tracks& tracks, Outcome& outcome,
                        std::vector<std::string>& remarks);

}  // namespace hpclaunch::verdict
