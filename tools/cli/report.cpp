#include "cli/commands.hpp"
#include "cli/follow.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"

namespace hpclaunch::cli {
namespace {

int run_report(const Arguments& arguments, Session& session) {
  check_outputs(arguments);
  auto run = open_run(arguments, session);
  const auto stop = session.catch_signals();
  const auto report = run.status(stop);
  int exit_code = is_final(report.verdict()) ? report.exit_code() : 3;
  if (arguments.has("artifacts") && !fetch_artifacts(run, arguments, stop) && exit_code == 0)
    exit_code = 3;
  const auto background = read_background(run, report, arguments, stop);
  return deliver(report, arguments, session.signal_exit_code().value_or(exit_code), background);
}

}  // namespace

Subcommand report_command() {
  return {"report",
          "Report on a stored run, in any format; the latest by default",
          {"report [RUN] [options]"},
          {"report --cluster east --html report.html",
           "report nightly-2030-01-31 --cluster east --junit junit.xml --markdown -"},
          {cluster_options(),
           {"Run", {run_option, {"artifacts", "DIR", "also copy the jobs' artifacts there"}}},
           format_options()},
          1,
          run_report};
}

}  // namespace hpclaunch::cli
