#include "gitlab/unresolved_variables.hpp"

#include <fmt/format.h>

namespace hpclaunch::gitlab {

void name_unresolved_variables(std::vector<ClusterJob>& jobs, const Context& context,
                               Notes& notes) {
  std::vector<Translation*> cells;
  for (auto& job : jobs) {
    for (auto& cell : job.translations) {
      if (!job.is_left_out) cells.push_back(&cell);
    }
  }
  // For each variable, numbers its different computations from 1.
  std::map<std::string, std::map<std::string, std::size_t>> ways;
  std::set<std::string> taken;
  for (const auto& entry : context.pipeline.variables) taken.insert(entry.first);
  for (const auto* cell : cells) {
    for (const auto& entry : cell->keys.variables) taken.insert(entry.first);
    for (const auto& variable : cell->unresolved) {
      auto& known = ways[variable.name];
      known.emplace(variable.computation, known.size() + 1);
    }
  }
  for (auto* cell : cells) {
    for (const auto& variable : cell->unresolved) {
      const auto& known = ways.at(variable.name);
      auto name = variable.name;
      if (known.size() > 1) {
        name += fmt::format("_{}", known.at(variable.computation));
        while (taken.contains(name)) name += '_';
        cell->keys.fields[variable.key] = {"${" + name + "}"};
        cell->keys.variables[variable.name] = "${" + name + "}";
      } else if (context.given.contains(name)) {
        cell->keys.variables.erase(name);
      }
      if (context.given.contains(name)) continue;
      notes.add(
          variable.where,
          fmt::format(
              "shell code computes {}, which gives {}, and the import runs none, so it "
              "has no value yet{}; pass --var {}=VALUE now or when you submit",
              variable.name, variable.key,
              known.size() > 1 ? " (jobs that compute it differently get different names)" : "",
              name));
    }
  }
}

}  // namespace hpclaunch::gitlab
