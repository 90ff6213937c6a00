#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {
namespace {

/// The jobs that `--job` matches and that have a baseline. If a glob matches none with a baseline,
/// one of its jobs is passed on so that `Run::accept` says why.
std::vector<std::string> jobs_to_accept(const Report& report, const Arguments& arguments) {
  if (!arguments.has("job")) return {};
  std::set<std::string> judged;
  for (const auto& job : report.jobs) {
    if (!job.outcome().baselines.empty()) judged.insert(job.name);
  }
  std::vector<std::string> jobs;
  for (const auto& glob : arguments.values("job")) {
    const auto matches = selected_jobs(report, {glob});
    const auto before = jobs.size();
    std::copy_if(matches.begin(), matches.end(), std::back_inserter(jobs),
                 [&](const std::string& job) { return judged.contains(job); });
    if (jobs.size() == before) jobs.push_back(matches.front());
  }
  return jobs;
}

int run_accept(const Arguments& arguments, Session& session) {
  auto run = open_run(arguments, session);
  const auto report = run.status(session.catch_signals());
  const auto unreadable = run.history(session.catch_signals()).unreadable;
  const auto accepted = run.accept(jobs_to_accept(report, arguments), session.catch_signals());
  auto text = text::one_line(fmt::format(
                  "Run {} is now the baseline of {}{}:", report.run,
                  text::count_of(std::ssize(accepted), "job"),
                  report.branch.empty() ? "" : ", on branch " + report.branch + " alone")) +
              "\n";
  for (const auto& job : accepted) text += fmt::format("  {}\n", text::one_line(job));
  write_to(stdout, text);
  if (!unreadable.empty()) print_message("others may not share this baseline: " + unreadable);
  return 0;
}

}  // namespace

Subcommand accept_command() {
  return {"accept",
          "Make a run's values the baseline, after a deliberate change",
          {"accept [RUN] [options]"},
          {"accept nightly-2030-01-31 --cluster east",
           "accept nightly-2030-01-31 --cluster east --job 'allreduce/*'"},
          {cluster_options(),
           {"Options",
            {run_option,
             {"job", "GLOB", "these jobs; by default those that missed a baseline", true, 'j'}}}},
          1,
          run_accept};
}

}  // namespace hpclaunch::cli
