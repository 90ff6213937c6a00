#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/describe.hpp"
#include "model/diagnostics.hpp"
#include "model/job_fields.hpp"
#include "model/json.hpp"
#include "model/outputs.hpp"
#include "plan/plan_data.hpp"

namespace hpclaunch {

namespace {

double total_node_hours(const Plan& plan) {
  double total = 0;
  for (const auto& hours : PlanData::of(plan).node_hours) total += hours.value_or(0);
  return total;
}

std::string explain_value(const Job& job, const std::string& key, const std::string& origin_key,
                          const std::string& value) {
  const auto origin = job.origins.find(origin_key);
  std::string place = "default";
  if (origin != job.origins.end()) {
    const auto& [file, line, column] = origin->second;
    place = line > 0 ? fmt::format("{}:{}", file, line) : file;
  }
  return text::one_line(fmt::format("  {:<22} {:<28} {}", key,
                                    text::shorten(text::one_line(show_outputs(value)), 60),
                                    place)) +
         "\n";
}

}  // namespace

std::string explain(const Plan& plan) {
  std::string text;
  for (const auto& job : plan.jobs()) {
    text += text::one_line(job.name) + "\n";
    if (const auto* workload = std::get_if<Workload>(&job.body)) {
      text += explain_value(job, "workload", "body", workload->name);
    } else if (const auto* command = std::get_if<ShellCommand>(&job.body)) {
      text += explain_value(job, "command", "body", command->text);
    } else {
      const auto& script = std::get<Script>(job.body).text;
      text += explain_value(job, "script", "body",
                            text::count_of(std::ssize(text::lines(script)), "line"));
    }
    for_each_job_field([&](const char* field, auto member) {
      for (const auto& [key, value] : describe_field(field, job.*member)) {
        const bool has_type = key == "gpus_per_node" && !job.gpu_type.empty();
        text += explain_value(job, key, key, has_type ? job.gpu_type + ":" += value : value);
      }
    });
    text += "\n";
  }
  const auto& hours = PlanData::of(plan).node_hours;
  const auto unbounded = std::count(hours.begin(), hours.end(), std::nullopt);
  return text + fmt::format("{}, at most {:.2f} node-hours{}\n",
                            text::count_of(std::ssize(plan.jobs()), "job"), total_node_hours(plan),
                            unbounded > 0 ? fmt::format(", and {} with no walltime or node count",
                                                        text::count_of(unbounded, "job"))
                                          : "");
}

std::vector<RenderedScript> render(const Plan& plan) {
  const auto& data = PlanData::of(plan);
  Diagnostics diagnostics;
  std::vector<RenderedScript> scripts;
  for (std::size_t i = 0; i < data.jobs.size(); ++i) {
    const auto& job = data.stored[i];
    for (const auto& argument : job.arguments) {
      diagnostics.error(
          origin_of(data.jobs[i], argument.starts_with("--comment") ? "comment" : "sbatch"),
          fmt::format("a #SBATCH line cannot carry the line break in {}; remove it, or "
                      "use submit, which can",
                      in_quotes(argument)));
    }
    scripts.push_back({job.name, text::file_name_for(job.name) + ".sub", job.script});
  }
  diagnostics.finish();
  return scripts;
}

std::string to_json(const Plan& plan) {
  const auto& data = PlanData::of(plan);
  auto jobs = Json::array();
  for (std::size_t i = 0; i < data.jobs.size(); ++i) {
    const auto& job = data.jobs[i];
    const auto limit = job.walltime ? job.walltime->limit() : std::nullopt;
    auto mounts = Json::array();
    for (const auto& mount : job.mounts) mounts.push_back(show_outputs(mount.to_string()));
    jobs.push_back(
        {{"name", job.name},
         {"nodes", or_null(job.nodes)},
         {"tasks_per_node", or_null(job.tasks_per_node)},
         {"gpus_per_node", job.gpus_per_node.value_or(0)},
         {"gpu_type", job.gpu_type.empty() ? Json() : Json(job.gpu_type)},
         {"walltime_seconds", limit ? Json(limit->count()) : Json()},
         {"account", job.account.empty() ? Json() : Json(job.account)},
         {"partition", job.partition.empty() ? Json() : Json(job.partition)},
         {"container", job.container ? Json(show_outputs(job.container->image)) : Json()},
         {"mounts", mounts},
         {"needs", job.needs},
         {"tags", job.tags},
         {"sbatch_arguments", data.stored[i].arguments},
         {"script_text", data.stored[i].script}});
  }
  return dump({{"schema", 1},
               {"suite", data.name},
               {"node_hours", total_node_hours(plan)},
               {"jobs", std::move(jobs)}});
}

}  // namespace hpclaunch
