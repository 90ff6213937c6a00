// What page/run.js draws, as JSON that is safe inside a script element.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/history.hpp"
#include "hpclaunch/report.hpp"

namespace hpclaunch::report {

/// `jobs` are in the table's order. The first get all their details, for as long as the whole stays
/// within `room` bytes; the rest get their main trends and a few lines of log, or at worst only
/// their facts.
std::string run_data(const Report& report, const History& history,
                     const std::vector<const JobReport*>& jobs, std::size_t room);

}  // namespace hpclaunch::report
