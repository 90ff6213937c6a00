#include "model/check_job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "flags/workloads.hpp"
#include "model/check_measures.hpp"
#include "model/check_options.hpp"
#include "model/job_fields.hpp"
#include "model/outputs.hpp"
#include "model/sbatch_options.hpp"
#include "model/settings.hpp"

namespace hpclaunch {
namespace {

// Linux gives a program no single argument or variable of more than 128 KiB.
constexpr std::size_t longest_argument = 120 << 10;
constexpr int most_retries = 100;

bool is_among(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_mount_path(std::string_view path) {
  return path.starts_with('/') || path.starts_with('.') || cut_at_outputs(path).front().is_variable;
}

class JobChecker {
 public:
  JobChecker(const Job& job, Diagnostics& diagnostics) : job_(job), diagnostics_(diagnostics) {}

  void check() {
    if (text::trim(job_.name).empty() || !text::is_valid_utf8(job_.name)) {
      error("", "a job needs a name, in UTF-8");
    }
    check_text("", job_.name);
    for_each_job_field([&](const char* key, auto member) { check_text(key, job_.*member); });
    check_counts();
    check_body();
    check_measures(job_, diagnostics_);
    check_transfers();
    check_variables();
    check_container();
    check_options(job_, diagnostics_);
    if (!job_.workload_dir.empty() && !is_cluster_path(job_.workload_dir)) {
      error("workload_dir", "workload_dir is a folder on the cluster; start it with / or ~/");
    }
  }

 private:
  void error(const std::string& key, const std::string& message) {
    diagnostics_.error(origin_of(job_, key), message);
  }
  void warning(const std::string& key, const std::string& message) {
    diagnostics_.warning(origin_of(job_, key), message);
  }
  void check_text(const std::string& key, const std::string& value) {
    if (value.find('\0') != std::string::npos) {
      error(key, "no program can be given a NUL character; remove it");
    } else if (value.size() > longest_argument) {
      error(key, "Linux cannot hand a program a value of more than 120 KiB; put it in a file");
    }
  }
  void check_text(const std::string& key, const std::vector<std::string>& values) {
    for (const auto& value : values) check_text(key, value);
  }
  void check_text(const std::string& key, const std::map<std::string, std::string>& values) {
    for (const auto& [name, value] : values) check_text(key + "." += name, value);
  }
  template <class NotText>
  void check_text(const std::string& /*key*/, const NotText& /*value*/) {}

  void check_count(const std::string& key, std::optional<int> value, int least, int most) {
    if (value && (*value < least || *value > most)) {
      error(key, fmt::format("{} is {}; write a number from {} to {}", key, *value, least, most));
    }
  }

  void check_counts() {
    constexpr int most_per_node = 65'533;  // Slurm keeps these in 16 bits.
    check_count("nodes", job_.nodes, 1, 1'000'000);
    check_count("tasks_per_node", job_.tasks_per_node, 1, most_per_node);
    check_count("gpus_per_node", job_.gpus_per_node, 0, most_per_node);
    if (!job_.gpu_type.empty() && !parse_gpus_per_node(job_.gpu_type + ":1")) {
      error("gpus_per_node",
            fmt::format("{} cannot be a type of GPU; see `sinfo -o %G`", in_quotes(job_.gpu_type)));
    }
    check_count("cpus_per_task", job_.cpus_per_task, 1, most_per_node);
    check_count("retries", job_.retries, 0, most_retries);
    if (job_.memory && job_.memory->mebibytes < 0) error("memory", "memory cannot be negative");
    if (job_.nodes && std::ssize(job_.nodelist.names) > *job_.nodes) {
      warning("nodelist", fmt::format("nodelist names {} nodes and nodes is {}, which Slurm before "
                                      "23.02 refuses; make them agree",
                                      job_.nodelist.names.size(), *job_.nodes));
    }
  }

  void check_body() {
    if (const auto* workload = std::get_if<Workload>(&job_.body)) {
      check_workload(workload->name);
      return;
    }
    if (const auto* command = std::get_if<ShellCommand>(&job_.body)) {
      if (text::trim(command->text).empty()) error("body", "the command is empty; give it one");
      check_text("body", command->text);
    } else if (const auto* script = std::get_if<Script>(&job_.body)) {
      check_script(script->text);
    } else {
      // With an origin, the body was there and its own mistake is already listed.
      if (!job_.origins.contains("body")) {
        error("",
              fmt::format("job {} has nothing to run; give it one of workload, command and script",
                          in_quotes(job_.name)));
      }
      return;
    }
    if (!job_.options.empty())
      warning("options", "options are a workload's flags, and a command or script ignores them");
  }

  void check_script(const std::string& script) {
    if (header_length(script) == script.size()) error("body", "the script has no command; add one");
    if (script.find('\0') != std::string::npos) {
      error("body", "this is a binary file, not a script; run a program with the command key");
    }
    if (!job_.srun.empty()) warning("srun", "a script makes its own srun calls, and ignores srun");
  }

  void check_workload(const std::string& name) {
    if (!is_among(workload::workload_names(), name)) {
      error("body", fmt::format("there is no workload {}; {}", in_quotes(name),
                                text::suggest(name, workload::workload_names())));
      return;
    }
    const auto flags = workload::flag_names(name);
    for (const auto& [flag, value] : job_.options) {
      if (flag == "json") {
        error("options.json", "hpclaunch says where the result goes; use submit --json");
      } else if (!is_among(flags, flag)) {
        error("options." + flag, fmt::format("{} is not an option of {}; {}", in_quotes(flag), name,
                                             text::suggest(flag, flags)));
      }
    }
    const auto problems = workload::check_flags(name, job_.options);
    for (const auto& problem : problems) error("options." + problem.flag, problem.message);
  }

  void check_transfers() {
    for (const auto& pattern : job_.artifacts) {
      if (is_inner_path(pattern)) continue;
      error("artifacts", fmt::format("the artifact {} is outside the folder that the job starts "
                                     "in; have the job copy it there",
                                     in_quotes(pattern)));
    }
    for (const auto& file : job_.files) {
      std::error_code ignored;
      if (!std::filesystem::exists(file.source, ignored)) {
        error("files",
              fmt::format("there is no file or folder {}; check the path", file.source.string()));
      } else if (!file.target.empty() && !is_inner_path(file.target)) {
        error("files", fmt::format("the target {} is outside the job's folder; make it relative",
                                   in_quotes(file.target)));
      }
    }
  }

  void check_variable_name(const std::string& key, const std::string& name) {
    if (!text::is_variable_name(name)) {
      error(key, fmt::format("{} cannot name a variable; use letters, digits and _, with no digit "
                             "first",
                             in_quotes(name)));
    } else if (name.starts_with("HPCLAUNCH_")) {
      error(key, "hpclaunch sets the variables that start with HPCLAUNCH_; choose another name");
    }
  }

  void check_variables() {
    for (const auto& entry : job_.variables)
      check_variable_name("variables." + entry.first, entry.first);
    for (const auto& secret : job_.secrets) {
      check_variable_name("secrets", secret.name);
      check_text("secrets", secret.value.value_or(""));
      if (job_.variables.contains(secret.name)) {
        error("secrets",
              fmt::format("{} is both a secret and a plain variable; keep one", secret.name));
      }
    }
  }

  void check_container() {
    if (job_.container) {
      check_text("container", job_.container->image);
      if (job_.container->image.empty()) error("container", "the container has no image; name one");
    }
    for (const auto& mount : job_.mounts) {
      check_text("mounts", mount.to_string());
      const auto& target = mount.target.empty() ? mount.source : mount.target;
      if (!is_mount_path(target) || !is_mount_source(mount.source)) {
        error("mounts", fmt::format("both paths of the mount {} must start with / or .",
                                    in_quotes(mount.to_string())));
      }
    }
  }

  const Job& job_;
  Diagnostics& diagnostics_;
};

}  // namespace

void check_job(const Job& job, Diagnostics& diagnostics) { JobChecker(job, diagnostics).check(); }

bool is_cluster_path(std::string_view path) {
  return path.starts_with('/') || path.starts_with("~/");
}

bool is_mount_source(std::string_view source) {
  return is_mount_path(source) || source == "tmpfs" || source == "umount";
}

bool is_inner_path(std::string_view path) {
  const auto parts = text::split(path, '/');
  return !parts.front().empty() && std::find(parts.begin(), parts.end(), "..") == parts.end();
}

}  // namespace hpclaunch
