#include "gitlab/job_keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/strings.hpp"
#include "gitlab/job_variables.hpp"
#include "gitlab/runner_jobs.hpp"
#include "gitlab/shell_checks.hpp"
#include "hpclaunch/resources.hpp"
#include "model/settings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t largest_batch_script_mib = 3;

const std::set<std::string> carried_keys{"after_script", "allow_failure", "before_script", "except",
                                         "extends",      "inherit",       "needs",         "only",
                                         "parallel",     "retry",         "rules",         "script",
                                         "stage",        "variables",     "when"};

const std::map<std::string, std::string> advice_on_keys{
    {"artifacts", "list the files that the job writes under the suite's artifacts"},
    {"image", "it is the runner's image, so give it to the CI job that calls hpclaunch"},
    {"tags", "they choose a runner, so give them to the CI job that calls hpclaunch"},
    {"timeout", "it includes the time in Slurm's queue, so set walltime for the job itself"}};

std::string escaped(std::string_view text) { return text::replace_all(text, "$", "$$"); }
bool has_blank(std::string_view text) {
  return text.find_first_of(" \t\n") != std::string_view::npos;
}

class JobTranslator {
 public:
  JobTranslator(const PipelineJob& job, const Cell& cell, Selection selection, Context& context,
                Notes& notes)
      : job_(job),
        cell_(cell),
        selection_(std::move(selection)),
        context_(context),
        notes_(notes),
        scheduler_variables_(scheduler_variables(job, context)),
        variables_(variables_of(job, cell, selection_.overrides["variables"],
                                scheduler_variables_.empty(), context, notes)),
        scope_(variables_.scope) {}

  Translation translate() {
    const Mapping none;
    const auto& mapping = scheduler_variables_.empty() ? context_.mapping : none;
    scheduler_variables_.empty() ? find_script() : add_runner_job();
    for (const auto& [key, variable] : mapping) add_mapped(key, variable);
    add_selection();
    add_failure_keys();
    add_variables();
    for (auto& obstacle :
         check_runner_code(variables_, script_, result_.unresolved, mapping, notes_))
      result_.obstacles.push_back(std::move(obstacle));
    if (script_ != nullptr) check_batch_script(*script_, variables_, mapping, notes_);
    for (const auto& entry : job_.keys->entries) {
      if (carried_keys.contains(entry.key) || also_carried_.contains(entry.key) ||
          !has_value(*entry.value))
        continue;
      const auto advice = advice_on_keys.find(entry.key);
      notes_.add(entry.mark.location(),
                 fmt::format("{} is not carried over; {}", in_quotes(entry.key),
                             advice != advice_on_keys.end()
                                 ? advice->second
                                 : "if it matters, give it to the CI job that calls hpclaunch"));
    }
    result_.needs = setting("needs");
    return std::move(result_);
  }

 private:
  /// The key's value in the job's matching rules, or else in the job itself.
  NodePtr setting(const std::string& key) {
    return selection_.overrides[key] ? selection_.overrides[key] : job_.find(key);
  }

  /// Records a reason to leave the job out.
  void block(const Location& where, std::string message) {
    result_.obstacles.push_back({.where = where, .message = std::move(message)});
  }

  void set(const std::string& key, std::vector<std::string> items) {
    if (items.empty()) return;
    for (const auto& item : items) {
      for (auto& name : names_in(item)) used_.push_back(std::move(name));
    }
    result_.keys.fields[key] = std::move(items);
  }

  [[nodiscard]] bool is_axis(const std::string& name) const {
    return std::any_of(cell_.begin(), cell_.end(),
                       [&](const auto& axis) { return axis.first == name; });
  }

  [[nodiscard]] const Definition* definition_of(const std::string& name) const {
    const auto outside = variables_.from_outside.find(name);
    return outside != variables_.from_outside.end() ? &outside->second : scope_.find(name);
  }

  void find_script() {
    const auto variable = context_.mapping.find("script");
    const auto* definition =
        variable == context_.mapping.end() ? nullptr : definition_of(variable->second);
    if (definition == nullptr) return;
    auto path = scope_.expand(scope_.to_suite_syntax(*definition), definition->where);
    path = text::trim(text::replace_all(path, "${CI_PROJECT_DIR}/", ""));
    if (path.empty() || !names_in(path).empty()) return;
    const auto file =
        (context_.repository.root() / text::replace_all(path, "$$", "$")).lexically_normal();
    auto [known, fresh] = context_.scripts.try_emplace(file);
    if (std::error_code ignored; fresh && std::filesystem::is_regular_file(file, ignored))
      known->second = script_facts(file, text::read_text_file(file, largest_batch_script_mib));
    if (const auto& facts = known->second) {
      script_ = &*facts;
    } else if (has_blank(path)) {
      block(definition->where, fmt::format("{0} is a command line, not a file; put it in a script, "
                                           "or pass --map command={0}",
                                           variable->second));
    } else {
      notes_.add(
          definition->where,
          fmt::format("there is no script {}; it must be there when you submit", file.string()));
    }
  }

  void add_runner_job() {
    const auto& name = scheduler_variables_.front();
    const auto* definition = definition_of(name);
    if (scheduler_variables_.size() > 1 || definition == nullptr) {
      return block(
          job_.where,
          definition == nullptr
              ? name + " has a value in only some of this job's runs; set it under variables"
              : fmt::format("the runner could read any of {}; choose with --map scheduler=NAME",
                            some_of(scheduler_variables_)));
    }
    auto where = definition->where;
    if (!variables_.own.contains(name) && scope_.find(name) != nullptr) {
      notes_.add(job_.where,
                 fmt::format("this is taken for a cluster job, as it inherits {}; remove "
                             "it from the suite if its runner does not use Slurm",
                             name));
    }
    if (const auto after = job_.find("after_script"))
      notes_.add(*after, "after_script is dropped; it never decides whether a job passes");
    note_undefined_names(*definition, variables_, notes_);
    try {
      const auto value = scope_.to_suite_syntax(*definition);
      const auto filled = scope_.expand(value, where);
      const auto options =
          runner_options(job_, sbatch_words(value, filled, where), shell_words(filled));
      set("sbatch", options.sbatch);
      if (!options.walltime.empty()) set("walltime", {options.walltime});
      if (options.keeps_timeout) also_carried_.insert("timeout");
      where = job_.where;
      runner_script_ = runner_script(job_, variables_, context_);
    } catch (const InputError& error) {
      return block(where, error.diagnostics().front().message);
    }
    script_ = &runner_script_.facts;
    also_carried_.insert("dependencies");
    if (!script_->read.contains(name) && !scope_.is_referred_to(name)) moved_.insert(name);
    // Always export these: a test runner that the code calls may pick its share of the work by
    // them.
    used_.emplace_back("CI_JOB_NAME");
    if (is_axis("CI_NODE_INDEX")) used_.emplace_back("CI_NODE_TOTAL");
    set("files", runner_script_.files);
    result_.keys.fields["script"] = {runner_script_.prologue + runner_script_.code};
    result_.prologue_size = runner_script_.prologue.size();
  }

  /// Whether a mapped variable must stay a variable too, after its value has gone into a job key.
  [[nodiscard]] bool stays_variable(const std::string& key, const std::string& name) const {
    if (is_count_key(key) || key == "command" || is_axis(name) || scope_.is_referred_to(name) ||
        context_.globals.contains(name)) {
      return true;
    }
    const bool is_given_to_scripts =
        (key == "container" && name == "CONT") || (key == "mounts" && name == "MOUNTS");
    return script_ != nullptr && !is_given_to_scripts &&
           (script_->sources_files || script_->read.contains(name));
  }

  void add_mapped(const std::string& key, const std::string& name) {
    if (key == "scheduler") return;
    const auto* definition = definition_of(name);
    if (key != "output" && variables_.shell.computed.contains(name)) {
      // Shell code computes this variable, so the user must give it with `--var`. If the suite
      // still defines it, that stale value would be used instead, so the job is left out. The key
      // is set either way, for the base that stays in the suite.
      if (can_stay_unresolved(key) && scope_.find(name) == nullptr && !is_axis(name)) {
        result_.unresolved.push_back(
            {name, key, variables_.shell.computed.at(name), variables_.computations.at(name)});
      }
      return set(key, {"${" + name + "}"});
    }
    if (definition == nullptr) return;
    const auto& where = definition->where;
    auto value = scope_.to_suite_syntax(*definition);
    const auto filled = scope_.expand(value, where);
    if (key == "output") {
      result_.log_folder = filled;
      return;
    }
    if (text::trim(filled).empty()) return;
    check_value(key, filled, where);
    note_undefined_names(*definition, variables_, notes_);
    const bool stays = scope_.find(name) != nullptr && stays_variable(key, name);
    if (!stays) moved_.insert(name);
    const auto reference = stays ? "${" + name + "}" : std::string(text::trim(value));
    if (key == "command") {
      set(key, {fmt::format("eval \"${}\"", name)});
    } else if (key == "script") {
      set(key, {script_path(reference, std::string(text::trim(filled)))});
    } else if (key == "sbatch") {
      set(key, sbatch_words(reference, filled, where));
    } else if (key == "mounts") {
      add_mounts(reference, where);
    } else {
      set(key, {reference});
    }
  }

  void check_value(const std::string& key, const std::string& filled, const Location& where) {
    if (!names_in(filled).empty()) return;
    const bool is_typed = key == "gpus_per_node" && parse_gpus_per_node(filled);
    if (is_count_key(key) && !is_typed && !text::parse_digits(text::trim(filled))) {
      block(where, fmt::format("{} would be {}; write a whole number", key, in_quotes(filled)));
    }
    try {
      if (key == "walltime") Walltime::parse(filled);
    } catch (const InputError& error) {
      block(where, error.what());
    }
  }

  [[nodiscard]] std::string script_path(std::string path, const std::string& filled) const {
    constexpr std::string_view checkout = "${CI_PROJECT_DIR}/";
    if (filled.starts_with(checkout)) return context_.path_to_root + filled.substr(checkout.size());
    if (filled.starts_with('/') || filled.starts_with("${")) return path;
    while (path.starts_with("./")) path.erase(0, 2);
    return context_.path_to_root + path;
  }

  /// Splits sbatch options into words. A suite never splits an expanded value, so a variable that
  /// holds several words is expanded here. Other references are kept.
  std::vector<std::string> sbatch_words(const std::string& value, const std::string& filled,
                                        const Location& where) {
    if (filled.find_first_of("\"'") != std::string::npos) return shell_words(filled);
    std::vector<std::string> words;
    for (const auto& word : shell_words(value)) {
      const auto parts = shell_words(scope_.expand(word, where));
      if (parts.size() == 1 && !has_blank(scope_.expand(word, where))) {
        words.push_back(word);
      } else {
        words.insert(words.end(), parts.begin(), parts.end());
      }
    }
    return words;
  }

  void add_mounts(const std::string& value, const Location& where) {
    std::vector<std::string> mounts;
    for (const auto part : text::split(value, ',')) {
      if (text::trim(part).empty()) continue;
      mounts.emplace_back(text::trim(part));
      const auto filled = scope_.expand(mounts.back(), where);
      const auto colon = std::min(filled.find(':'), filled.size());
      result_.mounts.push_back({filled.substr(0, colon), filled.substr(colon), where});
    }
    set("mounts", mounts);
  }

  void add_selection() {
    const auto when = setting("when");
    const auto word = when ? when->text : "";
    const bool rule_starts_it =
        job_.find("rules") && std::any_of(selection_.tags.begin(), selection_.tags.end(),
                                          [](const std::string& tag) { return tag != "manual"; });
    result_.is_manual = word == "manual" && !rule_starts_it;
    std::vector<std::string> tags;
    for (const auto& tag : result_.is_manual ? std::vector{word} : selection_.tags)
      tags.push_back(escaped(tag));
    set("tags", tags);
    std::vector<std::string> changes;
    for (const auto& glob : selection_.changes) {
      changes.push_back(scope_.to_suite_syntax(glob));
      note_undefined_names(glob, variables_, notes_);
    }
    set("changes", changes);
    if (word == "never" || word == "on_failure") {
      block(
          when->mark.location(),
          fmt::format("a suite has no job that runs \"when: {}\"; keep it in the pipeline", word));
    } else if (word == "delayed") {
      notes_.add(*when, "the delay is dropped; add sbatch: [--begin=now+SECONDS] if it matters");
    }
    if (word == "always") result_.when_always = when;
  }

  void add_failure_keys() {
    if (const auto allowed = setting("allow_failure");
        allowed && allowed->kind == Node::Kind::map) {
      notes_.add(*allowed,
                 "allow_failure for some exit codes is dropped, so each failure counts; "
                 "make the script exit 0 for those");
    } else if (allowed ? is_true(*allowed, "allow_failure")
                       : result_.is_manual && !job_.find("rules")) {
      set("allow_failure", {"true"});
    }
    if (const auto retry = job_.find("retry")) {
      const auto count = retry->kind == Node::Kind::map ? retry->find("max") : retry;
      if (count) set("retries", {escaped(suite::raw_text(*count, "retry"))});
      notes_.add(*retry,
                 "retry becomes retries, which repeats a job after a fault of the cluster "
                 "and never after a failed test; make a flaky step retry in its script");
    }
  }

  /// `--tag` selects jobs and sets no variable, so a job that reads one would get its default.
  void note_tag_variables(const std::set<std::string>& read) {
    for (const auto& kind : context_.kinds) {
      if (std::count(selection_.tags.begin(), selection_.tags.end(), kind.tag) == 0) continue;
      for (const auto& [name, value] : kind.settings) {
        if (!read.contains(name) || scope_.find(name) == nullptr) continue;
        notes_.add(job_.where, fmt::format("this job reads {0}, which a tag does not set; submit "
                                           "with --tag {1} --var {0}={2}",
                                           name, kind.tag, value));
      }
    }
  }

  void add_variables() {
    auto& variables = result_.keys.variables;
    if (script_ != nullptr) {
      for (const auto& entry : script_->read) {
        if (!moved_.contains(entry.first)) used_.push_back(entry.first);
      }
    }
    for (const auto& name : variables_.own) {
      if (!moved_.contains(name)) used_.push_back(name);
    }
    note_tag_variables(scope_.with_references(used_));
    for (const auto& entry : context_.suite_variables) {
      if (scope_.find(entry.first) == nullptr)
        variables[entry.first] = std::nullopt;
      else
        used_.push_back(entry.first);
    }
    std::vector<std::string> secrets(context_.given_secrets.begin(), context_.given_secrets.end());
    for (const auto& name : scope_.with_references(used_)) {
      if (context_.given_secrets.contains(name)) continue;
      if (const auto* definition = scope_.find(name)) {
        note_undefined_names(*definition, variables_, notes_);
        const bool is_global =
            !variables_.own.contains(name) && context_.suite_variables.contains(name);
        if (!is_global && !is_axis(name)) variables[name] = scope_.to_suite_syntax(*definition);
      } else if (is_credential(name)) {
        secrets.push_back(name);
      } else if (is_predefined(name)) {
        result_.predefined.insert(name);
      }
    }
    set("secrets", secrets);
  }

  const PipelineJob& job_;
  const Cell& cell_;
  Selection selection_;
  Context& context_;
  Notes& notes_;
  /// The variables that may hold the runner's sbatch options; empty unless this is a runner job.
  std::vector<std::string> scheduler_variables_;
  JobVariables variables_;
  Scope& scope_;
  RunnerScript runner_script_;
  const ScriptFacts* script_ = nullptr;
  std::set<std::string> also_carried_;
  /// The variables whose value moved into a job key, and that are no longer variables.
  std::set<std::string> moved_;
  std::vector<std::string> used_;
  Translation result_;
};

}  // namespace

std::vector<std::string> SuiteKeys::list(const std::string& key) const {
  const auto found = fields.find(key);
  return found == fields.end() ? std::vector<std::string>{}
                               : found->second.value_or(std::vector<std::string>{});
}

Translation translate(const PipelineJob& job, const std::vector<Rule>& rules, const Cell& cell,
                      Context& context, Notes& notes) {
  auto own = context.given;
  own.merge(written_variables(job, cell, context, notes));
  auto selection = select(rules, inherited_globals(job, context), own, context.kinds, notes);
  auto result = JobTranslator(job, cell, std::move(selection), context, notes).translate();
  if (has_rules(job) && std::all_of(rules.begin(), rules.end(),
                                    [](const Rule& rule) { return rule.when == "never"; })) {
    result.obstacles.push_back(
        {.where = job.where, .message = "no rule ever starts this job; give it one to import it"});
  }
  return result;
}

}  // namespace hpclaunch::gitlab
