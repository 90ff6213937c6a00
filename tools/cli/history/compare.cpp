#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/layout.hpp"
#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "cli/history/common.hpp"
#include "cli/inputs.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {
namespace {

constexpr std::size_t most_rows_of_a_kind = 20;

std::string left_out_line(std::size_t count, const char* what) {
  return count == 0 ? "" : fmt::format("{} more {} not shown; --all shows them.\n", count, what);
}

/// Jobs with the same change, such as a new image, share a row. Changes of nodes come last.
std::string format_changes(const std::vector<Change>& changes, bool all) {
  if (changes.empty()) return "No change in commit, verdicts, shapes, images, versions or nodes.\n";
  // The keys are text, so that the jobs' names in them sort by their numbers.
  std::map<std::string, std::vector<const Change*>, text::NaturalOrder> groups;
  for (const auto& change : changes) {
    const auto& [job, what, before, after] = change;
    groups[text::join({what == "nodes" ? "b" : "a", what, all || what == "verdict" ? job : "",
                       before, after},
                      "\n")]
        .push_back(&change);
  }
  std::vector<TableRow> rows{{{"WHAT", "JOB", "CHANGE"}}};
  std::map<std::string, std::size_t> shown;
  std::size_t left_out = 0;
  for (const auto& [key, jobs] : groups) {
    const auto& [job, what, before, after] = *jobs.front();
    if (!all && ++shown[what] > most_rows_of_a_kind) {
      left_out += jobs.size();
      continue;
    }
    rows.push_back({{what, jobs.size() > 1 ? text::count_of(std::ssize(jobs), "job") : or_dash(job),
                     fmt::format("{} -> {}", before.empty() ? "(none)" : before,
                                 after.empty() ? "(none)" : after)}});
  }
  return format_table(std::move(rows)) + left_out_line(left_out, "changes");
}

/// No value when a side is missing or the first is zero.
std::optional<double> percent_of(const MetricChange& change) {
  if (!change.before || !change.after || *change.before == 0) return std::nullopt;
  return (*change.after - *change.before) / std::abs(*change.before) * 100;
}

/// Largest change first.
std::string format_metrics(std::vector<MetricChange> metrics, bool all) {
  const auto count = metrics.size();
  std::ranges::stable_sort(metrics, std::greater(), [](const MetricChange& change) {
    return std::abs(percent_of(change).value_or(0));
  });
  if (!all) {
    std::erase_if(metrics, [](const auto& change) { return text::contains(change.metric, "@"); });
    metrics.resize(std::min(metrics.size(), most_rows_of_a_kind));
  }
  std::vector<TableRow> rows{{{"JOB", "METRIC", "BEFORE", "AFTER", "CHANGE"}}};
  for (const auto& change : metrics) {
    const auto percent = percent_of(change);
    rows.push_back(
        {{change.job, change.metric, value_or_dash(change.before), value_or_dash(change.after),
          percent ? fmt::format("{:+.1f}%", *percent) : ""}});
  }
  return format_table(std::move(rows)) + left_out_line(count - metrics.size(), "metrics");
}

std::string format_comparison(const Comparison& comparison, bool all) {
  return format_line("From run {} to run {}", comparison.before, comparison.after) + "\n" +
         format_changes(comparison.changes, all) +
         (comparison.metrics.empty() ? "" : "\n" + format_metrics(comparison.metrics, all));
}

int run_compare(const Arguments& arguments, Session& session) {
  const auto clusters = clusters_from(arguments, session);
  auto options = history_options_from(arguments, session);
  const auto report_of = [&](const std::string& run) {
    return Run::open(clusters, run, options.stop).status(options.stop);
  };
  std::vector<Report> reports;
  reports.reserve(arguments.positional.size());
  for (const auto& run : arguments.positional) reports.push_back(report_of(run));
  if (reports.size() < 2) {
    if (!reports.empty() && options.suite.empty()) options.suite = reports.front().suite;
    const auto runs = runs_of_latest_suite(clusters, options);
    if (reports.empty() && runs.size() > 1) reports.push_back(report_of(runs[1].run));
    if (reports.empty() || reports.front().run == runs.front().run) {
      throw InputError(fmt::format("run \"{}\" is the {} of its suite; name two runs to compare",
                                   runs.front().run, runs.size() > 1 ? "latest" : "only one"));
    }
    reports.push_back(report_of(runs.front().run));
  }
  const auto comparison = compare(reports[0], reports[1]);
  show(arguments, to_json(comparison), format_comparison(comparison, arguments.has("all")));
  return 0;
}

}  // namespace

Subcommand compare_command() {
  return {"compare",
          "Show what changed between two runs; the last two by default",
          {"compare [BEFORE [AFTER]] [options]"},
          {"compare nightly-2030-01-30 nightly-2030-01-31 --cluster east",
           "compare --cluster east --suite nightly --all"},
          {cluster_options(),
           {"Options",
            {{"all", nullptr, "every change, and the metrics of every size"},
             {"suite", "NAME", "take the runs that are not named from this suite"},
             json_document_option}}},
          2,
          run_compare};
}

}  // namespace hpclaunch::cli
