// Turns what ssh and servers say into problems that name their fix.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::ssh {

inline constexpr std::string_view try_openssh = "set `transport: openssh` in the cluster file";

/// The last lines of another program's words, with no control characters for a terminal to obey.
std::string last_words(std::string_view text);

/// `what`, followed by the last words if there are any.
std::string with_words(std::string_view what, std::string_view text);

/// Throws a `Refusal` with the fix if `problem` quotes ssh or libssh on something that a retry
/// cannot mend, and a `Failure` otherwise.
[[noreturn]] void throw_by_wording(const std::string& problem);

}  // namespace hpclaunch::ssh
