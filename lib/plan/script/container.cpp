#include "plan/script/container.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "model/outputs.hpp"
#include "model/request.hpp"
#include "plan/script/container_rules.hpp"
#include "plan/script/runtime.hpp"
#include "plan/script/torch.hpp"

namespace hpclaunch::script {
namespace {

// Shell variables that the templates set.
constexpr const char* output_folder = R"("$hpclaunch_output")";
constexpr const char* cached_image = R"("$hpclaunch_image")";

/// A mount in bash words.
struct QuotedMount {
  std::string source{};
  std::string target{};
  std::string flags{};
  bool read_only = false;
  /// The mount is made only when the variable of this name is set.
  std::string condition{};

  [[nodiscard]] std::string if_wanted(const std::string& text) const {
    return condition.empty() ? text : fmt::format("${{{}:+{}}}", condition, text);
  }
};

class ContainerWriter {
 public:
  ContainerWriter(const Job& job, const Cluster& cluster, BashWords& words, TemplateValues& values)
      : job_(job),
        cluster_(cluster),
        runtime_(described(cluster.container_runtime)),
        image_(image_of(job)),
        words_(words),
        values_(values) {}

  void write() {
    check_runtime_fits(job_, image_, cluster_);
    if (is_cached()) describe_cache();
    std::vector<std::string> exports;
    if (!runtime_.variable_prefix.empty()) {
      for (const auto& name : variable_names())
        exports.push_back(fmt::format("export {0}{1}=\"${1}\"", runtime_.variable_prefix, name));
    }
    if (!std::holds_alternative<Script>(job_.body)) {
      values_["container"] = text::join(is_pyxis() ? pyxis_options() : command_lines(), next_line);
    } else {
      exports.push_back("export HPCLAUNCH_IMAGE=" + image_word());
      if (is_pyxis() && is_cached()) exports.push_back(fmt::format("export CONT={}", cached_image));
      const auto names = text::join(variable_names(), ",");
      if (is_pyxis() && !names.empty() && !job_.variables.contains("PYXIS_CONTAINER_ENV"))
        exports.push_back("export PYXIS_CONTAINER_ENV=" + names);
    }
    values_["container_exports"] = text::join(exports, "\n");
  }

 private:
  [[nodiscard]] bool is_pyxis() const { return runtime_.kind == ContainerRuntime::Kind::pyxis; }

  [[nodiscard]] bool is_cached() const {
    return !cluster_.image_cache.folder.empty() && image_.kind != Image::Kind::file;
  }

  /// The variables that must win over the image's.
  [[nodiscard]] std::vector<std::string> variable_names() const {
    std::vector<std::string> names;
    names.reserve(job_.variables.size());
    for (const auto& entry : job_.variables) names.push_back(entry.first);
    for (const auto& secret : job_.secrets) names.push_back(secret.name);
    return names;
  }

  std::string fill(const ContainerRuntime::Words& words, const TemplateValues& values = {}) {
    return fill_words(words, values, [&](std::string_view text) { return words_.word(text); }).text;
  }

  std::string image_word() {
    if (is_cached()) return cached_image;
    return words_.path(is_pyxis() ? image_.for_pyxis()
                                  : image_.for_docker(runtime_.registry_prefix));
  }

  void describe_cache() {
    const auto source = is_pyxis() && image_.kind == Image::Kind::registry
                            ? runtime_.registry_prefix + image_.for_pyxis()
                            : image_.for_docker(runtime_.registry_prefix);
    const auto folder =
        std::filesystem::path(cluster_.image_cache.folder) / text::file_name_for(image_.identity());
    values_["image_folder"] = words_.path(folder.string());
    values_["image_suffix"] = is_pyxis() ? "sqsh" : "img";
    if (runtime_.kind == ContainerRuntime::Kind::apptainer) values_["image_suffix"] = "sif";
    if (image_.can_move())
      values_["image_refresh"] = std::to_string(cluster_.image_cache.refresh.count());
    values_["import_command"] =
        fill(runtime_.import, {{"image", words_.word(source)}, {"file", R"("$hpclaunch_draft")"}});
  }

  /// All of the container's mounts. A later mount covers an earlier one, so the output folder comes
  /// after the job's own.
  std::vector<QuotedMount> mounts() {
    std::vector<QuotedMount> all;
    all.reserve(job_.mounts.size() + job_.needs.size() + 2);
    for (const auto& mount : job_.mounts) {
      all.push_back({words_.path(mount.source),
                     words_.path(mount.target.empty() ? mount.source : mount.target),
                     mount.flags.empty() ? "" : words_.word(":" + text::join(mount.flags, "+")),
                     is_read_only(mount)});
    }
    if (std::holds_alternative<Workload>(job_.body) && !job_.workload_dir.empty()) {
      const auto folder = words_.path(job_.workload_dir);
      all.push_back({folder, folder, ":ro", is_pyxis() || !runtime_.read_only_mount.empty()});
    }
    all.push_back({output_folder, output_folder});
    for (const auto& needed : job_.needs) {
      const auto variable = output_variable(needed);
      const auto folder = fmt::format("\"${}\"", variable);
      all.push_back({folder, folder, ":ro", true, variable});
    }
    return all;
  }

  std::string start_folder() {
    if (job_.workdir.empty()) return output_folder;
    if (is_rooted(job_.workdir)) return words_.path(job_.workdir);
    return output_folder + words_.word("/" + job_.workdir);
  }

  std::vector<std::string> pyxis_options() {
    std::string list;
    for (const auto& mount : mounts()) {
      list += mount.if_wanted(fmt::format("{}{}:{}{}", list.empty() ? "" : ",", mount.source,
                                          mount.target, mount.flags));
    }
    std::vector<std::string> options{"--container-image=" + image_word(),
                                     "--container-mounts=" + list};
    if (has_start_folder(job_)) options.push_back("--container-workdir=" + start_folder());
    if (const auto names = variable_names(); !names.empty())
      options.push_back("--container-env=" + text::join(names, ","));
    return options;
  }

  std::vector<std::string> command_lines() {
    std::vector<std::string> lines{fill(runtime_.run)};
    if (!runtime_.gpus.empty() && request_of(job_).has_gpus)
      lines.back() += " " + fill(runtime_.gpus);
    for (const auto& mount : mounts()) {
      lines.push_back(
          mount.if_wanted(fill(mount.read_only ? runtime_.read_only_mount : runtime_.mount,
                               {{"source", mount.source}, {"target", mount.target}})));
    }
    if (!runtime_.variable.empty()) {
      // Such a runtime passes on only what it is told to.
      auto names = variable_names();
      names.emplace_back("HPCLAUNCH_OUTPUT_DIR");
      for (auto& name : torch_variables(job_)) names.push_back(std::move(name));
      for (const auto& needed : job_.needs) names.push_back(output_variable(needed));
      for (const auto& name : names) lines.push_back(fill(runtime_.variable, {{"name", name}}));
    }
    if (has_start_folder(job_)) lines.push_back(fill(runtime_.workdir, {{"path", start_folder()}}));
    lines.push_back(fill(runtime_.image, {{"image", image_word()}}));
    return lines;
  }

  const Job& job_;
  const Cluster& cluster_;
  const ContainerRuntime& runtime_;
  Image image_;
  BashWords& words_;
  TemplateValues& values_;
};

}  // namespace

std::map<std::string, std::string> pyxis_variables(const Job& job) {
  check_pyxis_mounts(job);
  std::map<std::string, std::string> variables;
  if (job.container) variables["CONT"] = image_of(job).for_pyxis();
  for (const auto& mount : job.mounts) {
    auto& list = variables["MOUNTS"];
    list.append(list.empty() ? "" : ",").append(mount.to_string());
  }
  return variables;
}

void describe_container(const Job& job, const Cluster& cluster, BashWords& words,
                        TemplateValues& values) {
  if (job.container) ContainerWriter(job, cluster, words, values).write();
}

}  // namespace hpclaunch::script
