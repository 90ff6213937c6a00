#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

inline std::vector<Subcommand> history_commands() { return {}; }

}  // namespace hpclaunch::cli
