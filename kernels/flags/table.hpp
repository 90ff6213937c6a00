// The one table of flags, which parsing, checking and --help all read.
#pragma once

#include <string_view>
#include <vector>

#include "flags/flags.hpp"
#include "flags/options.hpp"

namespace hpclaunch::workload {

using FlagValues = std::map<std::string, std::string>;

struct Flag {
  const char* name;
  char letter;  ///< nccl-tests' short flag, or 0.
  unsigned workloads;
  const char* value_name;
  const char* default_value;  ///< Null when there is none.
  const char* help;
  void (*read)(std::string_view text, Options& options);
};

/// Empty for an unknown workload.
std::vector<Flag> flags_of(std::string_view workload);

/// The given values over the defaults. A bad value adds a problem and leaves the default, so the
/// options can still say where to report it.
Options read_options(std::string_view workload, const FlagValues& given,
                     std::vector<FlagProblem>& problems);

}  // namespace hpclaunch::workload
