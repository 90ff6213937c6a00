// Where a command's results go: files, standard output, and the notify command.
#pragma once

#include <filesystem>
#include <string>

#include "cli/arguments.hpp"
#include "hpclaunch/report.hpp"

namespace hpclaunch::cli {

/// Replaces the file in one step, so that a reader never sees a part. `-` is standard output.
/// Throws `Error`.
void write_output(const std::filesystem::path& path, const std::string& text);

/// Throws `InputError` now for a `--json` file that could not be written later.
void check_outputs(const Arguments& arguments);

/// Prints the summary, writes `--json` and runs `--notify`. Returns `exit_code`, or 3 in place of 0
/// when one of those failed.
int deliver(const Report& report, const Arguments& arguments, int exit_code);

}  // namespace hpclaunch::cli
