// A metric over the runs, in a few lines of plain text.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/history.hpp"

namespace hpclaunch::cli {

/// At most 80 columns wide. Empty when fewer than two points have the metric.
std::string format_plot(const std::vector<HistoryPoint>& points, const std::string& metric);

}  // namespace hpclaunch::cli
