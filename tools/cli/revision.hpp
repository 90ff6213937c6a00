// Which revision of the code a run tests, from the flags, CI's variables or git.
#pragma once

#include "cli/arguments.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

OptionGroup revision_options();

/// The options, with the revision and the selection filled in.
OpenOptions with_revision(OpenOptions options, const Arguments& arguments);

}  // namespace hpclaunch::cli
