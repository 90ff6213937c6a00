// Where a command's results go: files, standard output, and the notify command.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

/// Replaces the file in one step, so that a reader never sees a part. `-` is standard output.
/// Throws `Error`.
void write_output(const std::filesystem::path& path, const std::string& text);

constexpr Option full_option{"full", nullptr, "list every job and failure, however many"};

/// A flag for each format of a report, `--full` and `--quiet`.
OptionGroup format_options();

/// Throws `InputError` now for a file of those flags that could not be written later.
void check_outputs(const Arguments& arguments);

/// What reports draw on beside the run's own outcomes.
struct Background {
  History history{};
  std::vector<Artifact> test_files{};
  /// The test files could not be read.
  bool lacks_cases = false;
};

/// As much as the flags call for. What cannot be read is said, and left out.
Background read_background(Run& run, const Report& report, const Arguments& arguments,
                           const std::stop_token& stop);

/// Writes the files, prints the summary and runs `--notify`. Returns `exit_code`, or 3 in place of
/// 0 when one of those failed.
int deliver(const Report& report, const Arguments& arguments, int exit_code,
            const Background& background = {});

}  // namespace hpclaunch::cli
