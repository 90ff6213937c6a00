#include "gitlab/runner_jobs.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/check_options.hpp"
#include "model/sbatch_options.hpp"
#include "suite/command_list.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr const char* checkout_variable = "CI_PROJECT_DIR";

std::vector<NodePtr> code_of(const PipelineJob& job) {
  std::vector<NodePtr> items;
  for (const char* key : {"before_script", "script"}) {
    for (auto& item : flat_items(job.find(key))) items.push_back(std::move(item));
  }
  return items;
}

/// Whether the job's runner runs it outside Slurm. The only clues are its `tags` and the names of
/// its bases.
bool has_runner_outside_slurm(const PipelineJob& job) {
  static const RE2 elsewhere("(?i)(^|[^a-z])(shell|login|docker)");
  auto names = job.parents;
  for (const auto& tag : flat_items(job.find("tags"))) names.push_back(tag->text);
  return std::any_of(names.begin(), names.end(),
                     [](const std::string& name) { return RE2::PartialMatch(name, elsewhere); });
}

bool submits_for_itself(const PipelineJob& job, const std::string& variable) {
  const RE2 call(fmt::format(R"(\b(sbatch|salloc|srun)\b(.|\\\n)*\$\{{?{}\b)", variable));
  const auto code = code_of(job);
  return std::any_of(code.begin(), code.end(),
                     [&](const NodePtr& item) { return RE2::PartialMatch(item->text, call); });
}

/// Whether the node holds a `!reference` into a file that was not read.
bool has_unread_part(const NodePtr& node) {
  return node && (node->is_reference ||
                  std::any_of(node->items.begin(), node->items.end(), has_unread_part));
}

std::string export_line(const std::string& name, const Definition& definition, const Scope& scope) {
  std::string value;
  for (const auto& piece : pieces_of(scope.to_suite_syntax(definition))) {
    value += piece.written.starts_with("${")
                 ? '"' + piece.written + '"'
                 : text::shell_quote(piece.written == "$$" ? "$" : piece.written);
  }
  return fmt::format("export {}={}\n", name, value);
}

/// `export` lines for the variables whose value is known only on the node: those made from the
/// checkout's path, or from their own value, as `PATH: bin:$PATH` is. A suite would expand them too
/// early. Each comes after those that it refers to.
std::string late_exports(const JobVariables& variables, const Context& context) {
  const auto& scope = variables.scope;
  const auto& outside = variables.from_outside;
  if (outside.empty() && !scope.is_referred_to(checkout_variable)) return {};
  std::string exports;
  std::multimap<std::size_t, std::string> lines;
  for (const auto& [name, definition] : outside) {
    if (context.suite_variables.contains(name) && !definition.is_unknown) {
      throw InputError(fmt::format(
          "{} refers to itself, and is a global variable too; write its value out", name));
    }
    if (definition.is_unknown) {
      exports += fmt::format(": \"${{{}?is set in an include that was not read}}\"\n", name);
    } else {
      lines.emplace(scope.with_references(names_in(definition.text)).size(),
                    export_line(name, definition, scope));
    }
  }
  auto names = variables.own;
  for (const auto& entry : context.globals) names.insert(entry.first);
  for (const auto& name : names) {
    const auto* definition = scope.find(name);
    if (definition == nullptr || name == checkout_variable) continue;
    const auto reached = scope.with_references({name});
    if (std::any_of(reached.begin(), reached.end(), [&](const std::string& other) {
          return other == checkout_variable || outside.contains(other);
        }))
      lines.emplace(reached.size(), export_line(name, *definition, scope));
  }
  for (const auto& entry : lines) exports += entry.second;
  return exports;
}

/// The job's `timeout`; no value when it is absent or cannot be parsed. In GitLab, a bare number is
/// seconds.
std::optional<Walltime> timeout_of(const PipelineJob& job) {
  const auto timeout = job.find("timeout");
  if (!timeout || text::contains(timeout->text, ":")) return std::nullopt;
  try {
    return Walltime::parse(timeout->text + (text::parse_digits(timeout->text) ? "s" : ""));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool has_unresolved_name(const std::vector<std::string>& words) {
  return !names_in(text::join(words, " ")).empty();
}

/// Parses sbatch options, and drops those that hpclaunch sets itself.
std::vector<SbatchOption> options_in(const std::vector<std::string>& words) {
  auto options = parse_sbatch_options(words);
  std::erase_if(options, [](const SbatchOption& option) {
    return option.is("job-name", 'J') || option.is("output", 'o') || option.is("error", 'e') ||
           option.is("wait", 'W');
  });
  return options;
}

std::vector<std::string> entries_for(const std::vector<SbatchOption>& options) {
  std::vector<std::string> entries;
  for (const auto& option : options) {
    for (auto& word : option.arguments()) entries.push_back(std::move(word));
  }
  return entries;
}

}  // namespace

std::vector<std::string> scheduler_variables(const PipelineJob& job, const Context& context) {
  static const RE2 usual(R"((\w+_)?SCHEDULER_PARAMETERS)");
  static const RE2 of_another_scheduler("(^|_)(LSF|FLUX|PBS|COBALT)_");
  const auto& asked = context.options.mapping;
  const auto named = asked.find("scheduler");
  const auto is_candidate = [&](const std::string& name) {
    if (named != asked.end()) return name == named->second;
    return !asked.contains("script") && !asked.contains("command") && RE2::FullMatch(name, usual) &&
           std::none_of(asked.begin(), asked.end(),
                        [&](const auto& entry) { return entry.second == name; });
  };
  std::vector<std::string> names;
  for (const auto& entry : own_variables(job)) {
    if (is_candidate(entry.first)) names.push_back(entry.first);
  }
  // A global variable also reaches jobs that do not run on Slurm, so use it only for jobs that look
  // as if they do.
  const bool may_use_global =
      job.find("tags") || (!context.pipeline.has_runner_tags && !job.find("image") &&
                           !job.find("environment") && !job.find("release"));
  if (names.empty() && may_use_global) {
    for (const auto& entry : context.pipeline.variables) {
      if (is_candidate(entry.first) && inherits(job, "variables", entry.first))
        names.push_back(entry.first);
    }
  }
  const auto is_foreign = [&](const std::string& name) {
    return named == asked.end() && RE2::PartialMatch(name, of_another_scheduler);
  };
  if (std::all_of(names.begin(), names.end(), is_foreign) || has_runner_outside_slurm(job) ||
      submits_for_itself(job, names.front()))
    return {};
  return names;
}

RunnerScript runner_script(const PipelineJob& job, const JobVariables& variables,
                           const Context& context) {
  static const RE2 calls_git(R"((^|[\s;&|(`])git\s)");
  if (!job.find("script") || has_unread_part(job.keys->find("script")) ||
      has_unread_part(job.keys->find("before_script"))) {
    throw InputError(
        "this job's script is not all in the files that were read; pass --project NAME=DIR for its "
        "include");
  }
  std::vector<std::string> entries;
  for (const auto& item : code_of(job))
    entries.emplace_back(text::trim(suite::raw_text(*item, "a line of script")));
  if (flat_items(job.find("script")).empty()) throw InputError("this job's script is empty");
  RunnerScript script{.code = suite::join_commands(entries) + "\n"};

  const auto& root = context.path_to_root;
  const bool is_outside = root.starts_with("../");
  // `files` stages a folder from outside the suite's under its last name. That name differs between
  // checkouts, so find it with a glob.
  const auto folder = is_outside     ? "/*/"
                      : root.empty() ? ""
                                     : text::shell_quote("/" + text::replace_all(root, "$$", "$"));
  script.prologue =
      fmt::format("#!/bin/bash\nset -eo pipefail\ncd \"$HPCLAUNCH_OUTPUT_DIR\"{}\n", folder);
  script.files = {root.empty() ? "." : root};
  if (std::error_code ignored;
      RE2::PartialMatch(script.code, calls_git) &&
      std::filesystem::exists(context.repository.root() / ".git", ignored)) {
    script.files.push_back(root + ".git");
    if (is_outside) script.prologue += "mv ../.git .\n";
  }
  const auto exports = late_exports(variables, context);
  script.prologue += fmt::format("export CI=true {}=$PWD\n{}", checkout_variable, exports);

  script.facts = script_facts("", exports + script.code);
  script.facts.retry.reset();
  for (const char* name : {"CI", checkout_variable}) script.facts.read.erase(name);
  for (auto& entry : script.facts.read) entry.second = job.find("script")->mark.location();
  return script;
}

RunnerOptions runner_options(const PipelineJob& job, const std::vector<std::string>& words,
                             const std::vector<std::string>& filled) {
  const auto has = [&](const char* word) {
    return std::find(filled.begin(), filled.end(), word) != filled.end();
  };
  if (has("-l") || has("-nnodes"))
    throw InputError("these are options of PBS or LSF, and not of sbatch; keep the job in GitLab");
  std::vector<SbatchOption> known;
  try {
    known = options_in(filled);
  } catch (const InputError&) {
    // A variable with no value yet may expand to an option, so the words cannot be checked.
    if (has_unresolved_name(filled)) return {words};
    throw;
  }
  auto kept = known;
  try {
    if (auto written = options_in(words); written.size() == known.size()) kept = std::move(written);
  } catch (const InputError&) {
    kept = known;
  }

  std::erase_if(known,
                [](const SbatchOption& option) { return has_unresolved_name(option.arguments()); });
  Diagnostics diagnostics;
  check_options({.sbatch = entries_for(known)}, diagnostics);
  diagnostics.finish();

  RunnerOptions result;
  const auto is_time = [](const SbatchOption& option) { return option.is("time", 't'); };
  const auto time = std::find_if(known.rbegin(), known.rend(), is_time);
  const auto timeout = timeout_of(job);
  if (timeout && (time != known.rend() || std::none_of(kept.begin(), kept.end(), is_time))) {
    result.keeps_timeout = true;
    if (time == known.rend() || time->value == "0" ||
        *timeout < Walltime::parse(time->value.value_or(""))) {
      std::erase_if(kept, is_time);
      result.walltime = timeout->to_string();
    }
  }
  result.sbatch = entries_for(kept);
  return result;
}

}  // namespace hpclaunch::gitlab
