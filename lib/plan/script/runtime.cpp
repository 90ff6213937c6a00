#include "plan/script/runtime.hpp"

#include <fmt/format.h>

#include "base/shell.hpp"

namespace hpclaunch::script {
namespace {

std::vector<std::string> mistakes_in_part(const RuntimePart& part,
                                          const ContainerRuntime::Words& words) {
  TemplateValues values;
  for (const auto& name : part.placeholders) values[name];
  std::vector<std::string> mistakes;
  try {
    const auto inserted = fill_words(words, values).inserted;
    for (const auto& name : part.placeholders) {
      if (!inserted.contains(name))
        mistakes.push_back(fmt::format("{} does not use {{{{{}}}}}; add it", part.key, name));
    }
  } catch (const InputError& error) {
    mistakes.push_back(fmt::format("in {}, {}", part.key, error.diagnostics().front().message));
  }
  return mistakes;
}

}  // namespace

const std::vector<RuntimePart>& runtime_parts() {
  static const std::vector<RuntimePart> parts{
      {"run", &ContainerRuntime::run, {}},
      {"gpus", &ContainerRuntime::gpus, {}},
      {"mount", &ContainerRuntime::mount, {"source", "target"}},
      {"read_only_mount", &ContainerRuntime::read_only_mount, {"source", "target"}},
      {"variable", &ContainerRuntime::variable, {"name"}},
      {"workdir", &ContainerRuntime::workdir, {"path"}},
      {"image", &ContainerRuntime::image, {"image"}},
      {"import", &ContainerRuntime::import, {"image", "file"}}};
  return parts;
}

std::vector<std::pair<std::string, std::string>> runtime_mistakes(const Cluster& cluster) {
  const auto& runtime = cluster.container_runtime;
  std::vector<std::pair<std::string, std::string>> mistakes;
  if (runtime.kind != ContainerRuntime::Kind::site) return mistakes;
  for (const auto& part : runtime_parts()) {
    if ((runtime.*part.words).empty()) continue;
    for (auto& message : mistakes_in_part(part, runtime.*part.words))
      mistakes.emplace_back(part.key, std::move(message));
  }
  const auto require = [&](const char* key, const auto& words, const char* purpose) {
    if (!words.empty()) return;
    mistakes.emplace_back(
        key, fmt::format("container_runtime has no {}; add the words that {}", key, purpose));
  };
  require("run", runtime.run, "start a container");
  require("mount", runtime.mount, "mount {{source}} at {{target}}");
  require("image", runtime.image, "name the {{image}}");
  if (!cluster.image_cache.folder.empty())
    require("import", runtime.import, "make a {{file}} of an {{image}}, or remove image_cache");
  if (!text::is_variable_name(runtime.variable_prefix + "X")) {
    mistakes.emplace_back("variable_prefix",
                          "variable_prefix starts a variable's name; use letters, digits and _");
  }
  return mistakes;
}

const ContainerRuntime& described(const ContainerRuntime& runtime) {
  static const ContainerRuntime pyxis{
      .registry_prefix = "docker://",
      .import = {"enroot", "import", "--output", "{{file}}", "{{image}}"}};
  static const ContainerRuntime apptainer{
      .kind = ContainerRuntime::Kind::apptainer,
      // Without --no-eval, apptainer runs the variables' values through a shell.
      .run = {"apptainer", "exec", "--no-eval"},
      .gpus = {"--nv"},
      // --bind trims spaces, and cuts a path at a colon or a caret.
      .mount = {"--mount", "type=bind,src={{source}},dst={{target}}"},
      .read_only_mount = {"--mount", "type=bind,src={{source}},dst={{target}},ro"},
      .workdir = {"--pwd", "{{path}}"},
      .variable_prefix = "APPTAINERENV_",
      .registry_prefix = "docker://",
      .import = {"apptainer", "pull", "--disable-cache", "{{file}}", "{{image}}"}};
  if (runtime.kind == ContainerRuntime::Kind::site) return runtime;
  return runtime.kind == ContainerRuntime::Kind::pyxis ? pyxis : apptainer;
}

RenderedTemplate fill_words(const ContainerRuntime::Words& words, const TemplateValues& values,
                            const LiteralFilter& quote) {
  RenderedTemplate all;
  for (const auto& word : words) {
    auto filled = render_template("word", {{"word", {word}}}, values, quote);
    all.text.append(all.text.empty() ? "" : " ").append(word.empty() ? "''" : filled.text);
    all.inserted.merge(filled.inserted);
  }
  return all;
}

}  // namespace hpclaunch::script
