#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/containers.hpp"
#include "base/format.hpp"
#include "base/layout.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "cli/history/common.hpp"
#include "cli/history/plot.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/terminal.hpp"
#include "report/verdicts.hpp"

namespace hpclaunch::cli {
namespace {

constexpr std::size_t rows_by_default = 15;

std::span<const HistoryPoint> last_points(const JobHistory& history, std::size_t count) {
  return std::span(history.points).last(std::min(count, history.points.size()));
}

auto metrics_in(std::span<const JobHistory> histories) {
  std::set<std::string, text::NaturalOrder> names;
  for (const auto& history : histories) {
    for (const auto& point : history.points) {
      for (const auto& metric : point.metrics) names.insert(metric.first);
    }
  }
  return names;
}

/// The metric to show by default. Empty for a job that has no metric.
std::string main_metric(const JobHistory& history) {
  const auto judged = std::find_if(history.points.rbegin(), history.points.rend(),
                                   [](const auto& point) { return !point.baselines.empty(); });
  if (judged != history.points.rend()) return judged->baselines.begin()->first;
  const auto names = metrics_in({&history, 1});
  for (const auto& name : names) {
    if (report::headline_rank(name) == 1) return name;
  }
  return names.empty() ? "" : *names.begin();
}

std::string failing_since(const JobHistory& history) {
  const auto& commit = history.first_bad_commit;
  return fmt::format("first bad run {}{}", history.first_bad_run,
                     commit.empty() ? "" : ", commit " + text::short_commit(commit));
}

std::string format_offenders(const std::vector<RepeatOffender>& nodes) {
  constexpr std::size_t most_shown = 10;
  std::string text;
  for (const auto& node : std::span(nodes).first(std::min(nodes.size(), most_shown))) {
    text += fmt::format("Node {} keeps appearing in failures: {} of its {}.\n",
                        text::one_line(node.node), node.failures, text::count_of(node.jobs, "job"));
  }
  if (nodes.size() > most_shown)
    text += fmt::format("So do {} more; --json lists them.\n", nodes.size() - most_shown);
  return text;
}

TableRow row_for(const HistoryPoint& point, const std::string& metric) {
  TableRow row{{point.run, std::string(to_string(point.verdict)),
                text::local_time("%F", point.created), or_dash(text::short_commit(point.commit))},
               point.verdict};
  if (point.accepted) row.cells[1] += ", accepted";
  if (!metric.empty()) {
    const auto baseline = value_in(point.baselines, metric).value_or(Baseline{});
    row.cells.push_back(value_or_dash(value_in(point.metrics, metric)));
    row.cells.push_back(value_or_dash(baseline.value));
  }
  row.cells.push_back(text::shorten(HostList{point.nodes}.to_string(), 24));
  return row;
}

std::string format_job(const JobHistory& history, std::string metric, std::size_t most_rows,
                       bool colour) {
  auto text = format_line("Job {} of suite {} on {}: {}", history.job, history.suite,
                          history.cluster, text::count_of(std::ssize(history.points), "run"));
  if (!history.shape.empty()) text += format_line("Shape: {}", history.shape);
  if (history.points.empty())
    return text + "Its runs are unfinished, drills, emulated or off the main line.\n";
  if (metric.empty()) metric = main_metric(history);
  if (const auto plot = format_plot(history.points, metric); !plot.empty())
    text += fmt::format("\n{}\n{}", text::one_line(metric), plot);

  std::vector<TableRow> rows{{{"RUN", "VERDICT", "DATE", "COMMIT", metric, "BASELINE", "NODES"}}};
  if (metric.empty()) rows.front().cells = {"RUN", "VERDICT", "DATE", "COMMIT", "NODES"};
  for (const auto& point : last_points(history, most_rows)) rows.push_back(row_for(point, metric));
  text += "\n" + format_table(std::move(rows), {.colour = colour});

  std::string notes;
  if (history.points.size() > most_rows)
    notes += fmt::format("The table has the last {} runs; --last gives more.\n", most_rows);
  if (!history.first_bad_run.empty())
    notes += text::one_line("It is failing: " + failing_since(history)) + ".\n";
  if (history.flaky) notes += "It is flaky: it flips between passing and failing.\n";
  notes += format_offenders(history.nodes);
  return notes.empty() ? text : text + "\n" + notes;
}

std::string format_overview(const History& history, const RunSummary& latest, std::size_t runs,
                            bool colour) {
  std::vector<TableRow> rows{{{"JOB", "LAST", "RUNS", ""}}};
  for (const auto& [name, job] : text::in_natural_order(history.jobs)) {
    std::string strip;
    for (const auto& point : last_points(job, runs)) {
      strip += point.accepted                     ? 'A'
               : point.verdict == Verdict::passed ? '.'
               : point.verdict < Verdict::error   ? 'x'
                                                  : '?';
    }
    std::vector<std::string> notes;
    if (job.flaky) notes.emplace_back("flaky");
    if (!job.first_bad_run.empty()) notes.push_back(failing_since(job));
    const auto last = job.points.empty() ? Verdict::pending : job.points.back().verdict;
    rows.push_back({{name, job.points.empty() ? "-" : std::string(to_string(last)), strip,
                     text::join(notes, "; ")},
                    last});
  }
  return fmt::format(
      "{}\n{}\nOldest first: . passed  x failed  A accepted  ? no verdict\n{}",
      format_line("Suite {} on {}, up to run {}", latest.suite, latest.cluster, latest.run),
      format_table(std::move(rows), {.colour = colour}), format_offenders(history.nodes));
}

int count_jobs(const RunSummary& run) {
  int count = 0;
  for (const auto& of_verdict : run.jobs) count += of_verdict.second;
  return count;
}

/// The history of the newest run's jobs. That run may be a rerun of a few, so this adds the jobs of
/// the runs before it, back to the one that has the most.
History history_of_suite(const std::vector<Cluster>& clusters, std::span<const RunSummary> runs,
                         const std::stop_token& stop) {
  const auto largest = std::max_element(runs.begin(), runs.end(), [](const auto& a, const auto& b) {
    return count_jobs(a) < count_jobs(b);
  });
  const auto history_of = [&](const RunSummary& run) {
    return Run::open(clusters, run.run, stop).history(stop);
  };
  auto history = history_of(runs.front());
  for (auto run = runs.begin(); run != largest;) history.jobs.merge(history_of(*++run).jobs);
  return history;
}

int show_overview(const Arguments& arguments, const std::vector<Cluster>& clusters,
                  HistoryOptions options) {
  if (arguments.has("metric")) throw InputError("--metric needs a job: history JOB --metric NAME");
  const auto shown = std::exchange(options.last, std::nullopt).value_or(rows_by_default);
  auto runs = runs_of_latest_suite(clusters, options);
  runs.resize(std::min(runs.size(), shown));
  const auto history = history_of_suite(clusters, runs, options.stop);
  const bool colour = has_colour(text_stream(arguments));
  show(arguments, to_json(history), format_overview(history, runs.front(), shown, colour));
  return 0;
}

int run_history(const Arguments& arguments, Session& session) {
  const auto clusters = clusters_from(arguments, session);
  auto options = history_options_from(arguments, session);
  if (arguments.positional.empty()) return show_overview(arguments, clusters, options);

  const auto metric = arguments.value("metric");
  options.all_sizes = text::contains(metric, "@");
  const auto histories = job_history(clusters, arguments.word(0), options);
  if (const auto known = metrics_in(histories); !metric.empty() && !known.contains(metric)) {
    throw InputError(fmt::format("job \"{}\" has no metric \"{}\"; {}", arguments.word(0), metric,
                                 text::suggest(metric, {known.begin(), known.end()})));
  }
  const auto parts = map_each(histories, [&](const JobHistory& history) {
    return format_job(history, metric, options.last.value_or(rows_by_default),
                      has_colour(text_stream(arguments)));
  });
  show(arguments, to_json(histories), text::join(parts, "\n"));
  return 0;
}

}  // namespace

Subcommand history_command() {
  return {"history",
          "Show a job's metric over time, or every job's recent verdicts",
          {"history JOB [options]", "history [options]"},
          {"history allreduce/n=8 --cluster east",
           "history allreduce/n=8 --cluster east --metric latency_us --last 90",
           "history --cluster east --suite nightly"},
          {cluster_options(),
           {"Options",
            {{"metric", "NAME", "the metric to show, such as busbw@64KiB"},
             suite_filter_option,
             {"last", "N", "only the newest N runs"},
             json_document_option}}},
          1,
          run_history};
}

}  // namespace hpclaunch::cli
