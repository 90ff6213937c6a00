// Where a command's results go: files, standard output, and the notify command.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/session.hpp"
#include "hpclaunch/nodes.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

/// Replaces the file in one step, so that a reader never sees a part. `-` is standard output.
/// Throws `Error`.
void write_output(const std::filesystem::path& path, const std::string& text);

constexpr Option full_option{"full", nullptr, "list every job and failure, however many"};

constexpr Option notify_option{"notify", "COMMAND", "run this with the JSON report on its input"};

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
  /// The node check that the report stands for, which has a summary and a page of its own.
  std::optional<NodeReport> check{};
};

/// As much as the flags call for. What cannot be read is said, and left out.
Background read_background(Run& run, const Report& report, const Arguments& arguments,
                           const std::stop_token& stop);

/// Writes the files, prints the summary and runs `--notify`. Returns `exit_code`, or 3 in place of
/// 0 when one of those failed.
int deliver(const Report& report, const Arguments& arguments, Session& session, int exit_code,
            const Background& background = {});

/// Runs `--notify`, if given, on the JSON document. False when it failed.
bool notify(const Arguments& arguments, const Report& report, const std::string& json,
            int exit_code, const std::string& error = {});

/// Removes the report files of an earlier command, so that they do not outlast a launcher that is
/// killed, or get among a job's `files`.
void withdraw_reports(const Arguments& arguments, Session& session);

/// Puts the report of a run that has yet to end in their place.
void write_interim_reports(const Report& report, const Arguments& arguments, Session& session);

/// Writes each file of `--flag` for a command that has no result. What cannot be written is
/// removed.
void write_stand_in(const Arguments& arguments, Session& session, const std::string& flag,
                    const std::string& text);

/// A pipe or a device, which cannot be replaced.
bool is_stream(const std::filesystem::path& path);

/// Writes the error as a report in each format asked for, and runs `--notify`.
void deliver_trouble(const Arguments& arguments, Session& session, const Trouble& trouble);

}  // namespace hpclaunch::cli
