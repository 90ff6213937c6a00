// Infers from a metric's name whether higher or lower is better.
#pragma once

#include <string>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// `neither` unless every word of the name is known and their order can be read in only one way.
/// `is_speed` says that the metric is marked `kind: speed`.
HistoryLimit::Better better_by_name(const std::string& metric, bool is_speed);

}  // namespace hpclaunch
