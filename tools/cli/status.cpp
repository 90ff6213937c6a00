#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"

namespace hpclaunch::cli {
namespace {

int run_status(const Arguments& arguments, Session& session) {
  check_outputs(arguments);
  auto run = open_run(arguments, session);
  return deliver(run.status(session.catch_signals()), arguments, 0);
}

}  // namespace

Subcommand status_command() {
  return {"status",
          "Show how a run stands; the latest by default",
          {"status [RUN] [options]"},
          {"status --cluster east", "status nightly-2030-01-31 --cluster east --json -"},
          {cluster_options(),
           {"Options",
            {run_option,
             {"json", "FILE", "write the report as JSON; - is standard output"},
             full_option}}},
          1,
          run_status};
}

}  // namespace hpclaunch::cli
