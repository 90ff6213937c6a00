#include "script/batch_script.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "embedded/command_template.hpp"
#include "embedded/preamble_template.hpp"
#include "embedded/script_template.hpp"
#include "embedded/workload_template.hpp"
#include "model/outputs.hpp"
#include "script/template.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::script {
namespace {

constexpr std::string_view next_option = " \\\n  ";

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

std::string mount_list(const Job& job) {
  std::vector<std::string> mounts;
  mounts.reserve(job.mounts.size());
  for (const auto& mount : job.mounts) mounts.push_back(mount.to_string());
  return text::join(mounts, ",");
}

class ScriptWriter {
 public:
  ScriptWriter(const Job& job, const Cluster& cluster) : job_(job), cluster_(cluster) {}

  BatchScript write() {
    auto variables = job_.variables;
    std::vector<std::string> directives;
    std::string name;
    if (const auto* workload = std::get_if<Workload>(&job_.body)) {
      name = "workload";
      describe(*workload);
    } else if (const auto* command = std::get_if<ShellCommand>(&job_.body)) {
      name = "command";
      values_["srun_options"] = srun_options(cluster_.mpi, {});
      values_["command"] = word(command->text);
    } else {
      name = "script";
      const auto& script = std::get<Script>(job_.body);
      describe(script);
      // First, because sbatch lets the later of two lines win.
      directives = directives_of(script.text);
      if (job_.container) variables["CONT"] = pyxis_image(job_.container->image);
      if (!job_.mounts.empty()) variables["MOUNTS"] = mount_list(job_);
      if (job_.cpus_per_task) variables["SRUN_CPUS_PER_TASK"] = std::to_string(*job_.cpus_per_task);
    }

    BatchScript result;
    for (auto& option : sbatch_options(job_)) {
      if (option.fits_directive()) {
        directives.push_back(option.directive());
      } else {
        result.command_line.push_back(std::move(option));
      }
    }
    values_["directives"] = text::join(directives, "\n");
    describe_preamble(variables, name);
    Templates templates{{"preamble", {embedded::preamble_template}},
                        {"workload", {embedded::workload_template}},
                        {"command", {embedded::command_template}},
                        {"script", {embedded::script_template}}};
    for (const auto& own : job_.templates)
      templates[own.name.empty() ? name : own.name] = {own.text, own.file};
    result.text = render_template(name, templates, values_);
    return result;
  }

 private:
  /// As `bash_word`, and notes text that shellcheck would take for a slip.
  std::string word(std::string_view text) {
    has_literal_text_ =
        has_literal_text_ || std::any_of(text.begin(), text.end(), [](char c) {
          return static_cast<unsigned char>(c) > 0x7F || text::contains("$`\\~\"", {&c, 1});
        });
    std::string result;
    for (const auto& piece : cut_at_outputs(text)) {
      result +=
          piece.is_variable ? fmt::format("\"${{{}:?}}\"", piece.text) : bash_word(piece.text);
    }
    return result;
  }

  std::string path(std::string_view text) {
    if (!text.starts_with("~/")) return word(text);
    return "\"$HOME\"" + word(text.substr(1));
  }

  void describe_preamble(const std::map<std::string, std::string>& variables,
                         const std::string& kind) {
    values_["title"] =
        fmt::format("Job {}: a {} rendered by hpclaunch.", slurm_label(job_.name), kind);
    values_["file_name"] = text::file_name_for(job_.name);
    std::vector<std::string> lines;
    lines.reserve(variables.size());
    for (const auto& [name, value] : variables) {
      lines.push_back(fmt::format("export {}={}", name, word(value)));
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
    values_["workdir"] = workdir.empty() || in_container ? "" : path(workdir);
    values_["has_literal_text"] = has_literal_text_ ? "yes" : "";
  }

  void describe(const Workload& workload) {
    const auto& folder = job_.workload_dir;
    std::vector<std::string> mounts{R"("${hpclaunch_result%/*}:${hpclaunch_result%/*}")"};
    if (!folder.empty()) mounts.push_back(fmt::format("{0}:{0}:ro", path(folder)));
    values_["srun_options"] = srun_options(cluster_.mpi.empty() ? "pmix" : cluster_.mpi, mounts);
    values_["program"] = path((std::filesystem::path(folder) / "hpclaunch-workload").string());
    values_["workload"] = word(workload.name);
    std::vector<std::string> flags;
    flags.reserve(job_.options.size());
    for (const auto& [flag, value] : job_.options) {
      flags.push_back(fmt::format("--{}={}", flag, word(value)));
    }
    values_["workload_options"] = text::join(flags, next_option);
  }

  void describe(const Script& script) {
    std::string_view text = script.text;
    values_["interpreter"] = "bash";
    if (text.starts_with("#!")) {
      // As the kernel reads it: a program, and the rest of the line as one argument.
      const auto line = text::trim(text.substr(2, text.find('\n') - 2));
      const auto program = line.substr(0, line.find_first_of(" \t"));
      const auto argument = text::trim(line.substr(program.size()));
      if (!program.empty()) {
        values_["interpreter"] = word(program) + (argument.empty() ? "" : " " + word(argument));
      }
    }
    std::string delimiter = "END_OF_SCRIPT";
    if (text::contains(text, delimiter)) delimiter += "_" + text::fingerprint(text);
    values_["delimiter"] = delimiter;
    if (text.ends_with('\n')) text.remove_suffix(1);
    values_["script"] = text;
  }

  /// `own_mounts` are bash words.
  std::string srun_options(const std::string& mpi, std::vector<std::string> own_mounts) {
    std::string first = "--kill-on-bad-exit=1";
    if (!mpi.empty()) first += " --mpi=" + word(mpi);
    // Some Slurm versions do not pass this on from sbatch.
    if (job_.cpus_per_task) first += fmt::format(" --cpus-per-task={}", *job_.cpus_per_task);
    std::vector<std::string> options{first};
    if (job_.container) {
      options.push_back("--container-image=" + word(pyxis_image(job_.container->image)));
      if (!job_.mounts.empty()) own_mounts.insert(own_mounts.begin(), word(mount_list(job_)));
      if (!own_mounts.empty())
        options.push_back("--container-mounts=" + text::join(own_mounts, ","));
      if (!job_.workdir.empty()) options.push_back("--container-workdir=" + path(job_.workdir));
      // Otherwise the image's own values would win.
      std::vector<std::string> names;
      for (const auto& entry : job_.variables) names.push_back(entry.first);
      for (const auto& secret : job_.secrets) names.push_back(secret.name);
      if (!names.empty()) options.push_back("--container-env=" + text::join(names, ","));
    }
    for (const auto& option : job_.srun) {
      // `--flag value` in one entry is two words, as in `sbatch`.
      const auto end = option.starts_with('-') ? option.find_first_of("= ") : std::string::npos;
      const bool spaced = end != std::string::npos && option[end] == ' ';
      options.push_back(spaced ? word(option.substr(0, end)) + " " + word(option.substr(end + 1))
                               : word(option));
    }
    return text::join(options, next_option);
  }

  const Job& job_;
  const Cluster& cluster_;
  TemplateValues values_;
  bool has_literal_text_ = false;
};

}  // namespace

BatchScript batch_script(const Job& job, const Cluster& cluster) {
  return ScriptWriter(job, cluster).write();
}

std::string slurm_label(const std::string& job_name) {
  return text::shorten(text::one_line(job_name), 200);
}

std::string bash_word(std::string_view text) {
  // sbatch refuses CRLF, and looks for other schedulers' directives far below the first command.
  const auto is_control = [](char c) {
    return c != '\n' && c != '\t' && static_cast<unsigned char>(c) < 0x20;
  };
  const auto has_line = [&](const char* start) {
    return text::contains(text, std::string("\n") + start);
  };
  if (std::none_of(text.begin(), text.end(), is_control) && !has_line("#PBS") &&
      !has_line("#BSUB") && !has_line("#SBATCH") && !has_line("#SLURM")) {
    return text::shell_quote(text);
  }
  std::string word = "$'";
  for (const char c : text) {
    if (c == '\n') {
      word += "\\n";
    } else if (is_control(c)) {
      word += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      if (c == '\\' || c == '\'') word += '\\';
      word += c;
    }
  }
  return word + "'";
}

std::string pyxis_image(const std::string& image) {
  const auto slash = image.find('/');
  if (image.starts_with('/') || image.starts_with('.') || slash == std::string::npos ||
      text::contains(image, "#") || text::contains(image, "://")) {
    return image;
  }
  // Docker's rule: the first part is a registry if it could only be a host.
  const auto first = image.substr(0, slash);
  if (first.find_first_of(".:") == std::string::npos && first != "localhost") return image;
  return first + "#" + image.substr(slash + 1);
}

}  // namespace hpclaunch::script
