// Quotes text for POSIX shells.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::text {

/// One shell word that means exactly `text`. Plain words stay bare.
std::string shell_quote(std::string_view text);

/// The words, quoted and joined by spaces.
std::string shell_join(const std::vector<std::string>& words);

bool is_variable_name(std::string_view name);

}  // namespace hpclaunch::text
