// `{date}` and `{suite}` in the paths of reports and artifacts.
#pragma once

#include <string>

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

/// Expands `{date}` to today's local date. Call it once, so that a run that passes midnight keeps
/// its paths.
Arguments with_date(Arguments arguments);

/// Expands `{suite}`. Changes nothing when `suite` is empty.
Arguments with_suite(Arguments arguments, const std::string& suite);

bool has_placeholder(const std::string& path);

}  // namespace hpclaunch::cli
