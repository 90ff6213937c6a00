#include "gitlab/artifacts.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <iterator>

#include "base/strings.hpp"
#include "gitlab/job_variables.hpp"
#include "model/outputs.hpp"

namespace hpclaunch::gitlab {
namespace {

/// A job whose artifacts later jobs may receive.
struct ArtifactSource {
  std::string name{};
  Location where{};
  std::size_t stage = 0;
  /// Null for a job that stays in GitLab.
  const ClusterJob* job = nullptr;
  /// The artifacts' paths, relative to the checkout. They need no shell quoting.
  std::vector<std::string> paths{};
  /// Why the artifacts cannot be passed on; empty when they can.
  std::string obstacle{};
};

class ArtifactSources {
 public:
  ArtifactSources(const std::vector<ClusterJob>& jobs, const Context& context) : context_(context) {
    std::map<std::string, const ClusterJob*> by_name;
    for (const auto& job : jobs) by_name[job.original.name] = &job;
    for (const auto& written : context.pipeline.jobs) {
      if (written.name.starts_with('.')) continue;
      const auto original = with_defaults(written, context.pipeline);
      const auto artifacts = original.find("artifacts");
      if (!artifacts) continue;
      ArtifactSource source{original.name, artifacts->mark.location(), stage_number(original),
                            by_name.contains(original.name) ? by_name.at(original.name) : nullptr};
      read_paths(original, *artifacts, source);
      if (!source.paths.empty() || !source.obstacle.empty()) sources_.push_back(std::move(source));
    }
  }

  /// The jobs whose artifacts `job` receives: those in its `dependencies`, else those in its
  /// `needs`, else all jobs of earlier stages.
  [[nodiscard]] std::vector<ArtifactSource> of(const PipelineJob& job,
                                               const Translation& cell) const {
    const auto list = job.find("dependencies") ? job.find("dependencies") : cell.needs;
    std::vector<ArtifactSource> found;
    if (!list) {
      const auto stage = stage_number(job);
      std::copy_if(sources_.begin(), sources_.end(), std::back_inserter(found),
                   [&](const ArtifactSource& source) {
                     return source.stage < stage && shares_a_pipeline(source, cell);
                   });
    }
    for (const auto& item : flat_items(list)) {
      const auto wanted = item->find("artifacts");
      if (wanted && !is_true(*wanted, "artifacts")) continue;
      const auto name = item->find("job") ? item->find("job")->text : item->text;
      const auto whole = name.substr(0, name.find(": ["));
      if (item->find("project") || item->find("pipeline")) {
        found.push_back({.name = name, .obstacle = "it is in another pipeline"});
        continue;
      }
      for (const auto& source : sources_) {
        if (source.name != whole || (item->find("optional") && !shares_a_pipeline(source, cell)))
          continue;
        found.push_back(source);
        if (source.job != nullptr && (name != whole || item->find("parallel")))
          found.back().obstacle = "it names only some cells of that job's matrix";
      }
    }
    return found;
  }

 private:
  [[nodiscard]] std::size_t stage_number(const PipelineJob& job) const {
    const auto& stages = context_.pipeline.stages;
    const auto stage = job.find("stage");
    return static_cast<std::size_t>(
        std::find(stages.begin(), stages.end(), stage ? stage->text : "test") - stages.begin());
  }

  static bool shares_a_pipeline(const ArtifactSource& source, const Translation& cell) {
    if (source.job == nullptr) return true;
    const auto& other = source.job->translations.front();
    const auto ours = cell.keys.list("tags");
    const auto theirs = other.keys.list("tags");
    return !other.is_manual && (ours.empty() || theirs.empty() || cell.is_manual ||
                                std::find_first_of(ours.begin(), ours.end(), theirs.begin(),
                                                   theirs.end()) != ours.end());
  }

  void read_paths(const PipelineJob& job, const Node& artifacts, ArtifactSource& source) const {
    static const RE2 plain(R"([\w.*?][\w.*?/+@=,-]*)");
    const auto reports = artifacts.find("reports");
    const auto untracked = artifacts.find("untracked");
    if (reports && reports->find("dotenv")) source.obstacle = "they include a dotenv report";
    if (untracked && is_true(*untracked, "untracked"))
      source.obstacle = "they include untracked files";
    Notes unused;
    auto definitions = read_variables(job.find("variables"), unused);
    definitions.merge(inherited_globals(job, context_));
    take_self_references(definitions, unused);
    Scope scope(std::move(definitions));
    for (const auto& item : flat_items(artifacts.find("paths"))) {
      auto path = text::replace_all(scope.expand(scope.to_suite_syntax({item->text}), source.where),
                                    "${CI_PROJECT_DIR}/", "");
      // A suite's `files` key takes no globs, so send the whole folder that holds the matches.
      const auto glob = source.job == nullptr ? path.find_first_of("*?") : std::string::npos;
      const auto folder_end = path.rfind('/', glob);
      const bool is_plain = RE2::FullMatch(path, plain) && !text::contains(path, "..");
      if (!is_plain || (glob != std::string::npos && folder_end == std::string::npos)) {
        source.obstacle =
            fmt::format("{} is not a plain path inside the checkout", in_quotes(path));
      } else if (glob != std::string::npos) {
        path.erase(folder_end);
      }
      source.paths.push_back(path);
    }
    if (source.paths.empty() || !source.obstacle.empty()) return;
    if (source.job == nullptr) {
      if (context_.path_to_root.starts_with("../"))
        source.obstacle = "the suite is not in the repository's top folder";
    } else if (source.job->is_left_out) {
      source.obstacle = "it is left out";
    } else if (source.job->translations.front().prologue_size == 0) {
      source.obstacle = "its own shell code is not carried over";
    }
  }

  const Context& context_;
  std::vector<ArtifactSource> sources_;
};

bool has_runner_job(const std::vector<ClusterJob>& jobs) {
  return std::any_of(jobs.begin(), jobs.end(), [](const ClusterJob& job) {
    return job.translations.front().prologue_size > 0;
  });
}

void append_to(SuiteKeys& keys, const std::string& key, const std::string& item) {
  auto items = keys.list(key);
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
  keys.fields[key] = std::move(items);
}

/// Shell lines that copy another job's artifacts into this job's checkout. As in GitLab, a path
/// that matches nothing is ignored.
std::string lines_that_copy(const std::string& job, const std::vector<std::string>& paths) {
  return fmt::format(R"sh((
  cd "${{{}:?}}${{PWD#"$HPCLAUNCH_OUTPUT_DIR"}}"
  shopt -s globstar dotglob
  for path in {}; do
    [[ ! -e $path ]] || cp -RPf --preserve=mode,timestamps --parents -- "$path" "$CI_PROJECT_DIR"
  done
)
)sh",
                     output_variable(job), text::join(paths, " "));
}

}  // namespace

bool leave_out_jobs_that_lack_artifacts(std::vector<ClusterJob>& jobs, const Context& context,
                                        Notes& notes) {
  if (!has_runner_job(jobs)) return false;
  const ArtifactSources sources(jobs, context);
  bool has_left_out = false;
  for (auto& job : jobs) {
    const auto& cell = job.translations.front();
    if (job.is_left_out || cell.prologue_size == 0) continue;
    for (const auto& source : sources.of(job.original, cell)) {
      if (source.obstacle.empty()) continue;
      job.is_left_out = has_left_out = true;
      notes.leave_out(
          job.original.name, job.original.where,
          fmt::format("this job gets the artifacts of {}, which cannot be passed on, as "
                      "{}; if it does not read them, give it dependencies: []",
                      in_quotes(source.name), source.obstacle));
    }
  }
  return has_left_out;
}

void pass_artifacts(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes) {
  if (!has_runner_job(jobs)) return;
  const ArtifactSources sources(jobs, context);
  for (auto& job : jobs) {
    for (auto& cell : job.translations) {
      if (job.is_left_out || cell.prologue_size == 0) continue;
      std::string lines;
      for (const auto& source : sources.of(job.original, cell)) {
        if (source.job == nullptr) {
          for (const auto& path : source.paths)
            append_to(cell.keys, "files", context.path_to_root + path);
          notes.add(source.where,
                    fmt::format("cluster jobs get these artifacts as files; make the CI job that "
                                "calls hpclaunch need {}",
                                in_quotes(source.name)));
          continue;
        }
        for (const auto& other : source.job->cells) {
          const auto name = source.job->name_of(other);
          append_to(cell.keys, "needs", source.job->is_split() ? name : source.name);
          lines += lines_that_copy(name, source.paths);
        }
      }
      cell.keys.fields["script"] = {
          cell.keys.list("script").front().insert(cell.prologue_size, lines)};
    }
  }
}

}  // namespace hpclaunch::gitlab
