#include "script/batch_script.hpp"

#include <fmt/format.h>

#include "script/container.hpp"
#include "script/job_templates.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::script {
namespace {

std::vector<SbatchOption> sbatch_options(const Job& job) {
  std::vector<SbatchOption> options;
  const auto add = [&](const char* flag, std::string value) {
    if (!value.empty()) options.push_back({flag, std::move(value)});
  };
  const auto add_count = [&](const char* flag, std::optional<int> count) {
    if (count.value_or(0) > 0) add(flag, std::to_string(count.value_or(0)));
  };
  add("--job-name", slurm_label(job.name));
  add_count("--nodes", job.nodes);
  add_count("--ntasks-per-node", job.tasks_per_node);
  add_count("--gpus-per-node", job.gpus_per_node);
  add_count("--cpus-per-task", job.cpus_per_task);
  if (job.memory) add("--mem", job.memory->to_string());
  if (job.walltime) add("--time", job.walltime->to_string());
  add("--account", job.account);
  add("--partition", job.partition);
  add("--qos", job.qos);
  add("--reservation", job.reservation);
  add("--constraint", job.constraint);
  add("--nodelist", job.nodelist.to_string());
  add("--exclude", job.exclude.to_string());
  if (job.exclusive.value_or(false)) options.push_back({"--exclusive"});
  add("--comment", job.comment);
  for (auto& option : parse_sbatch_options(job.sbatch)) options.push_back(std::move(option));
  return options;
}

class ScriptWriter {
 public:
  ScriptWriter(const Job& job, const Cluster& cluster) : job_(job), cluster_(cluster) {}

  BatchScript write() {
    exports_ = job_.variables;
    std::vector<std::string> directives;
    std::string name;
    if (const auto* workload = std::get_if<Workload>(&job_.body)) {
      name = "workload";
      describe(*workload);
    } else if (const auto* command = std::get_if<ShellCommand>(&job_.body)) {
      name = "command";
      values_["srun_options"] = srun_options(cluster_.mpi);
      values_["command"] = words_.word(command->text);
    } else {
      name = "script";
      const auto& script = std::get<Script>(job_.body);
      describe(script);
      // First, because sbatch lets the later of two lines win.
      directives = directives_of(script.text);
    }
    describe_container(job_, cluster_, words_, values_);

    BatchScript result;
    for (auto& option : sbatch_options(job_)) {
      if (option.fits_directive()) {
        directives.push_back(option.directive());
      } else {
        result.command_line.push_back(std::move(option));
      }
    }
    values_["directives"] = text::join(directives, "\n");
    describe_preamble(name);
    result.text = render_job(job_, name, values_);
    return result;
  }

 private:
  [[nodiscard]] bool is_image(const std::string& variable) const {
    return variable == "CONT" && job_.container;
  }

  void describe_preamble(const std::string& kind) {
    values_["title"] =
        fmt::format("Job {}: a {} rendered by hpclaunch.", slurm_label(job_.name), kind);
    values_["file_name"] = text::file_name_for(job_.name);
    std::vector<std::string> lines;
    lines.reserve(exports_.size());
    for (const auto& [name, value] : exports_) {
      lines.push_back(fmt::format("export {}={}", name,
                                  is_image(name) ? words_.path(value) : words_.word(value)));
    }
    values_["exports"] = text::join(lines, "\n");
    lines.clear();
    for (const auto& secret : job_.secrets) {
      lines.push_back(fmt::format(": \"${{{}?is not set}}\"", secret.name));
    }
    values_["secrets"] = text::join(lines, "\n");
    values_["job_setup"] = text::join(cluster_.job_setup, "\n");
    const bool in_container = job_.container && kind != "script";
    const auto workdir = job_.workdir.starts_with('-') ? "./" + job_.workdir : job_.workdir;
    values_["workdir"] = workdir.empty() || in_container ? "" : words_.path(workdir);
    values_["has_literal_text"] = words_.has_literal_text() ? "yes" : "";
  }

  void describe(const Workload& workload) {
    const auto& folder = job_.workload_dir;
    values_["srun_options"] = srun_options(cluster_.mpi.empty() ? "pmix" : cluster_.mpi);
    values_["program"] =
        words_.path((std::filesystem::path(folder) / "hpclaunch-workload").string());
    values_["workload"] = words_.word(workload.name);
    std::vector<std::string> flags;
    flags.reserve(job_.options.size());
    for (const auto& [flag, value] : job_.options) {
      flags.push_back(fmt::format("--{}={}", flag, words_.word(value)));
    }
    values_["workload_options"] = text::join(flags, next_line);
  }

  void describe(const Script& script) {
    for (auto& [name, value] : pyxis_variables(job_)) exports_[name] = std::move(value);
    if (job_.cpus_per_task) exports_["SRUN_CPUS_PER_TASK"] = std::to_string(*job_.cpus_per_task);
    std::string_view text = script.text;
    values_["interpreter"] = "bash";
    if (text.starts_with("#!")) {
      // As the kernel reads it: a program, and the rest of the line as one argument.
      const auto line = text::trim(text.substr(2, text.find('\n') - 2));
      const auto program = line.substr(0, line.find_first_of(" \t"));
      const auto argument = text::trim(line.substr(program.size()));
      if (!program.empty()) {
        values_["interpreter"] =
            words_.word(program) + (argument.empty() ? "" : " " + words_.word(argument));
      }
    }
    std::string delimiter = "END_OF_SCRIPT";
    if (text::contains(text, delimiter)) delimiter += "_" + text::fingerprint(text);
    values_["delimiter"] = delimiter;
    if (text.ends_with('\n')) text.remove_suffix(1);
    values_["script"] = text;
  }

  std::string srun_options(const std::string& mpi) {
    std::string first = "--kill-on-bad-exit=1";
    if (!mpi.empty()) first += " --mpi=" + words_.word(mpi);
    // Some Slurm versions do not pass this on from sbatch.
    if (job_.cpus_per_task) first += fmt::format(" --cpus-per-task={}", *job_.cpus_per_task);
    std::vector<std::string> options{first};
    for (const auto& option : job_.srun) {
      // `--flag value` in one entry is two words, as in `sbatch`.
      const auto end = option.starts_with('-') ? option.find_first_of("= ") : std::string::npos;
      const bool spaced = end != std::string::npos && option[end] == ' ';
      options.push_back(spaced ? words_.word(option.substr(0, end)) + " " +
                                     words_.word(option.substr(end + 1))
                               : words_.word(option));
    }
    return text::join(options, next_line);
  }

  const Job& job_;
  const Cluster& cluster_;
  TemplateValues values_ = blank_values();
  std::map<std::string, std::string> exports_;
  BashWords words_;
};

}  // namespace

BatchScript batch_script(const Job& job, const Cluster& cluster) {
  return ScriptWriter(job, cluster).write();
}

std::string slurm_label(const std::string& job_name) {
  return text::shorten(text::one_line(job_name), 200);
}

}  // namespace hpclaunch::script
