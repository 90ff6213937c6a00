// The entries of a `command` list as one bash text.
#pragma once

#include <string>
#include <vector>

namespace hpclaunch::suite {

/// One entry to a line, such that under `bash -e` an entry that fails ends the text with its exit
/// code. Entries that form one command together, such as a loop or a here-document, count as one.
/// Throws `InputError` when the last of several entries leaves a command open.
std::string join_commands(const std::vector<std::string>& entries);

}  // namespace hpclaunch::suite
