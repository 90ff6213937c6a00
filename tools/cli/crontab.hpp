// Builds and edits crontab text. Does no I/O.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::cli {

/// Checks a schedule of five fields, or a name such as `@daily`, and returns it with single spaces.
/// Throws `InputError`.
std::string checked_schedule(std::string_view schedule);

/// The schedule for `HH:MM` every day. Throws `InputError`.
std::string daily_schedule(std::string_view time_of_day);

bool fires_at_most_daily(std::string_view schedule);

/// Escapes a command, whose words `shell_quote` has quoted, so that cron passes it to the shell
/// unchanged.
std::string escape_for_cron(std::string_view command);

/// The tag that ends each line of the named entry, by which it is found again.
std::string entry_tag(std::string_view name);

/// The table without the lines that end in `tag`, and with `entry` in their place or at the end.
std::string replace_entry(std::string_view table, const std::string& tag, const std::string& entry);

/// The lines of all of hpclaunch's entries.
std::string own_lines(std::string_view table);

}  // namespace hpclaunch::cli
