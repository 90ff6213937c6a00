#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

std::vector<Subcommand> node_commands();

}  // namespace hpclaunch::cli
