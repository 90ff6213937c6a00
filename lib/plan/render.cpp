#include <fmt/core.h>

#include "model/diagnostics.hpp"
#include "model/job_fields.hpp"
#include "plan/plan_data.hpp"
#include "report/json.hpp"
#include "text/strings.hpp"

namespace hpclaunch {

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
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  auto jobs = Json::array();
  for (std::size_t i = 0; i < data.jobs.size(); ++i) {
    const auto& job = data.jobs[i];
    const auto limit = job.walltime ? job.walltime->limit() : std::nullopt;
    auto mounts = Json::array();
    for (const auto& mount : job.mounts) mounts.push_back(mount.to_string());
    jobs.push_back({{"name", job.name},
                    {"nodes", or_null(job.nodes)},
                    {"tasks_per_node", or_null(job.tasks_per_node)},
                    {"gpus_per_node", job.gpus_per_node.value_or(0)},
                    {"walltime_seconds", limit ? Json(limit->count()) : Json()},
                    {"account", job.account.empty() ? Json() : Json(job.account)},
                    {"partition", job.partition.empty() ? Json() : Json(job.partition)},
                    {"container", job.container ? Json(job.container->image) : Json()},
                    {"mounts", mounts},
                    {"needs", Json::array()},
                    {"tags", job.tags},
                    {"sbatch_arguments", data.stored[i].arguments},
                    {"script_text", data.stored[i].script}});
  }
  return dump({{"schema", 1}, {"suite", data.name}, {"jobs", std::move(jobs)}});
}

}  // namespace hpclaunch
