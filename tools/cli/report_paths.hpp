// `{date}` and `{suite}` in the paths of reports and artifacts.
#pragma once

#include <string>

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

/// With today's local date. Done once, so that a run that passes midnight keeps its files.
Arguments with_date(Arguments arguments);

/// Changes nothing for an empty name.
Arguments with_suite(Arguments arguments, const std::string& suite);

bool has_placeholder(const std::string& path);

}  // namespace hpclaunch::cli
