#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

inline std::vector<Subcommand> node_commands() { return {}; }

}  // namespace hpclaunch::cli
