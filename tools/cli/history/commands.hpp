// The commands that look across runs.
#pragma once

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

Subcommand runs_command();
Subcommand history_command();
Subcommand compare_command();
Subcommand accept_command();
Subcommand prune_command();

inline std::vector<Subcommand> history_commands() {
  return {runs_command(), history_command(), compare_command(), accept_command(), prune_command()};
}

}  // namespace hpclaunch::cli
