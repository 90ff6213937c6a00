// A report as text.
#pragma once

#include <string>

#include "hpclaunch/report.hpp"

namespace hpclaunch::cli {

/// A table of the jobs; then for each that did not pass, its reason, the end of its log and the
/// command that runs it again; then the totals.
std::string format_summary(const Report& report, bool colour);

/// The figures that matter most, with their units; empty when there are none.
std::string throughput_of(const Outcome& outcome);

/// `3 passed, 1 failed`.
std::string count_verdicts(const std::vector<Verdict>& verdicts);

}  // namespace hpclaunch::cli
