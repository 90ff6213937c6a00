// What sbatch is given for an attempt: the job's script under the guard, and the arguments.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/outputs.hpp"
#include "model/sbatch_options.hpp"
#include "plan/script/batch_script.hpp"
#include "slurm/client.hpp"
#include "store/job_programs.hpp"
#include "store/run_folder.hpp"
#include "store/schema_1.hpp"

namespace hpclaunch::store {
namespace {

/// The job's own options, in the order that sbatch reads them.
std::vector<SbatchOption> own_options(const StoredJob& job) {
  auto options = options_of_directives(directives_of(job.script));
  for (auto& option : parse_sbatch_options(job.arguments)) options.push_back(std::move(option));
  return options;
}

/// The value that sbatch would take; empty when there is none.
std::string last_value(const std::vector<SbatchOption>& options, std::string_view name,
                       char letter = 0) {
  std::string value;
  for (const auto& option : options) {
    if (option.is(name, letter)) value = option.value.value_or("");
  }
  return value;
}

/// The name that a script gives itself, as its paths are often made from it; else the job's.
std::string own_job_name(const std::vector<SbatchOption>& options) {
  std::vector<std::string> names;
  for (const auto& option : options) {
    if (option.is("job-name", 'J')) names.push_back(option.value.value_or(""));
  }
  // The last is the line that hpclaunch rendered.
  if (names.size() > 1) names.pop_back();
  return names.empty() ? "" : names.back();
}

/// Whether a script has one task for each node without asking for that. Its own directives would
/// stand before the rendered name.
bool has_default_tasks(const std::vector<SbatchOption>& options) {
  const auto count = [&](std::string_view name, char letter = 0) {
    return std::count_if(options.begin(), options.end(),
                         [&](const SbatchOption& option) { return option.is(name, letter); });
  };
  return count("job-name", 'J') == 1 && options.front().is("job-name") &&
         last_value(options, "ntasks-per-node") == "1" && count("ntasks", 'n') == 0 &&
         count("gpus-per-task") == 0;
}

/// Whether the job seems to count on being requeued: it asks for that, does it itself, or wants a
/// signal before its time is up. Other jobs are not requeued, so that `retries` decides.
bool may_requeue(const StoredJob& job, const std::vector<SbatchOption>& options) {
  static const RE2 requeues_itself(R"(scontrol\b.*\brequeue)");
  return RE2::PartialMatch(job.script, requeues_itself) ||
         std::any_of(options.begin(), options.end(), [](const SbatchOption& option) {
           return option.is("requeue") || option.is("signal");
         });
}

/// The job's `--export`, widened to let its secrets through; empty when it does already.
std::string export_with_secrets(const std::string& own, const std::vector<StoredSecret>& secrets) {
  const auto mode = text::lower(text::split(own, ',').front());
  if (secrets.empty() || own.empty() || mode == "all") return {};
  std::vector<std::string> names;
  if (mode != "none" && mode != "nil") names.push_back(own);
  for (const auto& secret : secrets) names.push_back(secret.name);
  return text::join(names, ",");
}

/// NCCL's threads poll beside each rank's own, and Slurm's default is one CPU for a task. So a GPU
/// workload that leaves its CPUs to Slurm asks for 4 or else 2 for each task, where the nodes and
/// the user's limits allow. `submit` in attempts.sh keeps the first of these that Slurm accepts.
std::vector<std::string> optional_cpu_arguments(const StoredJob& job,
                                                const std::vector<SbatchOption>& options) {
  const bool decides_cpus =
      std::any_of(options.begin(), options.end(), [](const SbatchOption& option) {
        return option.is("cpus-per-task", 'c') || option.is("cpus-per-gpu") ||
               option.is("tres-per-task") || option.is("overcommit", 'O') ||
               (option.is("exclusive") && !option.value);
      });
  if (job.criteria.backend != "nccl" || decides_cpus) return {};
  return {"?--cpus-per-task=4", "?--cpus-per-task=2"};
}

}  // namespace

std::string RunFolder::guarded_script(const Submission& submission) const {
  const auto id = submission.id;
  const auto& job = plan_.jobs.at(id.job);
  const auto own = own_options(job);
  const auto folder = last_value(own, "chdir", 'D');
  std::string settings;
  const auto set = [&](const char* name, const std::string& value) {
    if (!value.empty()) settings += fmt::format("{}={} ", name, script::bash_word(value));
  };
  set("guard_job_name", own_job_name(own));
  if (job.is_script && has_default_tasks(own)) set("guard_default_tasks", "1");
  if (!folder.starts_with('/')) set("guard_chdir", folder);
  set("guard_artifacts", text::join(job.keys.artifacts, "\n"));
  set("guard_workdir", job.workdir);

  const char* kind = !job.is_script ? "step" : job.criteria.last_step_decides ? "last" : "worst";
  std::vector<std::string> extras;
  if (needed_.contains(id.job)) extras.emplace_back("link");
  if (plan_.schema == 1) extras.emplace_back("unpacked");
  std::string guard = fmt::format(
      "# The guard claims this attempt, runs this script again, and records how it ended.\n"
      "[[ ${{1-}} == --guarded ]] || {}exec bash {} \"$0\" \\\n  {} {}.{} {} {} {}",
      settings, script::bash_word(guard_path(path_)),
      script::bash_word(path_ + "/jobs/" + folder_of(id)), id.job, id.attempt, kind,
      text::shell_quote(text::join(extras, ",")), text::shell_quote(job.manifest));
  for (const auto& secret : job.secrets) guard.append(" ").append(secret.name);
  guard += "\nshift\n";
  for (const auto need : job.needs) {
    // Not through the job's `output` link, which a node may remember as that of an earlier attempt.
    const auto known = submission.attempts_of_needs.find(need);
    const AttemptId last{need, known == submission.attempts_of_needs.end() ? 1 : known->second};
    guard += fmt::format("export {}={}\n", output_variable(plan_.jobs.at(need).name),
                         script::bash_word(path_ + "/jobs/" + folder_of(last) + "/output"));
  }
  auto script = plan_.schema == 1 && job.is_script ? migrate_script(job.script) : job.script;
  return script.insert(header_length(script), guard + "\n");
}

std::vector<std::string> RunFolder::sbatch_arguments(const Submission& submission) const {
  const auto& job = plan_.jobs.at(submission.id.job);
  const auto log = slurm::literal_output_name(log_path(submission.id));
  std::vector<std::string> arguments = job.arguments;
  arguments.insert(
      arguments.end(),
      {"--parsable", "--job-name=" + script::slurm_label(job.name) + name_tag_of(submission.id),
       "--output=" + log, "--error=" + log, "--open-mode=append"});

  const auto own = own_options(job);
  const auto listed = [&](std::string_view name, char letter) {
    const auto value = last_value(own, name, letter);
    return value.empty() ? value : value + ",";
  };
  const auto dependencies = listed("dependency", 'd');
  const auto excluded = listed("exclude", 'x');
  if (!may_requeue(job, own)) arguments.emplace_back("--no-requeue");
  if (const auto exported = export_with_secrets(last_value(own, "export"), job.secrets);
      !exported.empty())
    arguments.push_back("--export=" + exported);
  // The guard takes a relative folder from the output folder, once the job's files are there.
  if (!last_value(own, "chdir", 'D').starts_with('/'))
    arguments.push_back(fmt::format("--chdir={}/jobs/{}", path_, folder_of(submission.id)));
  if (!submission.after.empty()) {
    arguments.push_back(
        fmt::format("--dependency={}afterok:{}", dependencies, text::join(submission.after, ":")));
    arguments.emplace_back("--kill-on-invalid-dep=yes");
  }
  if (!submission.avoid.empty()) {
    arguments.push_back("--exclude=" + excluded + text::join(submission.avoid, ","));
  }
  if (!submission.avoid_if_possible.empty()) {
    auto nodes = submission.avoid;
    nodes.insert(nodes.end(), submission.avoid_if_possible.begin(),
                 submission.avoid_if_possible.end());
    arguments.push_back("?--exclude=" + excluded + HostList{nodes}.to_string());
  }
  for (auto& argument : optional_cpu_arguments(job, own)) arguments.push_back(std::move(argument));
  return arguments;
}

void RunFolder::submit(shell::Program& program, const std::vector<Submission>& batch,
                       std::set<std::string> secret_names) const {
  for (const auto& job : plan_.jobs) {
    for (const auto& secret : job.secrets) secret_names.insert(secret.name);
  }
  std::vector<std::string> begin{"begin_submitting",
                                 text::join({secret_names.begin(), secret_names.end()}, " ")};
  for (const auto& submission : batch) begin.push_back(folder_of(submission.id));
  program.call(begin);
  publish_guard(program, path_);

  for (const auto& submission : batch) {
    std::vector<std::string> words{"submit",
                                   folder_of(submission.id),
                                   std::to_string(submission.intent),
                                   name_tag_of(submission.id),
                                   guarded_script(submission),
                                   std::to_string(submission.secrets.size())};
    words.insert(words.end(), submission.secrets.begin(), submission.secrets.end());
    for (auto& argument : sbatch_arguments(submission)) words.push_back(std::move(argument));
    program.call(words);
  }
}

}  // namespace hpclaunch::store
