#include "nodes/check_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "flags/workloads.hpp"
#include "model/diagnostics.hpp"
#include "nodes/choice.hpp"
#include "nodes/cluster_info.hpp"
#include "nodes/network_tests.hpp"
#include "nodes/part_tests.hpp"
#include "nodes/scope.hpp"
#include "plan/stage_syntax.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;

void check_command_syntax(const char* flag, const std::string& command, Diagnostics& found) {
  check_bash_syntax(command, fmt::format("{} {}", flag, in_quotes(command)), {}, found);
}

}  // namespace

void check_options(const NodeCheckOptions& options) {
  Diagnostics found;
  const auto require = [&](bool is_right, const std::string& message) {
    if (!is_right) found.error({}, message);
  };
  require(options.max_rounds >= 2 && options.max_rounds <= 100,
          "--max-rounds must be from 2 to 100");
  require(options.min_passes >= 1 && options.min_passes <= 100,
          "--min-passes must be from 1 to 100");
  require(options.nodes_per_job >= 2 && options.nodes_per_job <= most_nodes_per_job,
          fmt::format("--nodes-per-job must be from 2 to {}", most_nodes_per_job));
  require(options.job_id.find_first_not_of("0123456789_+") == std::string::npos,
          fmt::format("{} is not a job id; write it like 4711", in_quotes(options.job_id)));
  require(!options.overlap || !options.job_id.empty(), "--overlap needs the id of a running job");
  require(text::one_line(options.run) == options.run,
          "a run's name must be one line of plain UTF-8 text");
  require(!options.duration || options.level == CheckLevel::soak,
          "--duration is the length of a soak; give --level soak, or leave it out");
  require(options.duration.value_or(1s) >= 1s && options.duration.value_or(1s) <= 30 * 24h,
          "--duration must be from 1s to 30 days");
  require(!options.overlap || options.level == CheckLevel::quick,
          "--overlap allows only --level quick, since the other levels fill the GPUs' memory");
  require(!options.sweep || !options.retest, "give --sweep or --retest, not both");
  require(!(options.sweep || options.retest) || options.job_id.empty(),
          "--job-id checks that job's nodes as they are; leave out --sweep and --retest");
  require(!options.retest || options.job.reservation.empty(),
          "--retest makes a reservation of its own; leave out --reservation");
  require(!options.node_hours || options.sweep,
          "--node-hours is the budget of a sweep; give --sweep, or leave it out");
  if (options.sweep) {
    const auto least = 2 * time_for_each_node(options);
    const auto given = node_time_of_sweep(options);
    require(given + 1ms >= least && given <= 1'000'000h,
            fmt::format("--node-hours must be from {:.2f}, which tests two nodes, to 1000000",
                        std::ceil(static_cast<double>(least.count()) / 36) / 100));
  }
  require(!options.max_drained || options.drain, "--max-drained needs --drain");
  require(options.max_drained.value_or(0) >= 0, "--max-drained must not be negative");
  for (const auto* commands : {&options.votes, &options.site_tests}) {
    for (const auto& command : *commands)
      require(!text::trim(command).empty(), "--vote and --test take a command");
  }
  for (const auto& command : options.votes) check_command_syntax("--vote", command, found);
  for (const auto& command : options.site_tests) check_command_syntax("--test", command, found);
  std::vector<std::string> of_network;
  std::vector<std::string> take_no_floor{latency_metric};
  for (const auto* row : network_tests)
    (row->takes_floor ? of_network : take_no_floor).emplace_back(row->metric);
  auto beyond_quick = part_metric_names();
  beyond_quick.insert(beyond_quick.end(), of_network.begin(), of_network.end());
  std::vector<std::string> known(node_tests.size());
  std::ranges::transform(all_metrics, known.begin(), name_of);
  known.insert(known.end(), beyond_quick.begin(), beyond_quick.end());
  for (const auto& [name, floor] : options.floors) {
    require(std::find(known.begin(), known.end(), name) != known.end(),
            std::ranges::count(take_no_floor, name) > 0
                ? fmt::format("{} takes no floor; of the network's tests, only {} does", name,
                              text::join(of_network, " or "))
                : fmt::format("there is no metric {}; {}", in_quotes(name),
                              text::suggest(name, known)));
    require(options.level != CheckLevel::quick || std::ranges::count(beyond_quick, name) == 0,
            fmt::format("--level quick does not measure {}; give --level standard", name));
    const auto* metric = workload::find_metric(name);
    require(std::isfinite(floor) && floor > 0,
            fmt::format("the floor of {} must be above 0, in {}", name,
                        metric != nullptr ? metric->unit : "GB/s"));
  }
  found.finish();
}

void check_soak_fits_budget(const NodeCheckOptions& options) {
  const auto duration = options.duration.value_or(default_soak);
  if (options.level != CheckLevel::soak || !options.budget || *options.budget > duration) return;
  throw InputError(fmt::format(
      "a soak of {} cannot end within a budget of {}; raise --budget, or lower --duration",
      text::format_duration(duration), text::format_duration(*options.budget)));
}

std::string settings_of(const Cluster& cluster, const NodeCheckOptions& options) {
  const auto query = query_for(cluster, options, {});
  std::vector<std::string> parts{query.job_id, query.reservation, options.overlap ? "overlap" : ""};
  for (const auto* job : {&options.job, &cluster.defaults}) {
    parts.insert(parts.end(), {job->nodelist.to_string(), job->exclude.to_string(), job->partition,
                               job->constraint, job->container.value_or(Container{}).image});
  }
  parts.push_back(fmt::format("{} {} {}", options.job.tasks_per_node.value_or(-1),
                              options.job.gpus_per_node.value_or(-1),
                              static_cast<int>(cluster.backend)));
  for (const auto& [flag, value] : options.job.options) parts.insert(parts.end(), {flag, value});
  parts.insert(parts.end(),
               {text::join(options.ignored_features, " "), text::join(options.inject, " ")});
  // Nothing is added for the defaults, so that a check of an earlier release still matches.
  if (options.level != CheckLevel::quick)
    parts.push_back(
        fmt::format("{} {}", to_string(options.level), options.duration.value_or(0s).count()));
  // `min_passes` decides how a soak is cut into passes, and passes of different lengths do not
  // compare.
  if (options.level == CheckLevel::soak) parts.push_back(std::to_string(options.min_passes));
  if (options.sweep) parts.emplace_back("sweep");
  if (options.retest) parts.emplace_back("retest");
  for (const auto& command : options.votes) parts.push_back("vote " + command);
  for (const auto& command : options.site_tests) parts.push_back("test " + command);
  return text::fingerprint(text::join(parts, "\n"));
}

}  // namespace hpclaunch::nodes
