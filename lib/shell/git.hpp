#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hpclaunch/host.hpp"

namespace hpclaunch {

/// Runs git on this machine, in the checkout that holds `folder`.
CommandResult ask_git(const std::filesystem::path& folder, std::vector<std::string> words);

}  // namespace hpclaunch
