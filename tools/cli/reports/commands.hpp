#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

inline std::vector<Subcommand> report_commands() { return {}; }

}  // namespace hpclaunch::cli
