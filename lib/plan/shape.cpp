#include "plan/shape.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "model/describe.hpp"
#include "model/sbatch_options.hpp"
#include "text/unicode.hpp"

namespace hpclaunch {

std::string shape_of(const Job& job) {
  static const std::map<std::string, char> sizing_options{
      {"nodes", 'N'},     {"ntasks", 'n'},      {"ntasks-per-node", 0}, {"cpus-per-task", 'c'},
      {"gpus", 'G'},      {"gpus-per-node", 0}, {"gpus-per-task", 0},   {"gres", 0},
      {"partition", 'p'}, {"constraint", 'C'}};
  static const std::set<std::string> idle_flags{"inject", "timeout", "seed", "json", "shared-dir"};

  std::map<std::string, std::string> sizes;
  const auto take = [&](const std::vector<SbatchOption>& options) {
    for (const auto& option : options) {
      for (const auto& [name, letter] : sizing_options) {
        if (option.is(name, letter)) sizes[name] = option.value.value_or("");
      }
    }
  };
  const auto set = [&](const char* name, const auto& field) {
    if (auto value = describe_value(field); !value.empty()) sizes[name] = std::move(value);
  };
  if (const auto* script = std::get_if<Script>(&job.body))
    take(options_of_directives(directives_of(script->text)));
  set("nodes", job.nodes);
  set("ntasks-per-node", job.tasks_per_node);
  if (job.gpus_per_node != 0) set("gpus-per-node", job.gpus_per_node);
  set("cpus-per-task", job.cpus_per_task);
  set("partition", job.partition);
  set("constraint", job.constraint);
  take(parse_sbatch_options(job.sbatch));

  std::vector<std::string> words;
  words.reserve(sizes.size());
  for (const auto& [name, value] : sizes) words.push_back(fmt::format("{}={}", name, value));
  if (const auto* workload = std::get_if<Workload>(&job.body)) words.push_back(workload->name);
  for (const auto& [flag, value] : job.options) {
    if (!idle_flags.contains(flag)) words.push_back(fmt::format("{}={}", flag, value));
  }
  return text::one_line(text::join(words, " "));
}

}  // namespace hpclaunch
