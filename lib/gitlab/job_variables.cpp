#include "gitlab/job_variables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

/// GitLab's rule for `CI_JOB_NAME_SLUG`.
std::string slug_of(std::string_view name) {
  auto slug = text::lower(name.substr(0, 63));
  std::replace_if(
      slug.begin(), slug.end(), [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); },
      '-');
  slug.erase(slug.find_last_not_of('-') + 1);
  return slug.erase(0, slug.find_first_not_of('-'));
}

/// `CI_NODE_INDEX` and `CI_NODE_TOTAL` for a cell of a matrix: its place from 1, and their number.
std::pair<std::size_t, std::size_t> place_in_matrix(const NodePtr& parallel, const Cell& cell) {
  std::size_t index = 0;
  std::size_t total = 0;
  for (const auto& block : read_parallel(parallel)) {
    bool holds_cell = block.size() == cell.size();
    std::size_t offset = 0;
    std::size_t size = 1;
    for (std::size_t i = 0; i < block.size(); ++i) {
      const auto& values = block[i].values;
      size *= values.size();
      if (!holds_cell) continue;
      const auto found = std::find_if(values.begin(), values.end(), [&](const Definition& value) {
        return value.text == cell[i].second.text;
      });
      holds_cell = block[i].name == cell[i].first && found != values.end();
      offset = offset * values.size() + static_cast<std::size_t>(found - values.begin());
    }
    if (holds_cell) index = total + offset + 1;
    total += size;
  }
  return {index, total};
}

/// The predefined variables that describe the job, such as `CI_JOB_NAME`. They get their values
/// now, since at submit time the environment describes the CI job that calls hpclaunch.
Definitions variables_about(const PipelineJob& job, const Cell& cell) {
  const auto stage = job.find("stage");
  auto name = text::replace_all(job.name, "$", "$$");
  auto filled_name = job.name;
  Definitions about{{"CI_JOB_STAGE", {stage ? stage->text : "test", job.where, true}}};
  if (const auto parallel = job.find("parallel");
      !cell.empty() && parallel->kind == Node::Kind::scalar) {
    about["CI_NODE_TOTAL"] = {parallel->text, job.where};
    name += " ${CI_NODE_INDEX}/" + parallel->text;
    filled_name += fmt::format(" {}/{}", cell.front().second.text, parallel->text);
  } else if (!cell.empty()) {
    const auto [index, total] = place_in_matrix(parallel, cell);
    about["CI_NODE_INDEX"] = {std::to_string(index), job.where};
    about["CI_NODE_TOTAL"] = {std::to_string(total), job.where};
    std::vector<std::string> references;
    std::vector<std::string> values;
    for (const auto& [axis, value] : cell) {
      references.push_back("${" + axis + "}");
      values.push_back(value.text);
    }
    name += fmt::format(": [{}]", text::join(references, ", "));
    filled_name += fmt::format(": [{}]", text::join(values, ", "));
  }
  about["CI_JOB_NAME"] = {name, job.where};
  about["CI_JOB_NAME_SLUG"] = {slug_of(filled_name), job.where};
  return about;
}

/// A hash of the shell lines that set `name`, and of the variables that those lines read. Two jobs
/// with the same hash compute the same value, as far as their text shows.
std::string computation_of(const std::string& name, const ShellEffects& shell, Scope& scope,
                           const Location& where) {
  auto text = shell.sourcing_lines;
  std::set<std::string> seen;
  std::vector<std::string> pending;
  const auto follow = [&](const std::string& code) {
    for (const auto& entry : script_facts("", code).read) {
      if (!seen.insert(entry.first).second) continue;
      pending.push_back(entry.first);
      text += fmt::format("{}={}\n", entry.first, scope.expand("${" + entry.first + "}", where));
    }
  };
  follow(shell.sourcing_lines);
  // Include the value under `variables`, which holds if the code sets the name only on some paths.
  follow("$" + name);
  while (!pending.empty()) {
    const auto lines = shell.setting_lines.find(pending.back());
    pending.pop_back();
    if (lines == shell.setting_lines.end()) continue;
    text += lines->second;
    follow(lines->second);
  }
  return text::fingerprint(text);
}

}  // namespace

Definitions own_variables(const PipelineJob& job) {
  Notes unused;
  auto own = read_variables(job.find("variables"), unused);
  for (const auto& block : read_parallel(job.find("parallel"))) {
    for (const auto& axis : block) own[axis.name] = axis.values.front();
  }
  for (const auto& rule : flat_items(job.find("rules")))
    own.merge(read_variables(rule->find("variables"), unused));
  return own;
}

Definitions written_variables(const PipelineJob& job, const Cell& cell, const Context& context,
                              Notes& notes) {
  auto written = read_variables(job.find("variables"), notes);
  for (const auto& [name, value] : cell) written[name] = value;
  std::erase_if(written, [&](const auto& entry) { return context.given.contains(entry.first); });
  return written;
}

Definitions inherited_globals(const PipelineJob& job, const Context& context) {
  auto globals = context.globals;
  std::erase_if(globals, [&](const auto& entry) {
    return !context.given.contains(entry.first) && !inherits(job, "variables", entry.first);
  });
  return globals;
}

JobVariables variables_of(const PipelineJob& job, const Cell& cell, const NodePtr& from_rules,
                          bool drops_shell_code, const Context& context, Notes& notes) {
  auto own = written_variables(job, cell, context, notes);
  for (const auto& [name, definition] : read_variables(from_rules, notes)) {
    if (!context.given.contains(name)) own[name] = definition;
  }
  auto all = own;
  all.merge(inherited_globals(job, context));
  all.merge(variables_about(job, cell));
  Notes unused;
  auto from_outside = take_self_references(all, drops_shell_code ? notes : unused);

  std::set<std::string> exported;
  for (const auto& entry : all) exported.insert(entry.first);
  for (const auto& entry : context.mapping) exported.insert(entry.second);
  auto shell = drops_shell_code ? shell_effects(job, exported) : ShellEffects{};
  Scope scope(all);
  for (const auto& [name, definition] : shell.constants) {
    // An `export` cannot replace a variable that others refer to: GitLab expands those before the
    // shell starts, so they hold the earlier value.
    const auto is_axis = [&, &exported_name = name](const auto& axis) {
      return axis.first == exported_name;
    };
    if (scope.is_referred_to(name) || std::any_of(cell.begin(), cell.end(), is_axis) ||
        name.starts_with("HPCLAUNCH_")) {
      shell.computed.emplace(name, definition.where);
    } else {
      own[name] = all[name] = definition;
    }
  }
  std::map<std::string, std::string> computations;
  for (const auto& [key, name] : context.mapping) {
    if (const auto found = shell.computed.find(name); found != shell.computed.end())
      computations[name] = computation_of(name, shell, scope, found->second);
  }
  auto removed = shell.computed;
  std::erase_if(removed, [&](const auto& entry) { return scope.is_referred_to(entry.first); });
  for (const auto& entry : removed) all.erase(entry.first);

  std::set<std::string> own_names;
  for (const auto& entry : own) {
    if (all.contains(entry.first)) own_names.insert(entry.first);
  }
  if (!shell.constants.empty() || !removed.empty()) scope = Scope(std::move(all));
  return {std::move(scope), std::move(own_names), std::move(from_outside), std::move(shell),
          std::move(computations)};
}

void note_undefined_names(const Definition& definition, const JobVariables& variables,
                          Notes& notes) {
  for (const auto& name : names_in(definition.literal ? "" : definition.text)) {
    if (variables.scope.find(name) != nullptr || is_predefined(name) ||
        variables.from_outside.contains(name))
      continue;
    notes.add(definition.where,
              fmt::format("{0} is not defined in the pipeline; pass --var {0}=VALUE "
                          "now or when you submit",
                          name));
  }
}

Definitions take_self_references(Definitions& definitions, Notes& notes) {
  Definitions taken;
  for (const auto& [name, definition] : definitions) {
    const auto names = names_in(definition.literal ? "" : definition.text, definitions);
    if (std::find(names.begin(), names.end(), name) == names.end()) continue;
    taken[name] = definition;
    if (definition.is_unknown) continue;
    notes.add(definition.where,
              fmt::format("{0} refers to itself, so its value comes from outside the pipeline, and "
                          "it has none in the suite; pass --var {0}=VALUE",
                          name));
  }
  for (const auto& entry : taken) definitions.erase(entry.first);
  return taken;
}

}  // namespace hpclaunch::gitlab
