// What page/run.js draws, as JSON that is safe inside a script element.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/history.hpp"
#include "hpclaunch/report.hpp"

namespace hpclaunch::report {

/// `jobs` are in the table's order. The first jobs get all their details, while the result fits in
/// `room` bytes. The rest get their main trends and a few log lines or, if those do not fit, only
/// their facts.
std::string run_data(const Report& report, const History& history,
                     const std::vector<const JobReport*>& jobs, std::size_t room);

}  // namespace hpclaunch::report
