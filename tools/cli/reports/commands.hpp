#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

std::vector<Subcommand> report_commands();

}  // namespace hpclaunch::cli
