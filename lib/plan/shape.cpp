#include "plan/shape.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/request.hpp"

namespace hpclaunch {

std::string shape_of(const Job& job) {
  static const std::map<std::string, char> sizing_options{
      {"nodes", 'N'},     {"ntasks", 'n'},      {"ntasks-per-node", 0}, {"cpus-per-task", 'c'},
      {"gpus", 'G'},      {"gpus-per-node", 0}, {"gpus-per-task", 0},   {"gres", 0},
      {"partition", 'p'}, {"constraint", 'C'}};
  static const std::set<std::string> idle_flags{"inject", "timeout",    "seed",
                                                "json",   "shared-dir", "require"};

  std::map<std::string, std::string> sizes;
  const auto take = [&](const std::vector<SbatchOption>& options) {
    for (const auto& option : options) {
      for (const auto& [name, letter] : sizing_options) {
        if (option.is(name, letter)) sizes[name] = option.value.value_or("");
      }
    }
  };
  const auto asked = directives_for(job, request_of(job).settings);
  take(asked.script_options);
  take(asked.options);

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
