// The steps of an import: merge the files, resolve the jobs, translate those for the cluster, order
// them, and write the suite.
#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "gitlab/artifacts.hpp"
#include "gitlab/job_variables.hpp"
#include "gitlab/runner_jobs.hpp"
#include "gitlab/suite_text.hpp"
#include "gitlab/unresolved_variables.hpp"
#include "hpclaunch/gitlab.hpp"
#include "model/secret_names.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t most_cluster_jobs = 10'000;

class Importer {
 public:
  Importer(const std::filesystem::path& file, const GitlabOptions& options)
      : file_(file),
        repository_(options.root.empty() ? root_above(file) : options.root),
        pipeline_(resolve_pipeline(merge_includes(file, repository_, options, notes_), notes_)),
        context_{pipeline_, options, mapping_with(options.mapping), repository_} {}

  ImportedSuite import() {
    read_given_variables();
    find_path_to_root();
    find_cluster_jobs();
    find_kinds();
    find_globals();
    for (auto& job : jobs_) translate_cells(job);
    do {
      leave_out_dependents(jobs_, notes_);
    } while (leave_out_jobs_that_lack_artifacts(jobs_, context_, notes_));
    name_unresolved_variables(jobs_, context_, notes_);
    add_needs(jobs_, context_, notes_);
    pass_artifacts(jobs_, context_, notes_);

    ImportedSuite result;
    for (const auto& job : jobs_) {
      if (job.is_left_out)
        result.left_out.push_back(job.original.name);
      else
        result.jobs += job.cells.size();
    }
    SuiteFile file{.heading = heading(),
                   .variables = globals_in_order(),
                   .outline = outline_of(jobs_, context_, notes_)};
    for (const auto& job : jobs_) {
      for (const auto& cell : job.translations) {
        if (!job.is_left_out)
          file.predefined.insert(cell.predefined.begin(), cell.predefined.end());
      }
    }
    result.notes = notes_.list();
    if (result.jobs == 0) refuse_empty(result.notes);
    file.footer = footer(result);
    result.text = suite_text(file);
    return result;
  }

 private:
  [[nodiscard]] const std::string& body_variable() const {
    return context_.mapping.at(context_.mapping.contains("script") ? "script" : "command");
  }

  [[noreturn]] void refuse_empty(std::vector<Diagnostic> notes) const {
    notes.push_back(
        {.where = {file_.string()},
         .message = jobs_.empty()
                        ? fmt::format("no job sets {}; name the variable that holds a job's "
                                      "batch script with --map script=NAME, or the one that holds "
                                      "its runner's sbatch options with --map scheduler=NAME",
                                      body_variable())
                        : "every cluster job is left out; fix what the warnings name"});
    throw InputError(notes);
  }

  void read_given_variables() {
    for (const auto& [name, value] : context_.options.variables) {
      const Location where{"--var " + name};
      if (!text::is_variable_name(name) || !text::is_valid_utf8(value)) {
        throw InputError(
            {{.where = where,
              .message = "give a name of letters, digits and _, and a value in UTF-8"}});
      }
      if (is_credential(name) || looks_like_secret(name)) {
        notes_.add(where, "a credential is never written to the suite; export it when you submit");
        if (!is_credential(name)) context_.given_secrets.insert(name);
      } else {
        context_.given[name] = {value, where, true};
      }
    }
  }

  void find_path_to_root() {
    namespace fs = std::filesystem;
    std::error_code error;
    const auto path = fs::relative(fs::absolute(repository_.root()),
                                   fs::absolute(context_.options.suite_folder), error);
    if (error)
      throw InputError("cannot make a path from the suite's folder to the repository: " +
                       error.message());
    if (path != ".") context_.path_to_root = text::replace_all((path / "").string(), "$", "$$");
  }

  /// The script's variable (`TEST_CMD`) counts when the job sets it. A global one counts only if
  /// the job sets another mapped variable, or every build job would be a cluster job.
  [[nodiscard]] bool is_for_cluster(const PipelineJob& job) const {
    if (!scheduler_variables(job, context_).empty()) return true;
    const auto own = own_variables(job);
    if (own.contains(body_variable())) return !own.at(body_variable()).text.empty();
    const auto shell = shell_effects(job, {body_variable()});
    if (shell.constants.contains(body_variable()) || shell.computed.contains(body_variable()))
      return true;
    return pipeline_.variables.contains(body_variable()) &&
           inherits(job, "variables", body_variable()) &&
           std::any_of(context_.mapping.begin(), context_.mapping.end(),
                       [&](const auto& entry) { return own.contains(entry.second); });
  }

  void find_cluster_jobs() {
    std::set<std::string> names;
    SizeLimit size;
    for (const auto& original : pipeline_.jobs) {
      if (original.name.starts_with('.') || original.is_missing) continue;
      if (const auto trigger = original.find("trigger")) {
        notes_.add(*trigger,
                   "this starts another pipeline, which is not read; import its file on "
                   "its own, with --var for the variables that it is given");
        continue;
      }
      ClusterJob job{with_defaults(original, pipeline_)};
      if (!is_for_cluster(job.original)) {
        other_jobs_.push_back(original.name);
        continue;
      }
      job.rules = rules_of(job.original, pipeline_, repository_, notes_);
      job.blocks = read_parallel(job.original.find("parallel"));
      job.cells = job.blocks.empty() ? std::vector<Cell>(1) : cells_of(job.blocks);
      for (const auto& cell : job.cells) {
        for (const auto& axis : cell) {
          const auto& name = axis.first;
          job.has_reserved_axis = job.has_reserved_axis || name == "include" || name == "exclude" ||
                                  context_.given.contains(name);
        }
        if (!names.insert(job.name_of(cell)).second) {
          throw InputError(
              {{.where = original.where,
                .message = fmt::format(
                    "two jobs would be named {}; list each matrix value once, or rename one",
                    in_quotes(job.name_of(cell)))}});
        }
        size.count(*job.original.keys);
        if (pipeline_.written_variables) size.count(*pipeline_.written_variables);
      }
      if (names.size() > most_cluster_jobs) {
        throw InputError(
            {{.where = original.where,
              .message = fmt::format("an import takes at most {} cluster jobs; split the pipeline",
                                     most_cluster_jobs)}});
      }
      jobs_.push_back(std::move(job));
    }
  }

  void find_kinds() {
    const auto with_rules = [](const ClusterJob& job) { return has_rules(job.original); };
    if (!pipeline_.workflow_rules && std::none_of(jobs_.begin(), jobs_.end(), with_rules)) return;
    KindSearch search{.workflow = read_rules(pipeline_.workflow_rules, repository_, notes_),
                      .globals = pipeline_.variables,
                      .given = context_.given};
    for (const auto& entry : context_.given) search.fixed.insert(entry.first);
    for (const auto& job : jobs_) {
      search.rules.push_back(&job.rules);
      for (const auto& cell : job.cells) {
        for (const auto& entry : written_variables(job.original, cell, context_, notes_)) {
          if (!pipeline_.variables.contains(entry.first)) search.fixed.insert(entry.first);
        }
      }
    }
    context_.kinds = find_pipeline_kinds(search, notes_);
  }

  void find_globals() {
    auto& globals = context_.globals;
    globals = context_.given;
    globals.merge(shared_workflow_variables(context_.kinds, notes_));
    globals.insert(pipeline_.variables.begin(), pipeline_.variables.end());
    for (const auto& name : context_.given_secrets) globals.erase(name);
    auto defined = globals;
    take_self_references(defined, notes_);
    const Scope scope(defined);
    for (const auto& [name, definition] : defined) {
      const auto reached = scope.with_references({name});
      const auto credential =
          std::find_if(reached.begin(), reached.end(), [&](const std::string& other) {
            return is_credential(other) && !defined.contains(other);
          });
      if (credential == reached.end()) {
        context_.suite_variables[name] = scope.to_suite_syntax(definition);
      } else {
        notes_.add(definition.where,
                   fmt::format("{} is made from the secret {}, so only the jobs whose script or "
                               "variables name it get it; add it to any other that reads it",
                               name, *credential));
      }
    }
  }

  void translate_cells(ClusterJob& job) {
    for (const auto& cell : job.cells) {
      auto& translation =
          job.translations.emplace_back(translate(job.original, job.rules, cell, context_, notes_));
      if (translation.obstacles.empty() && !translation.keys.fields.contains("script") &&
          !translation.keys.fields.contains("command")) {
        translation.obstacles.push_back(
            {.where = job.original.where,
             .message = fmt::format(
                 "{} has a value in only some of this job's runs; set it under variables",
                 body_variable())});
      }
      for (const auto& obstacle : translation.obstacles) {
        job.is_left_out = true;
        notes_.leave_out(job.original.name, obstacle.where, obstacle.message);
      }
    }
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> globals_in_order() const {
    std::vector<std::pair<std::string, std::string>> variables(context_.suite_variables.begin(),
                                                               context_.suite_variables.end());
    std::stable_sort(variables.begin(), variables.end(), [&](const auto& a, const auto& b) {
      const auto& first = context_.globals.at(a.first).where;
      const auto& second = context_.globals.at(b.first).where;
      return std::tie(first.file, first.line) < std::tie(second.file, second.line);
    });
    return variables;
  }

  [[nodiscard]] std::vector<std::string> heading() const {
    std::vector<std::string> lines{fmt::format(
        "The cluster jobs of {}, written by hpclaunch import gitlab.", file_.filename().string())};
    std::map<std::string, std::int64_t> jobs_with_tag;
    for (const auto& job : jobs_) {
      for (const auto& cell : job.translations) {
        for (const auto& tag : cell.keys.list("tags"))
          jobs_with_tag[tag] += job.is_left_out ? 0 : 1;
      }
    }
    auto kinds = context_.kinds;
    kinds.push_back({"manual", "a manual start"});
    for (const auto& kind : kinds) {
      const auto count = jobs_with_tag[text::replace_all(kind.tag, "$", "$$")];
      if (count == 0) continue;
      if (lines.size() == 1)
        lines.insert(lines.end(),
                     {"", "Each tag selects the jobs that GitLab starts for one event:"});
      lines.push_back(
          fmt::format("- {}: {} ({})", kind.tag, kind.description, text::count_of(count, "job")));
    }
    return lines;
  }

  [[nodiscard]] std::vector<std::string> footer(const ImportedSuite& result) const {
    std::vector<std::string> lines;
    if (!result.notes.empty()) lines.emplace_back("Not carried over:");
    for (const auto& note : result.notes) {
      const auto& where = note.where;
      lines.push_back(where.line > 0
                          ? fmt::format("- {}:{}: {}", where.file, where.line, note.message)
                          : fmt::format("- {}: {}", where.file, note.message));
    }
    if (!result.left_out.empty())
      lines.insert(lines.end(),
                   {"", "Cluster jobs that are left out: " + text::join(result.left_out, ", ")});
    if (!other_jobs_.empty()) {
      if (!lines.empty()) lines.emplace_back();
      lines.push_back(fmt::format("Jobs with no {}, which stay in GitLab: {}", body_variable(),
                                  text::join(other_jobs_, ", ")));
    }
    return lines;
  }

  std::filesystem::path file_;
  Notes notes_;
  Repository repository_;
  Pipeline pipeline_;
  Context context_;
  std::vector<ClusterJob> jobs_;
  std::vector<std::string> other_jobs_;
};

}  // namespace
}  // namespace hpclaunch::gitlab

namespace hpclaunch {

ImportedSuite import_gitlab(const std::filesystem::path& file, const GitlabOptions& options) {
  return gitlab::Importer(file, options).import();
}

}  // namespace hpclaunch
