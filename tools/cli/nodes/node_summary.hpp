// A search for bad nodes, as text for a terminal or a mail.
#pragma once

#include <string>

#include "hpclaunch/nodes.hpp"

namespace hpclaunch::cli {

/// Nodes that were not judged are listed in part, unless `full` is set.
std::string summary_of(const NodeReport& report, bool colour, bool full);

std::string summary_of(const NodeCheckEstimate& estimate);

}  // namespace hpclaunch::cli
