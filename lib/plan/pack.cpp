#include "plan/pack.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/job_fields.hpp"
#include "model/request.hpp"
#include "plan/own_options.hpp"

namespace hpclaunch {
namespace {

/// The options that make up a share, and those that hpclaunch sets for each job itself.
constexpr std::array<SbatchName, 19> options_of_one_job{{
    {"nodes", 'N'},
    {"ntasks", 'n'},
    {"ntasks-per-node"},
    {"tasks-per-node"},
    {"cpus-per-task", 'c'},
    {"gpus", 'G'},
    {"gpus-per-node"},
    {"gpus-per-task"},
    {"gres"},
    {"tres-per-task"},
    {"mem"},
    {"mem-per-cpu"},
    {"time", 't'},
    {"job-name", 'J'},
    {"output", 'o'},
    {"error", 'e'},
    {"open-mode"},
    {"no-requeue"},
    {"parsable"},
}};

/// These size a job by what its nodes turn out to have, or act on the Slurm job as a whole.
constexpr std::array<SbatchName, 9> unpackable_options{{
    {"ntasks-per-gpu"},
    {"gpus-per-socket"},
    {"cpus-per-gpu"},
    {"mem-per-gpu"},
    {"array", 'a'},
    {"requeue"},
    {"signal"},
    {"time-min"},
    {"no-kill", 'k'},
}};

bool is_among(const SbatchOption& option, const auto& names) {
  return std::any_of(names.begin(), names.end(),
                     [&](const SbatchName& known) { return option.is(known.name, known.letter); });
}

InputError unpackable(const std::string& what) {
  return InputError(fmt::format("a job in a pack cannot have {}; remove it, or the pack", what));
}

/// The options that all jobs of a pack must agree on, by name, with the value in force.
std::map<std::string, std::string> common_values(const Share& share) {
  Job job;
  std::map<std::string, std::string> values;
  for (const auto& option : share.common) {
    job.sbatch = option.arguments();
    const auto known = settings_of(job);
    values[known.empty() ? option.flag : fmt::format("--{}", known.front().option)] =
        option.value.value_or("on");
  }
  return values;
}

void check_agreement(const Job& first, std::map<std::string, std::string> theirs, const Job& job,
                     std::map<std::string, std::string> own) {
  for (const auto& entry : theirs) own.try_emplace(entry.first);
  for (const auto& [flag, value] : own) {
    if (theirs[flag] == value) continue;
    const auto shown = [](const std::string& text) { return text.empty() ? "none" : text; };
    throw InputError(fmt::format(
        "jobs {} and {} share the allocation of pack {}, but differ in {} ({} and {}); make them "
        "agree, or use two packs",
        in_quotes(first.name), in_quotes(job.name), in_quotes(job.pack), flag, shown(theirs[flag]),
        shown(value)));
  }
}

}  // namespace

bool takes_whole_pack(bool is_script, const Job& keys, std::int64_t nodes) {
  const auto stages = text::join(keys.before, "\n") + text::join(keys.after, "\n");
  return is_script || (!stages.empty() && (nodes > 1 || text::contains(stages, "srun")));
}

std::optional<std::chrono::seconds> time_limit_of(const StoredJob& job) {
  const auto time = last_value(own_options(job), "time", 't');
  return time.empty() ? std::nullopt : Walltime::parse(time).limit();
}

Share share_of(const StoredJob& job) {
  Share share{.limit = time_limit_of(job)};
  Job sizes;
  for (const auto& option : own_options(job)) {
    if (is_among(option, options_of_one_job)) {
      for (auto& word : option.arguments()) sizes.sbatch.push_back(std::move(word));
    } else if (is_among(option, unpackable_options)) {
      throw unpackable(option.flag);
    } else {
      share.common.push_back(option);
    }
  }
  const auto request = request_of(sizes);
  for (const auto& setting : request.settings) {
    if (setting.meaning.empty()) throw unpackable("the resource " + setting.resource);
    if (setting.family == Family::gpus && !setting.is_dropped && share.gpu_type.empty())
      share.gpu_type = gpus_in(setting.value).type;
  }
  if (request.find("nodes") != nullptr && !request.nodes()) throw unpackable("a range of nodes");
  if (!request.nodes())
    throw InputError("a job in a pack that counts its tasks or GPUs in total must also set nodes");
  const auto per_node = [&](std::int64_t total) { return (total + share.nodes - 1) / share.nodes; };
  share.nodes = request.nodes().value_or(1);
  share.tasks = request.tasks;
  const auto tasks_per_node = per_node(request.tasks.value_or(share.nodes));
  share.cpus_per_task = request.count("cpus-per-task").value_or(1);
  share.cpus = tasks_per_node * share.cpus_per_task;
  share.gpus_per_task = request.count("gpus-per-task").value_or(0);
  share.gpus = std::max(request.gpus_per_node.value_or(per_node(request.gpus.value_or(0))),
                        tasks_per_node * share.gpus_per_task);
  if (const auto memory = request.value("mem"); !memory.empty())
    share.mebibytes = Memory::parse(memory).mebibytes;
  if (const auto memory = request.value("mem-per-cpu"); !memory.empty())
    share.mebibytes = Memory::parse(memory).mebibytes * share.cpus;
  return share;
}

void check_packs(const PlanData& plan, Diagnostics& diagnostics) {
  struct Pack {
    const Job* first = nullptr;
    std::map<std::string, std::string> common{};
    std::string gpu_type{};
    std::int64_t nodes = 0;
    bool sets_memory = false;
  };
  std::map<std::string, Pack> packs;
  std::vector<std::pair<const Job*, std::int64_t>> nodes_of_scripts;
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    const auto& job = plan.jobs[i];
    if (job.pack.empty() || !plan.stored[i].skip_reason.empty()) continue;
    try {
      const auto share = share_of(plan.stored[i]);
      const auto common = common_values(share);
      auto& pack = packs
                       .try_emplace(job.pack, Pack{.first = &job,
                                                   .common = common,
                                                   .sets_memory = share.mebibytes.has_value()})
                       .first->second;
      check_agreement(*pack.first, pack.common, job, common);
      // Slurm's default is not known here, and may be more than the others ask for.
      if (pack.sets_memory != share.mebibytes.has_value()) {
        throw InputError(fmt::format(
            "of jobs {} and {} in pack {}, only one sets its memory; set it for all, or for none",
            in_quotes(pack.first->name), in_quotes(job.name), in_quotes(job.pack)));
      }
      if (pack.gpu_type.empty()) pack.gpu_type = share.gpu_type;
      if (!share.gpu_type.empty() && share.gpu_type != pack.gpu_type)
        throw unpackable(fmt::format("{} GPUs beside {} GPUs", share.gpu_type, pack.gpu_type));
      pack.nodes = std::max(pack.nodes, share.nodes);
      if (takes_whole_pack(plan.stored[i].is_script, job, share.nodes))
        nodes_of_scripts.emplace_back(&job, share.nodes);
    } catch (const InputError& error) {
      diagnostics.add(error, origin_of(job, "pack"));
    }
  }
  // Such a job's own srun calls could land on any node of the allocation.
  for (const auto& [job, nodes] : nodes_of_scripts) {
    const auto most = packs.at(job->pack).nodes;
    if (nodes == most) continue;
    diagnostics.error(
        origin_of(*job, "pack"),
        fmt::format(
            "job {} has {}, but its pack has {}, and a job with `script`, `before` or `after` "
            "runs on all of them; give it another pack",
            in_quotes(job->name), text::count_of(nodes, "node"), most));
  }
}

}  // namespace hpclaunch
