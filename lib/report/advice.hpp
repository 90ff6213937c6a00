// What to do about a run's failures, from their causes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/report.hpp"

namespace hpclaunch::report {

/// The nodes that a report holds against an attempt.
std::vector<std::string> suspects_of(const Outcome& outcome);

/// Whether its suspects are only where a failure showed first, which says nothing against them.
bool only_failed_first(const Outcome& outcome);

/// A sentence for each cause among the required jobs. Names of nodes go through `escape`.
std::vector<std::string> advice_on(const Report& report, std::string (*escape)(std::string_view));

}  // namespace hpclaunch::report
