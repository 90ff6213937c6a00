#include "gitlab/mapping.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch::gitlab {

Mapping mapping_with(const Mapping& changes) {
  Mapping mapping{{"script", "TEST_CMD"},   {"nodes", "DGXNNODES"},
                  {"walltime", "WALLTIME"}, {"account", "SLURM_ACCOUNT"},
                  {"container", "CONT"},    {"partition", "SLURM_PARTITION"},
                  {"mounts", "MOUNTS"},     {"sbatch", "SBATCH_OTHER_PARAMS"},
                  {"output", "GPFSFOLDER"}};
  // A variable maps to one key only, and a job has either a script or a command.
  for (const auto& change : changes)
    std::erase_if(mapping, [&](const auto& entry) { return entry.second == change.second; });
  if (changes.contains("command")) mapping.erase("script");

  Diagnostics diagnostics;
  for (const auto& [key, variable] : changes) {
    if (std::find(mapped_keys().begin(), mapped_keys().end(), key) == mapped_keys().end()) {
      diagnostics.error({"--map"}, fmt::format("{} is not a key that a variable can hold; {}",
                                               in_quotes(key), text::suggest(key, mapped_keys())));
    } else if (variable.empty()) {
      mapping.erase(key);
    } else if (!text::is_variable_name(variable)) {
      diagnostics.error({"--map"}, fmt::format("{} is not a variable's name; write it with no $",
                                               in_quotes(variable)));
    } else {
      mapping[key] = variable;
    }
  }
  if (mapping.contains("script") == mapping.contains("command")) {
    diagnostics.error(
        {"--map"}, "a job runs a script or a command; map either script or command to a variable");
  }
  diagnostics.finish();
  return mapping;
}

const std::vector<std::string>& mapped_keys() {
  static const std::vector<std::string> keys{
      "script",     "command",  "nodes",   "tasks_per_node", "gpus_per_node", "cpus_per_task",
      "memory",     "walltime", "account", "partition",      "qos",           "reservation",
      "constraint", "nodelist", "exclude", "exclusive",      "comment",       "container",
      "mounts",     "workdir",  "sbatch",  "gres",           "output",        "scheduler"};
  return keys;
}

bool is_count_key(const std::string& key) { return key == "nodes" || text::contains(key, "_per_"); }

bool can_stay_unresolved(const std::string& key) {
  return !is_count_key(key) && key != "script" && key != "command" && key != "sbatch";
}

}  // namespace hpclaunch::gitlab
