// `report`, `status` and `wait` on a node check. A round's jobs pass whatever their tests find, so
// a round stands for its check.
#pragma once

#include <variant>

#include "cli/arguments.hpp"
#include "cli/session.hpp"
#include "hpclaunch/nodes.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

struct FoundCheck {
  Cluster cluster;
  StoredNodeCheck stored;
};

/// What `RUN` names, or the latest of the runs and checks. Starts catching signals, and sets the
/// session's suite.
std::variant<Run, FoundCheck> open_run_or_check(const Arguments& arguments, Session& session);

/// Follows the rounds for as long as the check's own launcher goes on starting them.
void wait_for_check(FoundCheck& check, WaitOptions options, const Arguments& arguments,
                    Session& session);

/// As `deliver`, with the check's summary and page, and a job for each node in the other formats.
int deliver_check(const FoundCheck& check, const Arguments& arguments, Session& session,
                  int exit_code);

}  // namespace hpclaunch::cli
