#include "cli/history/common.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/strings.hpp"
#include "cli/output.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {

HistoryOptions history_options_from(const Arguments& arguments, Session& session) {
  HistoryOptions options{.suite = arguments.value("suite")};
  if (arguments.has("last")) {
    options.last = text::parse_digits(arguments.value("last")).value_or(0);
    if (options.last == 0U) {
      throw InputError(
          fmt::format("--last is \"{}\"; write a number of runs, from 1", arguments.value("last")));
    }
  }
  options.on_unreadable = [](const std::string& why) { print_message("left out: " + why); };
  options.stop = session.catch_signals();
  return options;
}

std::vector<RunSummary> runs_of_latest_suite(const std::vector<Cluster>& clusters,
                                             const HistoryOptions& options) {
  auto runs = list_runs(clusters, options);
  if (options.suite.empty())
    std::erase_if(runs, [](const RunSummary& run) { return run.suite == "check-nodes"; });
  if (runs.empty()) {
    throw InputError(fmt::format("there is no run{}; check --cluster",
                                 options.suite.empty() ? "" : " of suite " + options.suite));
  }
  const auto suite = runs.front().suite;
  std::erase_if(runs, [&](const RunSummary& run) { return run.suite != suite; });
  const auto is_aside = [](const RunSummary& run) { return !run.is_main_line(); };
  if (!std::all_of(runs.begin(), runs.end(), is_aside)) std::erase_if(runs, is_aside);
  return runs;
}

void show(const Arguments& arguments, const std::function<std::string()>& json,
          const std::function<std::string(bool)>& text) {
  if (arguments.has("json")) write_output(arguments.value("json"), json());
  if (arguments.value("json") == "-") {
    write_to(stderr, text(has_colour(stderr)));
  } else if (!write_to(stdout, text(has_colour(stdout))) && errno != EPIPE) {
    throw Error("cannot write to standard output");
  }
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

}  // namespace hpclaunch::cli
