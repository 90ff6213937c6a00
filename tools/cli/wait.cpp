#include "cli/commands.hpp"
#include "cli/follow.hpp"
#include "cli/inputs.hpp"

namespace hpclaunch::cli {
namespace {

int run_wait(const Arguments& arguments, Session& session) {
  const auto options = wait_options_from(arguments);
  auto run = open_run(arguments, session);
  return follow(run, options, arguments, session);
}

}  // namespace

Subcommand wait_command() {
  return {"wait",
          "Follow a run to its end, and submit what is left of it",
          {"wait [RUN] [options]"},
          {"wait --cluster east",
           "wait nightly-2030-01-31 --cluster east --deadline 6h --json report.json"},
          {cluster_options(), {"Run", {run_option}}, waiting_options(), report_options()},
          1,
          run_wait};
}

}  // namespace hpclaunch::cli
