// `--help`. The man page and completion, beside it, read the same table of commands.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "cli/arguments.hpp"

namespace hpclaunch::cli {

constexpr std::array<std::pair<int, const char*>, 4> exit_codes{
    {{0, "passed"}, {1, "a job failed"}, {2, "bad input"}, {3, "the cluster gave no verdict"}}};

std::string overview(const std::string& summary, const std::vector<Subcommand>& commands);
std::string help_for(const Subcommand& command);

/// `-c, --cluster C...`
std::string synopsis_of(const Option& option);

}  // namespace hpclaunch::cli
