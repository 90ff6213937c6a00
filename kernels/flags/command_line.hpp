// The program's arguments, and its --help.
#pragma once

#include <string>
#include <vector>

#include "flags/options.hpp"

namespace hpclaunch::workload {

struct CommandLine {
  Options options;
  bool wants_help = false;
  bool wants_version = false;
  /// All that is wrong, each with its fix.
  std::vector<std::string> problems;
};

/// `arguments` leaves out the program's name.
CommandLine parse_command_line(const std::vector<std::string>& arguments);

/// For an unknown or empty workload, the overview.
std::string help_text(const std::string& workload);

}  // namespace hpclaunch::workload
