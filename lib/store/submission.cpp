// What sbatch is given for an attempt: the job's script under the guard, and the arguments.
#include <fmt/format.h>

#include "model/outputs.hpp"
#include "model/sbatch_options.hpp"
#include "script/batch_script.hpp"
#include "slurm/client.hpp"
#include "store/run_folder.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"

namespace hpclaunch::store {

std::string RunFolder::guarded_script(AttemptId id) const {
  const auto& job = plan_.jobs.at(id.job);
  const char* kind = !job.is_script ? "step" : job.criteria.last_step_decides ? "last" : "worst";
  std::vector<std::string> extras;
  if (needed_.contains(id.job)) extras.emplace_back("link");
  if (!job.criteria.log.empty()) extras.emplace_back("log");
  std::string guard = fmt::format(
      "# The guard claims this attempt, runs this script again, and records how it ended.\n"
      "[[ ${{1-}} == --guarded ]] || exec bash {} \"$0\" \\\n  {} {}.{} {} {} {}",
      script::bash_word(path_ + "/guard.sh"), script::bash_word(path_ + "/jobs/" + folder_of(id)),
      id.job, id.attempt, kind, text::shell_quote(text::join(extras, ",")),
      text::shell_quote(job.manifest));
  for (const auto& secret : job.secrets) guard.append(" ").append(secret.name);
  guard += "\nshift\n";
  for (const auto need : job.needs) {
    const auto& name = plan_.jobs.at(need).name;
    guard += fmt::format(
        "export {}={}\n", output_variable(name),
        script::bash_word(fmt::format("{}/jobs/{}/output", path_, text::file_name_for(name))));
  }
  return std::string(job.script).insert(header_length(job.script), guard + "\n");
}

std::vector<std::string> RunFolder::sbatch_arguments(const Submission& submission) const {
  const auto& job = plan_.jobs.at(submission.id.job);
  const auto log = slurm::literal_output_name(log_path(submission.id));
  std::vector<std::string> arguments = job.arguments;
  arguments.insert(
      arguments.end(),
      {"--parsable", "--job-name=" + script::slurm_label(job.name) + name_tag_of(submission.id),
       "--output=" + log, "--error=" + log, "--open-mode=append"});

  auto own = options_of_directives(directives_of(job.script));
  for (auto& option : parse_sbatch_options(job.arguments)) own.push_back(std::move(option));
  bool requeues = false;
  bool has_folder = false;
  std::string excluded;
  std::string dependencies;
  for (const auto& option : own) {
    requeues = requeues || option.flag == "--requeue";
    if (option.is("dependency", 'd')) dependencies = option.value.value_or("") + ",";
    has_folder = has_folder || option.is("chdir", 'D');
    if (option.flag == "--exclude" || option.flag == "-x")
      excluded = option.value.value_or("") + ",";
  }
  if (!requeues) arguments.emplace_back("--no-requeue");
  if (!has_folder)
    arguments.push_back(fmt::format("--chdir={}/jobs/{}", path_, folder_of(submission.id)));
  if (!submission.after.empty()) {
    arguments.push_back(
        fmt::format("--dependency={}afterok:{}", dependencies, text::join(submission.after, ":")));
    arguments.emplace_back("--kill-on-invalid-dep=yes");
  }
  if (!submission.avoid.empty()) {
    arguments.push_back("--exclude=" + excluded + text::join(submission.avoid, ","));
  }
  return arguments;
}

void RunFolder::submit(remote::Program& program, const std::vector<Submission>& batch,
                       std::set<std::string> secret_names) const {
  for (const auto& job : plan_.jobs) {
    for (const auto& secret : job.secrets) secret_names.insert(secret.name);
  }
  std::vector<std::string> begin{"begin_submitting",
                                 text::join({secret_names.begin(), secret_names.end()}, " ")};
  for (const auto& submission : batch) begin.push_back(folder_of(submission.id));
  program.call(begin);

  for (const auto& submission : batch) {
    std::vector<std::string> words{"submit",
                                   folder_of(submission.id),
                                   std::to_string(submission.intent),
                                   name_tag_of(submission.id),
                                   guarded_script(submission.id),
                                   std::to_string(submission.secrets.size())};
    words.insert(words.end(), submission.secrets.begin(), submission.secrets.end());
    for (auto& argument : sbatch_arguments(submission)) words.push_back(std::move(argument));
    program.call(words);
  }
}

}  // namespace hpclaunch::store
