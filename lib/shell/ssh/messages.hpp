// Turns the output of ssh and of servers into error messages that name the fix.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::ssh {

inline constexpr std::string_view try_openssh = "set `transport: openssh` in the cluster file";

/// The last 2,000 bytes of another program's output, without control characters that a terminal
/// would act on.
std::string printable_tail(std::string_view text);

/// `what`, followed by `printable_tail(text)` if that is not empty.
std::string with_output(std::string_view what, std::string_view text);

/// Throws a `Refusal` with the fix if `problem` quotes ssh or libssh on something that a retry
/// cannot mend, and a `Failure` otherwise.
[[noreturn]] void throw_failure_or_refusal(const std::string& problem);

}  // namespace hpclaunch::ssh
