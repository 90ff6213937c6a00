#include "nodes/round_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "embedded/job_mask.hpp"
#include "embedded/nodes_probe.hpp"
#include "embedded/nodes_round.hpp"
#include "embedded/nodes_round_template.hpp"
#include "flags/values.hpp"
#include "flags/workloads.hpp"
#include "fleet/check_names.hpp"
#include "model/diagnostics.hpp"
#include "model/job_fields.hpp"
#include "model/job_keys.hpp"
#include "model/request.hpp"
#include "nodes/network_steps.hpp"
#include "nodes/part_steps.hpp"
#include "plan/plan_data.hpp"
#include "plan/script/words.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;

/// A link that drops out every few seconds must do so at least once while a pair is timed.
constexpr const char* least_pair_time = "3s";
/// A slow drill's delay where nodes share a host. A pair counts as slow there only at 20 times the
/// usual time, which the default of 20 ms may not reach.
constexpr const char* delay_within_a_host = ",delay=200ms";
constexpr auto time_between_steps = 15s;
/// Without the image cache, each step imports the image.
constexpr auto time_for_container = 5min;

/// The keys of `own` that say where and how a job runs, without those for what it runs or how it is
/// judged.
Job settings_from(const Job& own, const Job& defaults) {
  Job merged = own;
  apply_defaults(merged, defaults);
  Job job = keys_for(JobKey::in_node_checks, merged);
  job.origins = merged.origins;
  job.layers = merged.layers;
  // These keys ignore the cluster's defaults, which are meant for a suite's jobs.
  job.options = own.options;
  job.walltime = own.walltime;
  job.tasks_per_node = own.tasks_per_node;
  job.gpus_per_node = own.gpus_per_node;
  job.gpu_type = own.gpu_type;
  // The ranks of a test must match the GPUs that a flag asks for, in whichever spelling.
  const auto asked = request_of(own);
  if (const auto* gpus = asked.find("gpus-per-node");
      gpus != nullptr && gpus->layer != cluster_layer && gpus->key != "gpus_per_node") {
    job.gpus_per_node = static_cast<int>(gpus->count().value_or(0));
    job.gpu_type.clear();
  }
  // The check lays out its own jobs, whatever `sbatch` holds.
  for (const char* key : {"nodes", "nodelist", "tasks_per_node", "gpus_per_node"})
    job.layers[key] = std::numeric_limits<int>::max();
  return job;
}

/// The call of round.sh's `check_step` that runs `workload` for the test of `metric`. It adds the
/// flags that change no value, and so are no part of the settings.
std::string step_call(const TestSettings& settings, MetricId metric, const std::string& workload) {
  auto flags = settings.flags.at(node_tests[metric].workload);
  // Where nodes share a host there is no link to watch.
  if (is_of_pairs(metric) && !settings.takes_fastest_iteration)
    flags.emplace("min-time", least_pair_time);
  if (settings.backend == "nccl") flags.insert({{"timing", "single"}, {"require", "auto"}});
  std::erase_if(flags, [&](const auto& flag) { return !takes(workload, flag.first); });
  return fmt::format(R"(check_step "$1" {} "$2" {} {})", settings.ranks_in[metric], workload,
                     flag_words(flags));
}

/// The shell functions that `check_all` calls for each test, with its name and its drill. A node's
/// steps alone stop at the first that fails.
std::string test_functions(const TestSettings& settings) {
  std::vector<std::string> alone;
  std::set<std::string> workloads;
  for (const auto metric : metrics_alone()) {
    const std::string workload = node_tests[metric].workload;
    if (settings.ranks_in[metric] > 0 && workloads.insert(workload).second)
      alone.push_back(step_call(settings, metric, workload));
  }
  return fmt::format(
      "check_alone() {{ {}; }}\ncheck_pair() {{ {}; }}\n"
      "check_one_way() {{ {} \"--root=$(check_root \"$1\" {})\"; }}\n",
      text::join(alone, " &&\n  "),
      step_call(settings, pair_metric, node_tests[pair_metric].workload),
      step_call(settings, pair_metric, one_way_workload), settings.ranks_in[pair_metric]);
}

/// The most steps in a row that a node runs alone: one for each workload.
int steps_alone() {
  std::set<std::string_view> workloads;
  for (const auto metric : metrics_alone()) workloads.insert(node_tests[metric].workload);
  return static_cast<int>(workloads.size());
}

std::chrono::seconds timeout_of(const TestSettings& settings) {
  return std::chrono::ceil<std::chrono::seconds>(std::chrono::duration<double>(
      workload::read_seconds(settings.flags.at(node_tests[pair_metric].workload).at("timeout"))));
}

/// Splits a batch into stages, whose tests run at once: first the nodes alone, then pairs that
/// share no node.
std::vector<Batch> stages_of(const Batch& batch) {
  std::vector<Batch> stages(2);
  std::map<int, std::size_t> last_stage;
  for (const auto& target : batch) {
    if (!target.part_test.empty()) continue;
    std::size_t stage = 0;
    if (target.is_pair()) {
      for (const int node : target.members()) stage = std::max(stage, last_stage[node] + 1);
      for (const int node : target.members()) last_stage[node] = stage;
    }
    if (stage == stages.size()) stages.emplace_back();
    stages[stage].push_back(target);
  }
  return stages;
}

/// The most steps in a row that a job's walltime must allow for.
int steps_in(const Batch& batch) {
  return steps_alone() + static_cast<int>(stages_of(batch).size()) - 1;
}

}  // namespace

std::string label_of(const Fleet& fleet, const TestTarget& target) {
  const auto& first = fleet.nodes[target.first].name;
  if (!target.part_test.empty()) return first + "." + target.part_test;
  return target.is_pair() ? first + "+" + fleet.nodes[target.second].name + network_suffix(target)
                          : first;
}

bool crosses_blocks(const Scope& scope, const TestTarget& target) {
  const auto& first = scope.fleet.nodes[target.first];
  return scope.pools[first.pool].has_blocks && target.is_pair() &&
         scope.fleet.nodes[target.second].leaf != first.leaf;
}

std::vector<int> nodes_in(const Batch& batch) {
  std::set<int> nodes;
  for (const auto& target : batch) {
    for (const int node : target.members()) nodes.insert(node);
  }
  return {nodes.begin(), nodes.end()};
}

RoundBuilder::RoundBuilder(const Scope& scope, const Cluster& cluster,
                           const NodeCheckOptions& options, int schema)
    : scope_(scope), cluster_(cluster), job_keys_(settings_from(options.job, cluster.defaults)) {
  cluster_.defaults = {};
  if (cluster_.mpi.empty()) cluster_.mpi = "pmix";
  if (!scope.allocation.empty()) cluster_.max_nodes = std::nullopt;
  if (job_keys_.workload_dir.empty()) job_keys_.workload_dir = cluster.workload_dir;
  for (int type = 0; type < std::ssize(scope.types); ++type) {
    auto& settings = test_settings_.emplace_back(
        test_settings_for(scope.types[type], job_keys_, cluster, options, longest_job_of(type)));
    settings.takes_fastest_iteration = scope.fleet.expected_speeds[type].shares_host;
    settings.pins_ring_within = schema == 1;
    if (schema == 1 || !scope.allocation.empty()) settings.cpus_per_rank = 0;
  }
  for (const auto& text : options.inject) drills_.push_back(read_drill(text));
  // A test takes only one drill. The slow ones go last, since any other would hide them.
  std::stable_partition(drills_.begin(), drills_.end(),
                        [](const Drill& drill) { return drill.kind != "slow"; });
}

RoundBuilder::Drill RoundBuilder::read_drill(const std::string& text) const {
  const auto refuse = [&](const std::string& why) {
    return InputError(fmt::format("the drill {} {}", in_quotes(text), why));
  };
  const auto parts = text::split(text, ':', 2);
  const auto aim = parts.back().substr(0, parts.back().find(','));
  const auto sides = text::split(aim, '=', 2);
  const std::map<std::string_view, Drill::Target> targets{{"node", Drill::Target::node},
                                                          {"link", Drill::Target::link},
                                                          {"switch", Drill::Target::uplink}};
  if (parts.size() < 2 || sides.size() < 2 || !targets.contains(sides.front())) {
    throw refuse(
        "cannot be read; write corrupt, slow, hang or crash, then :node=NAME, :link=NAME or "
        ":switch=NAME");
  }
  const auto place_in = [&](const auto& all) {
    const auto found = std::find_if(all.begin(), all.end(),
                                    [&](const auto& one) { return one.name == sides.back(); });
    if (found == all.end()) throw refuse("aims at nothing that is checked; correct the name");
    return static_cast<int>(found - all.begin());
  };
  const auto target = targets.at(sides.front());
  Drill drill{target,
              target == Drill::Target::uplink ? place_in(scope_.fleet.switches)
                                              : place_in(scope_.fleet.nodes),
              std::string(parts.front()), std::string(parts.back().substr(aim.size()))};
  const auto problems = workload::check_flags(
      node_tests[pair_metric].workload, {{"inject", drill.kind + ":node=n" + drill.settings}});
  if (!problems.empty()) throw refuse("is wrong: " + problems.front().message);
  return drill;
}

std::string RoundBuilder::drill_for(const TestTarget& target) const {
  const auto& fleet = scope_.fleet;
  for (const auto& drill : drills_) {
    for (const int node : target.members()) {
      const bool is_hit =
          drill.target == Drill::Target::uplink
              ? target.is_pair() && fleet.is_below(node, drill.place) &&
                    !fleet.is_below(target.partner_of(node), drill.place)
              : node == drill.place && (target.is_pair() || drill.target == Drill::Target::node);
      if (!is_hit) continue;
      const bool needs_long_delay = drill.kind == "slow" && drill.settings.empty() &&
                                    drill.target != Drill::Target::node &&
                                    fleet.expected_speeds[fleet.nodes[node].type].shares_host;
      return fmt::format("{}:node={}{}", drill.kind, fleet.nodes[node].name,
                         needs_long_delay ? delay_within_a_host : drill.settings);
    }
  }
  return {};
}

std::chrono::seconds RoundBuilder::step_time_in(int pool) const {
  return 2 * timeout_of(test_settings_[scope_.pools[pool].type]) + 45s +
         (job_keys_.container ? time_for_container : 0s);
}

std::optional<std::chrono::seconds> RoundBuilder::longest_job_of(int type) const {
  auto longest = job_keys_.walltime ? job_keys_.walltime->limit() : std::nullopt;
  for (const auto& pool : scope_.pools) {
    const auto limit = pool.partition.time_limit;
    if (pool.type == type && limit && (!longest || limit < longest)) longest = limit;
  }
  return longest;
}

std::chrono::seconds RoundBuilder::walltime_for(int pool, int steps, const Batch& tests) const {
  const auto& own = scope_.pools[pool];
  const auto step = step_time_in(pool) + time_between_steps;
  const auto needed = steps * step + time_for_parts(test_settings_[own.type].parts, tests, step);
  const auto wanted = job_keys_.walltime ? job_keys_.walltime->limit() : std::nullopt;
  return std::min(wanted.value_or(needed),
                  own.partition.time_limit.value_or(std::chrono::seconds::max()));
}

std::chrono::seconds RoundBuilder::walltime_in(int pool) const {
  Batch all;
  for (const auto& test : test_settings_[scope_.pools[pool].type].parts.tests)
    all.push_back({.part_test = test.name});
  return walltime_for(pool, steps_alone() + 1, all);
}

std::chrono::seconds RoundBuilder::walltime_of(const Batch& batch) const {
  return walltime_for(scope_.fleet.nodes[batch.front().first].pool, steps_in(batch), batch);
}

std::string RoundBuilder::command_for(const Batch& batch, const Pool& pool) const {
  const auto& settings = test_settings_[pool.type];
  const int pool_place = scope_.fleet.nodes[batch.front().first].pool;
  const auto share = walltime_for(pool_place, steps_in(batch)) / steps_in(batch);
  const auto program = script::BashWords().path(
      (std::filesystem::path(job_keys_.workload_dir) / "hpclaunch-workload").string());
  const bool is_in_image = job_keys_.container && job_keys_.workload_dir.empty();
  std::vector<std::string> secret_names;
  secret_names.reserve(job_keys_.secrets.size());
  for (const auto& secret : job_keys_.secrets)
    secret_names.push_back(script::bash_word(secret.name));
  auto command = fmt::format(
      "{}{}{}\ncheck_secrets=({})\ncheck_program={}\ncheck_host_program={}\n"
      "check_ring=({})\n"
      "check_seconds={} check_probe_seconds={} check_cpus={}\n{}",
      embedded::job_mask, embedded::nodes_probe, embedded::nodes_round,
      text::join(secret_names, " "), program, is_in_image ? "" : program,
      // A container's own variables may win over the step's.
      job_keys_.container && settings.backend == "nccl" ? "env NCCL_ALGO=RING" : "",
      std::max(share - time_between_steps, share / 2 + 1s).count(),
      std::clamp(timeout_of(settings) / 3, 5s, 30s).count(), scope_.types[pool.type].cpus,
      test_functions(settings));
  command += network_functions(scope_.fleet, settings, batch);
  for (const auto& stage : stages_of(batch)) {
    if (stage.empty()) continue;
    command += "check_all";
    for (const auto& target : stage) {
      command += fmt::format(" \\\n  check_{} {} {}",
                             target.network != nullptr ? network_function(target)
                             : !target.is_pair()       ? "alone"
                             : target.is_one_way       ? "one_way"
                                                       : "pair",
                             script::bash_word(label_of(scope_.fleet, target)),
                             script::bash_word(drill_for(target)));
    }
    command += "\n";
  }
  // The tests of parts run last, so that no node is warmer than its peers when its links are timed.
  command +=
      part_stage(scope_.fleet, settings.parts, batch, step_time_in(pool_place), walltime_of(batch),
                 [&](const TestTarget& target) { return drill_for(target); });
  const auto names = scope_.fleet.hosts(nodes_in(batch)).names;
  return command + fmt::format("check_end {}\n", script::bash_word(text::join(names, ",")));
}

Job RoundBuilder::job_for(const Batch& batch, const std::string& token) const {
  const int pool_place = scope_.fleet.nodes[batch.front().first].pool;
  const auto& pool = scope_.pools[pool_place];
  const auto& settings = test_settings_[pool.type];
  const auto& hardware = scope_.types[pool.type];
  Job job = job_keys_;
  job.body = ShellCommand{fmt::format("# Check {}.\n{}", token, command_for(batch, pool))};
  job.templates.push_back({"command", std::string(embedded::nodes_round_template)});
  job.options.clear();
  job.nodelist = scope_.fleet.hosts(nodes_in(batch));
  job.nodes = static_cast<int>(job.nodelist.names.size());
  job.tasks_per_node = std::clamp(hardware.cpus, 1, std::ranges::max(settings.ranks_in));
  if (settings.backend == "nccl") job.gpus_per_node = job.gpus_per_node.value_or(hardware.gpus);
  if (settings.cpus_per_rank > 1) job.cpus_per_task = settings.cpus_per_rank;
  job.walltime = Walltime(walltime_of(batch));
  job.exclusive = job.exclusive.value_or(true);
  job.partition = pool.partition.name;
  job.constraint = pool.constraint;
  const auto leaves_block = [&](const TestTarget& target) {
    return crosses_blocks(scope_, target);
  };
  if (std::any_of(batch.begin(), batch.end(), leaves_block)) job.sbatch.emplace_back("--segment=1");
  // One dead node must not end the others' tests.
  job.sbatch.emplace_back("--no-kill");
  if (settings.pins_ring_within) job.variables["NCCL_ALGO"] = "RING";
  if (job.container && !job.workload_dir.empty())
    job.mounts.push_back({.source = job.workload_dir, .flags = {"ro"}});
  return job;
}

Plan RoundBuilder::plan_for(const std::vector<Batch>& batches, const std::string& token) const {
  Suite suite{.name = fleet::check_suite};
  for (const auto& batch : batches) {
    suite.jobs.push_back(job_for(batch, token));
    suite.jobs.back().name = fmt::format("check-{}", suite.jobs.size());
  }
  auto plan = PlanData::of(make_plan(suite, cluster_));
  for (auto& job : plan.stored) job.allocation = scope_.allocation;
  return std::move(plan).freeze();
}

}  // namespace hpclaunch::nodes
