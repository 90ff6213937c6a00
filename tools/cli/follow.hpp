// What `submit` and `wait` share: following a run to its report.
#pragma once

#include "cli/arguments.hpp"
#include "cli/session.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

OptionGroup waiting_options();
OptionGroup report_options();

/// Throws `InputError`, so call it before anything is submitted.
WaitOptions wait_options_from(const Arguments& arguments);

/// Copies the run's artifacts to the `--artifacts` folder. False when some could not be copied.
bool fetch_artifacts(Run& run, const Arguments& arguments, const std::stop_token& stop);

/// Submits, waits unless `--detach` was given, and delivers the report. Returns the exit code.
int follow(Run& run, WaitOptions options, const Arguments& arguments, Session& session);

}  // namespace hpclaunch::cli
