#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "model/check_job.hpp"
#include "model/check_measures.hpp"
#include "model/job_fields.hpp"
#include "model/outputs.hpp"
#include "model/variables.hpp"
#include "plan/needs.hpp"
#include "plan/plan_data.hpp"
#include "plan/shape.hpp"
#include "plan/staging.hpp"
#include "script/batch_script.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch {
namespace {

void check_cluster(const Suite& suite, const Cluster& cluster, Diagnostics& diagnostics) {
  const Location where{"cluster " + cluster.name};
  if (!is_cluster_path(cluster.run_dir))
    diagnostics.error(where, "run_dir must start with / or ~/");
  if (cluster.max_jobs.value_or(1) < 1) diagnostics.error(where, "max_jobs must be at least 1");

  const auto lost = [&](const std::string& what) {
    diagnostics.error(where,
                      fmt::format("the suite was loaded for no cluster, so {} would be lost; "
                                  "call load_suite(file, cluster)",
                                  what));
  };
  if (suite.unapplied.clusters.contains(cluster.name)) lost("its entries for this cluster");
  for (const auto& entry : cluster.variables) {
    if (suite.unapplied.variables.contains(entry.first))
      lost("the cluster's value of " + entry.first);
  }
}

/// For a job built in C++; `load_suite` has done this for its own.
void export_cluster_variables(Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  Variables variables;
  for (const auto& [name, value] : cluster.variables) {
    const bool cleared = job.origins.contains("variables." + name);
    if (!cleared && !has_secret(job, name))
      variables.define(name, {value, {"cluster " + cluster.name}});
  }
  for (const auto& [name, value] : job.variables) variables.define(name, {value, {}, true});
  for (const auto& secret : job.secrets) variables.mark_secret(secret.name);
  for (const auto& secret : cluster.defaults.secrets) variables.mark_secret(secret.name);
  variables.export_to(job, diagnostics);
}

void apply_rules(Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  for (const auto& rule : cluster.rules) {
    try {
      rule(job);
    } catch (const InputError& error) {
      diagnostics.add(error, origin_of(job, ""));
    }
  }
}

void check_reader(const Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  if (job.reader.empty() || job.reader == nccl_tests_reader || cluster.readers.contains(job.reader))
    return;
  std::vector<std::string> known{std::string(nccl_tests_reader)};
  for (const auto& entry : cluster.readers) known.push_back(entry.first);
  diagnostics.error(origin_of(job, "reader"),
                    fmt::format("there is no reader {}; {}", in_quotes(job.reader),
                                text::suggest(job.reader, known)));
}

void fill_in(Job& job, const Cluster& cluster) {
  if (job.workload_dir.empty()) job.workload_dir = cluster.workload_dir;
  // A script with directives of its own has said what it needs.
  const auto* script = std::get_if<Script>(&job.body);
  if (script != nullptr && !directives_of(script->text).empty()) return;

  const bool is_workload = std::holds_alternative<Workload>(job.body);
  const int gpus = job.gpus_per_node.value_or(0);
  if (!job.nodes) job.nodes = 1;
  if (!job.tasks_per_node) job.tasks_per_node = is_workload && gpus > 0 ? gpus : 1;
  if (is_workload) {
    const bool nccl =
        cluster.backend == Backend::nccl || (cluster.backend == Backend::automatic && gpus > 0);
    auto& backend = job.options["backend"];
    if (backend.empty() || backend == "auto") backend = nccl ? "nccl" : "mpi";
  }
}

Criteria criteria_of(const Job& job) {
  Criteria criteria{
      .log = {job.metrics, job.reader, job.must_match, job.must_not_match},
      .last_step_decides = job.steps == Steps::last && std::holds_alternative<Script>(job.body)};
  if (const auto* workload = std::get_if<Workload>(&job.body)) {
    criteria.workload = workload->name;
    criteria.ranks = std::int64_t{job.nodes.value_or(1)} * job.tasks_per_node.value_or(1);
    criteria.backend = job.options.at("backend");
  }
  for (const auto& [metric, limits] : job.expect) {
    // Two spellings of one metric keep the tighter of each limit.
    auto& kept = criteria.expect[reported_name(job, metric)];
    if (limits.min) kept.min = std::max(*limits.min, kept.min.value_or(*limits.min));
    if (limits.max) kept.max = std::min(*limits.max, kept.max.value_or(*limits.max));
    if (limits.history) kept.history = with_direction(*limits.history, metric);
  }
  return criteria;
}

store::StoredJob stored_form(const Job& job, const Cluster& cluster, Stager& stager) {
  auto batch = script::batch_script(job, cluster);
  store::StoredJob stored{
      .name = job.name,
      .script = std::move(batch.text),
      .is_script = std::holds_alternative<Script>(job.body),
      .criteria = criteria_of(job),
      .manifest = stager.manifest_for(job),
      .artifacts = job.artifacts,
      .retries = job.retries.value_or(0),
      .allow_failure = job.allow_failure.value_or(false),
      .image = job.container ? text::one_line(show_outputs(job.container->image)) : "",
      .shape = shape_of(job),
      .is_drill = job.options.contains("inject")};
  const bool starts_on_the_node = !job.container || stored.is_script;
  if (starts_on_the_node && !cut_at_outputs(job.workdir).front().is_variable)
    stored.workdir = job.workdir;
  for (const auto& option : batch.command_line) {
    for (auto& word : option.arguments()) stored.arguments.push_back(std::move(word));
  }
  for (const auto& secret : job.secrets) stored.secrets.push_back({secret.name, !secret.value});
  if (cluster.max_nodes && job.nodes.value_or(1) > *cluster.max_nodes) {
    stored.skip_reason =
        fmt::format("not run: it needs {} nodes, and max_nodes of cluster {} is {}",
                    job.nodes.value_or(1), cluster.name, *cluster.max_nodes);
  }
  return stored;
}

/// Catches a secret that got into a script by a way that expansion cannot see, such as a flag.
void check_for_leaks(const PlanData& plan, Diagnostics& diagnostics) {
  constexpr std::size_t shortest_telling_secret = 8;
  std::map<std::string, std::string> name_of_value;
  for (const auto& job : plan.jobs) {
    for (const auto& secret : job.secrets) {
      const char* exported = std::getenv(secret.name.c_str());
      const auto value = secret.value.value_or(exported != nullptr ? exported : "");
      if (value.size() >= shortest_telling_secret) name_of_value[value] = secret.name;
    }
  }
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    for (const auto& [value, name] : name_of_value) {
      if (!text::contains(plan.stored[i].script, value)) continue;
      diagnostics.error(
          origin_of(plan.jobs[i], ""),
          fmt::format("the script of job {} would hold the value of the secret {}; let "
                      "the command read ${} instead",
                      in_quotes(plan.jobs[i].name), name, name));
    }
  }
}

}  // namespace

Plan make_plan(const Suite& suite, const Cluster& cluster) {
  Diagnostics diagnostics;
  for (const auto& warning : cluster.warnings) diagnostics.add(warning);
  for (const auto& warning : suite.warnings) diagnostics.add(warning);
  check_cluster(suite, cluster, diagnostics);
  if (suite.jobs.empty()) diagnostics.error({}, "the suite has no job; add one");

  PlanData plan{suite.name.empty() ? "suite" : suite.name, suite.jobs, {}, {}};
  plan.secret_names = suite.secret_names;
  std::set<std::string> names;
  for (auto& job : plan.jobs) {
    export_cluster_variables(job, cluster, diagnostics);
    apply_defaults(job, cluster.defaults);
    apply_rules(job, cluster, diagnostics);
    fill_in(job, cluster);
    check_job(job, diagnostics);
    check_reader(job, cluster, diagnostics);

    if (!names.insert(job.name).second) {
      diagnostics.error(origin_of(job, ""),
                        fmt::format("two jobs are named {}; rename one", in_quotes(job.name)));
    }
  }
  if (!diagnostics.has_errors()) {
    Stager stager(plan.blobs);
    for (const auto& job : plan.jobs) {
      try {
        plan.stored.push_back(stored_form(job, cluster, stager));
      } catch (const InputError& error) {
        diagnostics.add(error, origin_of(job, ""));
      }
    }
  }
  if (!diagnostics.has_errors()) {
    link_needs(plan, diagnostics);
    check_for_leaks(plan, diagnostics);
  }
  plan.warnings = diagnostics.finish();
  return std::move(plan).freeze();
}

const std::string& Plan::name() const { return data_->name; }
const std::vector<Job>& Plan::jobs() const { return data_->jobs; }
const std::vector<Diagnostic>& Plan::warnings() const { return data_->warnings; }

}  // namespace hpclaunch
