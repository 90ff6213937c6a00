#include "plan/script/batch_script.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/job_fields.hpp"
#include "model/request.hpp"
#include "plan/script/command_scanner.hpp"
#include "plan/script/container.hpp"
#include "plan/script/job_templates.hpp"
#include "plan/script/stages.hpp"
#include "plan/script/torch.hpp"

namespace hpclaunch::script {
namespace {

/// Adds a check of `$?` after each `job_setup` command whose failure `bash -e` would miss, such as
/// `a && b`. A command that starts with a test, as `[ -d x ] && y` does, may be false and gets
/// none.
std::string checked_setup(const std::string& setup) {
  static const RE2 is_condition(
      R"(^\s*([[!{(]|(test|type|which|hash|command -v|grep|if|for|while|until|case)\s|\S+ is-\w+\s))");
  CommandScanner scanner;
  std::vector<std::string> lines;
  std::string command;
  for (const auto line : text::split(setup, '\n')) {
    lines.emplace_back(line);
    command.append(line).append("\n");
    scanner.read(fmt::format("{}\n", line));
    if (!scanner.missing().empty()) continue;
    if (scanner.take_unchecked() && text::contains(command, "&&") &&
        !RE2::PartialMatch(command, is_condition))
      lines.emplace_back("(exit $?)");
    command.clear();
  }
  return text::join(lines, "\n");
}

class ScriptWriter {
 public:
  ScriptWriter(const Job& job, const Cluster& cluster)
      : job_(job), cluster_(cluster), request_(request_of(job)) {}

  BatchScript write() {
    exports_ = job_.variables;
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
      describe(std::get<Script>(job_.body));
    }
    values_["distributed"] = torch_call(job_, cluster_);
    describe_container(job_, cluster_, words_, values_);
    describe_stages(job_, cluster_, words_, values_);

    BatchScript result;
    auto components = directives_by_component(job_);
    auto& first = components.front();
    first.options.insert(first.options.begin(), {"--job-name", slurm_label(job_.name)});
    std::vector<std::string> directives;
    for (auto& asked : components) {
      if (&asked != &first) directives.emplace_back(component_separator);
      // The script's own lines come first, because sbatch lets the later of two lines win.
      directives.insert(directives.end(), asked.script_lines.begin(), asked.script_lines.end());
      for (auto& option : asked.options) {
        if (option.fits_directive()) {
          directives.push_back(option.directive());
        } else if (&asked == &first) {
          // sbatch gives its arguments to every component.
          result.command_line.push_back(std::move(option));
        }
      }
    }
    if (asks_for_the_default_tasks()) directives.emplace_back(own_task_count_note);
    values_["directives"] = text::join(directives, "\n");
    describe_preamble(name);
    result.text = render_job(job_, name, values_);
    return result;
  }

 private:
  /// The CPUs per task to give srun, since some Slurm versions do not pass them on from sbatch. No
  /// value when they come from a script's own line.
  [[nodiscard]] Request::Count cpus_for_srun() const {
    const auto is_the_suites = [](const Setting& setting) {
      return setting.meaning == "cpus-per-task" && !setting.is_dropped && !setting.is_from_script();
    };
    const auto& all = request_.settings;
    const auto found = std::find_if(all.begin(), all.end(), is_the_suites);
    return found != all.end() ? found->count() : std::nullopt;
  }

  [[nodiscard]] bool asks_for_the_default_tasks() const {
    const auto* tasks = request_.find("ntasks-per-node");
    return std::holds_alternative<Script>(job_.body) && tasks != nullptr && tasks->count() == 1 &&
           tasks->layer != built_in_layer && !tasks->is_from_script();
  }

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
    auto setup = checked_setup(text::join(cluster_.job_setup, "\n"));
    // The set-up may have replaced BASH_ENV, by which a command's steps are watched.
    if (!setup.empty() && kind == "command") {
      setup += "\n# shellcheck source=/dev/null\n";
      setup += R"([[ -z ${HPCLAUNCH_STAND_IN-} ]] || . "$HPCLAUNCH_STAND_IN")";
    }
    values_["job_setup"] = setup;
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
    if (const auto cpus = cpus_for_srun()) exports_["SRUN_CPUS_PER_TASK"] = std::to_string(*cpus);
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
    auto arguments = job_.args;
    for (auto& argument : arguments) argument = words_.word(argument);
    values_["args"] = text::join(arguments, " ");
  }

  std::string srun_options(const std::string& mpi) {
    std::string first = "--kill-on-bad-exit=1";
    if (!mpi.empty()) first += " --mpi=" + words_.word(mpi);
    if (const auto cpus = cpus_for_srun()) first += fmt::format(" --cpus-per-task={}", *cpus);
    if (!job_.pack.empty()) first += R"( ${HPCLAUNCH_NODES:+"--nodelist=$HPCLAUNCH_NODES"})";
    std::vector<std::string> options{first};
    for (const auto& entry : job_.srun) {
      auto words = srun_words(entry);
      for (auto& word : words) word = words_.word(word);
      options.push_back(text::join(words, " "));
    }
    return text::join(options, next_line);
  }

  const Job& job_;
  const Cluster& cluster_;
  Request request_;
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
