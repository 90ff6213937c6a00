// A check from start to end: choosing its nodes, opening its records, and acting on its findings.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "hpclaunch/nodes.hpp"
#include "model/diagnostics.hpp"
#include "nodes/alarm.hpp"
#include "nodes/check_options.hpp"
#include "nodes/drains.hpp"
#include "nodes/layout.hpp"
#include "nodes/retest.hpp"
#include "nodes/search.hpp"
#include "run/run_name.hpp"

namespace hpclaunch {
namespace nodes {
namespace {

using namespace std::chrono_literals;

/// How long to retry the first Slurm query. Short, because a user is waiting.
constexpr auto first_query_timeout = 10s;

OwnJob own_job_for(const NodeCheckOptions& options) {
  const char* id = std::getenv("SLURM_JOB_ID");
  const char* names = std::getenv("SLURM_JOB_NODELIST");
  if (!options.prefer_own_allocation || options.sweep || options.retest ||
      !options.job_id.empty() || id == nullptr || names == nullptr || !text::parse_digits(id))
    return {};
  return {id, names};
}

/// The cluster with its connection made, so that all calls share one login.
Cluster with_own_host(Cluster cluster) {
  cluster.host = shell::host_of(cluster);
  return cluster;
}

ClusterInfo first_query(shell::Remote& remote, const Cluster& cluster,
                        const NodeCheckOptions& options, const std::stop_token& stop) {
  const auto query = query_for(cluster, options, own_job_for(options));
  return shell::retry_on_disconnect(remote, first_query_timeout, stop,
                                    [&] { return query_cluster(remote, cluster, query, stop); });
}

/// The values of these types that rest on enough healthy nodes, measured in the same way.
std::vector<UsualValues> usual_values_of(const std::vector<NodeType>& types,
                                         const NodeRecords& records) {
  constexpr int fewest_nodes = 3;
  std::vector<UsualValues> found;
  for (auto usual : records.types) {
    std::erase_if(usual.type.metrics,
                  [&](const auto& metric) { return usual.nodes[metric.first] < fewest_nodes; });
    const auto is_same = [&](const NodeType& type) {
      return type.name == usual.type.name && type.method == usual.type.method;
    };
    if (!usual.type.metrics.empty() && std::ranges::any_of(types, is_same))
      found.push_back(std::move(usual));
  }
  return found;
}

/// Fills a new check's header from Slurm and the node record. Throws for any mistake in the
/// options.
void fill_in(CheckHeader& header, shell::Remote& remote, const Cluster& cluster,
             const NodeCheckOptions& options, const std::stop_token& stop) {
  // A dry run has no token, and writes nothing.
  const bool may_write = !header.token.empty();
  header.own_job = own_job_for(options);
  std::optional<NodeRecords> records;
  // Read the record first. That takes a while, and Slurm's list of idle nodes would go stale
  // meanwhile.
  if (options.sweep)
    records = read_node_records(
        cluster, {.period = std::chrono::days(28), .stop = stop, .writes_cache = may_write});
  header.info = first_query(remote, cluster, options, stop);
  if (records) header.choice = choose_for_sweep(header.info, cluster, options, *records);
  if (options.retest) header.choice = choose_for_retest(header.info, cluster, options);
  const auto few = Layout(header, cluster, options).types_without_peers();
  if (few.empty()) return;
  if (!records)
    records = read_node_records(cluster,
                                {.use_accounting = false, .stop = stop, .writes_cache = may_write});
  header.usual = usual_values_of(few, *records);
}

/// Tells how to test the drained nodes that were named, or that hpclaunch drained.
void note_nodes_to_retest(const ClusterInfo& info, const NodeCheckOptions& options,
                          NodeReport& report) {
  const auto states = nodes_by_name(info);
  HostList waiting;
  for (const auto& node : report.nodes) {
    const auto& state = states.at(node.name);
    if (node.verdict == NodeVerdict::untested && can_be_retested(state) &&
        (!options.job.nodelist.names.empty() || state.reason.starts_with(fleet::drain_prefix)))
      waiting.names.push_back(node.name);
  }
  if (waiting.names.empty()) return;
  report.notes.push_back(fmt::format(
      "Slurm runs no job on a drained node; after a repair, an administrator can test it with "
      "check-nodes --retest --nodelist={}",
      text::shell_quote(waiting.to_string())));
}

/// Only findings of the last day are acted on, since a node may have been repaired since.
void drain_if_asked(NodeControl& control, NodeReport& report, const NodeCheckOptions& options) {
  if (!options.drain) return;
  auto tested_at = report.created;
  for (const auto& round : report.rounds) tested_at += round.elapsed;
  if (options.stop.stop_requested()) {
    leave_bad_nodes(report, NodeDrain::Outcome::held_back, "the check was interrupted");
  } else if (std::chrono::system_clock::now() - tested_at > 24h) {
    leave_bad_nodes(report, NodeDrain::Outcome::held_back,
                    "the check is over a day old; check again");
  } else {
    drain_bad_nodes(control, report, options.max_drained);
  }
}

/// Stores the report for `find_node_check`. A finished check keeps its first report, even when it
/// is judged again against another baseline or floor.
void store_report(const CheckContext& context, const Rounds& rounds, NodeReport& report,
                  bool is_over) {
  auto& store = context.store;
  // A check that was cut short may have waited long for the cluster already, so storing gets little
  // time.
  const auto limit = Alarm::at_latest(context.reading_stop,
                                      is_over ? std::nullopt : std::optional(first_query_timeout));
  try {
    if (store.is_finished() && store.report()) return;
    store.keep(report, rounds.unjudged_in(report, is_over), is_over, limit.token());
    if (is_over) store.finish(limit.token());
  } catch (const ClusterError& error) {
    report.notes.push_back(
        text::one_line(fmt::format("the report is not stored: {}", error.what())));
  }
}

}  // namespace
}  // namespace nodes

NodeReport check_nodes(const Cluster& cluster, const NodeCheckOptions& options) {
  using namespace nodes;
  check_options(options);
  // Tests end early enough to leave time for reading them.
  const Alarm::Duration budget = options.budget.value_or(5min);
  const auto time_to_read = std::min(std::clamp<Alarm::Duration>(budget / 5, 3s, 30s), budget / 2);
  const auto end_of_tests = Alarm::at_latest(
      options.stop, options.budget ? std::optional(budget - time_to_read) : std::nullopt);
  const auto stop = end_of_tests.token();
  const auto end_of_reading = Alarm::after(stop, std::max<Alarm::Duration>(time_to_read, 10s));

  const auto connected = with_own_host(cluster);
  shell::Remote remote(connected);
  CheckHeader wanted{text::random_hex(16), std::chrono::system_clock::now(),
                     settings_of(cluster, options)};
  const auto name = run::expand_run_name(options.run, fleet::check_suite);
  CheckStore store(remote, connected, name);
  try {
    store.load(stop);
    if (!store.header()) {
      check_soak_fits_budget(options);
      fill_in(wanted, remote, connected, options, stop);
      store.keep(wanted, stop);
    }
  } catch (const ClusterError& error) {
    if (!stop.stop_requested() || options.stop.stop_requested()) throw;
    throw ClusterError(fmt::format("the budget ran out before the first round: {}", error.what()));
  }
  const auto header = store.header().value_or(wanted);
  if (store.is_finished() && !options.accept_finished) {
    throw InputError(fmt::format(
        "check {} of {} has finished; use another run name, or --resume to report it again",
        in_quotes(name), text::local_time("%F %R", header.created)));
  }
  if (header.settings != wanted.settings) {
    throw InputError(fmt::format(
        "check {} exists with other nodes or settings; repeat its options, or use another run name",
        in_quotes(name)));
  }

  Layout layout(header, connected, options);
  NodeReport report{.run = name,
                    .cluster = cluster.name,
                    .created = header.created,
                    .types = layout.types,
                    .injected = options.inject,
                    .notes = layout.notes,
                    .level = options.level};
  const CheckContext context{
      connected, options, layout.scope, layout.builder, remote,
      store,     name,    header.token, stop,           end_of_reading.token()};
  NodeControl control(remote, connected);
  Retest retest(control, header);
  bool is_over = run_search(layout, context, retest, report, header.token != wanted.token);
  layout.rounds.report_on(report);
  if (!store.is_finished()) {
    is_over = retest.end(report) && is_over;
    // An unfinished retest calls no node repaired: the node might fail the tests that did not run.
    if (!is_over) report.repaired = {};
  } else if (const auto stored = options.retest ? store.report() : std::nullopt) {
    report.drains = stored->drains;
    for (const auto& node : report.nodes) {
      if (node.verdict == NodeVerdict::healthy &&
          std::ranges::count(stored->repaired.names, node.name) > 0)
        report.repaired.names.push_back(node.name);
    }
  }
  drain_if_asked(control, report, options);
  if (!options.retest) note_nodes_to_retest(header.info, options, report);
  store_report(context, layout.rounds, report, is_over);
  return report;
}

NodeCheckEstimate estimate_node_check(const Cluster& cluster, const NodeCheckOptions& options) {
  using namespace nodes;
  check_options(options);
  check_soak_fits_budget(options);
  const auto connected = with_own_host(cluster);
  shell::Remote remote(connected);
  CheckHeader header;
  fill_in(header, remote, connected, options, options.stop);
  Layout layout(header, connected, options);
  layout.rounds.set_obstacles(layout.obstacles);
  const auto& fleet = layout.scope.fleet;
  NodeCheckEstimate estimate{.unavailable = layout.obstacles};
  std::chrono::duration<double, std::ratio<3600>> node_time{};
  for (const auto& node : fleet.nodes) {
    if (estimate.unavailable.contains(node.name)) continue;
    estimate.nodes.names.push_back(node.name);
    node_time += layout.builder.walltime_in(node.pool);
  }
  // The fewest rounds are those that the planner needs when every test passes at the same speed.
  for (auto batches = layout.rounds.next(); !batches.empty(); batches = layout.rounds.next()) {
    RoundResults results{.obstacles = estimate.unavailable};
    for (const auto& batch : batches) {
      for (const auto& target : batch) {
        auto& test = results.tests.emplace_back(TestResult{target, layout.rounds.count() + 1});
        test.medians[main_metric(fleet, target)] = 1e9;
      }
    }
    layout.rounds.add(batches, results);
    if (layout.scope.allocation.empty())
      estimate.jobs_per_round = std::max(estimate.jobs_per_round, static_cast<int>(batches.size()));
  }
  estimate.least_rounds = layout.rounds.count();
  estimate.most_rounds = estimate.least_rounds > 0 ? layout.rounds.most_rounds() : 0;
  estimate.most_node_hours = node_time.count() * estimate.most_rounds;
  if (options.sweep)
    estimate.most_node_hours = std::min(estimate.most_node_hours, node_time_of_sweep(options) / 1h);
  return estimate;
}

}  // namespace hpclaunch
