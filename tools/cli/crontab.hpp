// Crontab lines as text. Pure.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::cli {

/// Five fields or a name such as `@daily`, spaced plainly. Throws `InputError`.
std::string checked_schedule(std::string_view schedule);

/// The schedule for `HH:MM` every day. Throws `InputError`.
std::string daily_schedule(std::string_view time_of_day);

bool fires_at_most_daily(std::string_view schedule);

/// Shell text, quoted by `shell_quote`, as cron must be given it for the shell to get it unchanged.
std::string escape_for_cron(std::string_view command);

/// What each of an entry's lines ends in.
std::string entry_tag(std::string_view name);

/// The table without the lines that end in `tag`, and with `entry` in their place or at the end.
std::string replace_entry(std::string_view table, const std::string& tag, const std::string& entry);

/// The lines of all of hpclaunch's entries.
std::string own_lines(std::string_view table);

}  // namespace hpclaunch::cli
