// Links each job to those before it, by its `needs` or else by its stage. GitLab also unpacks their
// artifacts into its checkout. A runner job must get those too, or it could pass while testing
// something else.
#include <re2/re2.h>

#include "base/strings.hpp"
#include "gitlab/cluster_job.hpp"
#include "model/outputs.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t most_links = 1'000'000;

/// Indices into the list of cluster jobs.
using Indices = std::set<std::size_t>;

/// A job that another comes after.
struct Link {
  /// The entry of `needs` or `dependencies`; null for a job of an earlier stage.
  NodePtr written{};
  /// Empty for a job of another pipeline.
  std::string name{};
  /// Null when no file that was read has the job.
  const PipelineJob* job = nullptr;
  /// Empty unless it is a cluster job.
  Indices cells{};
  /// The need counts only in the pipelines that have the needed job.
  bool is_optional = true;
};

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

std::string_view without_final_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

class Linker {
 public:
  Linker(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes)
      : jobs_(jobs), context_(context), notes_(notes), waits_for_(jobs.size()) {
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const auto& name = jobs[i].original->name;
      const auto values = jobs[i].cell.values();
      cells_[name].insert(i);
      cells_[fmt::format("{}: [{}]", name, values)].insert(i);
      cells_[fmt::format("{} {}/{}", name, values, jobs[i].cell.total)].insert(i);
    }
    for (const auto& job : context.pipeline.jobs) {
      if (job.is_visible()) by_stage_.emplace(stage_of(job), &job);
    }
  }

  void link() {
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      for (const auto& link : links_of(jobs_[i], jobs_[i].needs)) {
        if (!link.is_optional && !link.cells.empty())
          dependents_.insert({link.job, {jobs_[i].original, link.written->mark.location()}});
      }
      if (jobs_[i].is_runner_job) pass_artifacts(jobs_[i], waits_for_[i]);
    }
    leave_out_dependents();
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      if (is_left_out(jobs_[i])) continue;
      add_order(jobs_[i], waits_for_[i]);
      link_log_folders(jobs_[i], waits_for_[i]);
    }
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      const auto& cells = cells_.at(jobs_[i].original->name);
      const auto first = *cells.begin();
      if (jobs_[first].is_split || !needs_splitting(i, first)) continue;
      for (const auto cell : cells) jobs_[cell].is_split = true;
    }
    for (std::size_t i = 0; i < jobs_.size(); ++i) name_needs(jobs_[i], waits_for_[i]);
  }

 private:
  [[nodiscard]] bool is_left_out(const ClusterJob& job) const {
    return notes_.is_left_out(job.original->name);
  }

  /// An unknown stage comes after all others.
  [[nodiscard]] std::size_t stage_of(const PipelineJob& job) const {
    const auto& stages = context_.pipeline.stages;
    const auto stage = job.find("stage") ? suite::raw_text(*job.find("stage"), "stage") : "test";
    return static_cast<std::size_t>(std::find(stages.begin(), stages.end(), stage) -
                                    stages.begin());
  }

  [[nodiscard]] Indices cells_named(const std::string& name) const {
    return cells_.contains(name) ? cells_.at(name) : Indices{};
  }

  /// The jobs in the list, or with no list those of the earlier stages.
  std::vector<Link> links_of(const ClusterJob& job, const NodePtr& list) {
    std::vector<Link> links;
    for (const auto& item : flat_items(list)) links.push_back(read_link(item, job.cell));
    const auto stage = stage_of(*job.original);
    if (!list && stage < context_.pipeline.stages.size()) {
      for (auto other = by_stage_.begin(); other->first < stage; ++other)
        links.push_back({{}, other->second->name, other->second, cells_named(other->second->name)});
    }
    for (const auto& link : links) links_ += std::max<std::size_t>(link.cells.size(), 1);
    // A job's links are listed up to three times.
    if (links_ > 3 * most_links) {
      refuse(
          job.original->where,
          "the jobs wait for each other in more than {} pairs; give them needs in place of stages",
          most_links);
    }
    return links;
  }

  [[nodiscard]] Link read_link(const NodePtr& item, const Cell& own) const {
    if (item->find("pipeline") || item->find("project")) return {item};
    const auto named = item->kind == Node::Kind::map ? item->find("job") : item;
    if (!named) refuse(*item, "this need names no job; add job: NAME");
    const auto& name = suite::raw_text(*named, "needs");
    Link link{item, name, context_.pipeline.find(name), cells_named(name),
              flag_in(*item, "optional")};
    if (link.job == nullptr) link.job = context_.pipeline.find(name.substr(0, name.find(": [")));
    if (link.job != nullptr && !link.job->is_visible()) link.job = nullptr;
    if (link.cells.empty()) return link;
    link.job = jobs_[*link.cells.begin()].original;
    if (!item->find("parallel")) return link;
    link.cells.clear();
    for (const auto& cell : cells_of(item->find("parallel"))) {
      auto values = cell.values();
      for (const auto& [axis, value] : own.axes)
        values = text::replace_all(values, fmt::format("$[[ matrix.{} ]]", axis), value.text);
      auto cells = cells_named(fmt::format("{}: [{}]", name, values));
      if (cells.empty())
        refuse(*item, "the matrix of {} has no job [{}]; list the values in its order",
               in_quotes(name), values);
      link.cells.merge(cells);
    }
    return link;
  }

  void leave_out_dependents() {
    std::vector<const PipelineJob*> pending;
    for (const auto& job : jobs_) {
      if (job.cell.number == 1 && is_left_out(job)) pending.push_back(job.original);
    }
    for (std::size_t i = 0; i < pending.size(); ++i) {
      for (auto [entry, end] = dependents_.equal_range(pending[i]); entry != end; ++entry) {
        const auto& [job, where] = entry->second;
        if (notes_.is_left_out(job->name)) continue;
        notes_.leave_out(job->name, where, "this needs {}, which is left out; fix that job first",
                         in_quotes(pending[i]->name));
        pending.push_back(job);
      }
    }
  }

  /// How many of the job's tags the other job has too.
  static std::size_t shared_tags(const ClusterJob& job, const ClusterJob& other) {
    auto tags = job.list("tags");
    const auto theirs = other.list("tags");
    return std::erase_if(tags, [&](const std::string& tag) { return has_item(theirs, tag); });
  }

  void add_order(const ClusterJob& job, Indices& targets) {
    const auto& original = *job.original;
    if (stage_of(original) == context_.pipeline.stages.size()) {
      notes_.add(original.place_of("stage"),
                 "this job's stage is not under stages, so it gives its jobs no order; add it "
                 "there, or give them needs");
    }
    auto links = links_of(job, job.needs);
    std::set<const PipelineJob*> passed_through;
    for (std::size_t i = 0; i < links.size(); ++i) {
      const auto link = links[i];
      for (const auto cell : link.cells) add_target(job, link, cell, targets);
      if (!link.cells.empty()) continue;
      note_dropped(job, link);
      // Follow the needs of a job that stays in GitLab, to keep the order of the cluster jobs
      // before and after it.
      if (!link.written || link.job == nullptr || !passed_through.insert(link.job).second) continue;
      for (const auto& item : flat_items(link.job->find("needs")))
        links.push_back(read_link(item, job.cell));
    }
    if (job.when && job.when->text == "always" && !targets.empty()) {
      notes_.add(*job.when,
                 "\"when: always\" is dropped: a job is skipped when one that it needs fails; "
                 "remove its needs if it must run then too");
    }
  }

  /// An optional link counts only if its job is in every pipeline that `job` is in. GitLab waits
  /// only for jobs that are in the pipeline, but a suite's `needs` would also select them.
  void add_target(const ClusterJob& job, const Link& link, std::size_t cell, Indices& targets) {
    const auto& other = jobs_[cell];
    const bool may_fail = other.keys.contains("allow_failure");
    const auto where = link.written ? link.written->mark.location() : job.original->where;
    const auto shared = shared_tags(job, other);
    const bool is_always_there = job.keys.contains("tags") ? shared == job.list("tags").size()
                                                           : !other.keys.contains("tags");
    // A stage does not wait for an optional manual job.
    if (!link.written && other.is_manual && may_fail) return;
    if (!is_left_out(other) && (!link.is_optional || targets.contains(cell) ||
                                (is_always_there && !may_fail && !other.is_manual))) {
      targets.insert(cell);
      if (!may_fail) return;
      notes_.add(where,
                 "GitLab starts this job even when the one that it needs fails, as that has "
                 "allow_failure; a suite skips it then, so remove the need if it must run");
    } else if (is_always_there || shared > 0 || job.is_manual) {
      notes_.add(
          where,
          "this job also waits for jobs that are manual, left out, allowed to fail or in only "
          "some of its pipelines, and that order is dropped; list under needs those that it reads "
          "from");
    }
  }

  void note_dropped(const ClusterJob& job, const Link& link) {
    if (!link.written) {
      if (!job.is_runner_job) return;
      notes_.add(
          link.job->where,
          "this job stays in GitLab, and its stage comes before cluster jobs; put the CI job "
          "that calls hpclaunch in a later stage");
    } else if (link.name.empty()) {
      notes_.add(*link.written,
                 "this need is on another pipeline, and is dropped; keep it on the CI job that "
                 "calls hpclaunch");
    } else if (link.job != nullptr || context_.pipeline.is_partial) {
      notes_.add(
          *link.written,
          "the need on {} is dropped, as that is {}; make the CI job that calls hpclaunch need it",
          in_quotes(link.name),
          link.job != nullptr ? "not a cluster job" : "in no file that was read");
    } else if (!link.is_optional) {
      refuse(*link.written, "there is no job {} to need; correct the name", in_quotes(link.name));
    }
  }

  /// The paths of a job's artifacts, which need no shell quoting. Throws `InputError` with the
  /// reason when the artifacts cannot be passed on.
  std::vector<std::string> artifact_paths(const PipelineJob& job, const Cell& cell) const {
    static const RE2 plain(R"([\w.*?][\w.*?/+@=,-]*)");
    const auto artifacts = job.find("artifacts");
    if (!artifacts) return {};
    if (const auto reports = artifacts->find("reports"); reports && reports->find("dotenv"))
      throw InputError("they include a dotenv report");
    if (flag_in(*artifacts, "untracked")) throw InputError("they include untracked files");
    Scope scope(variables_of(job, cell, nullptr, context_));
    std::vector<std::string> paths;
    for (const auto& item : flat_items(artifacts->find("paths"))) {
      const auto& path = paths.emplace_back(text::replace_all(
          scope.expand({to_suite_syntax({item->text}), job.where}), "${CI_PROJECT_DIR}/", ""));
      if (!RE2::FullMatch(path, plain) || text::contains(path, ".."))
        refuse(job.where, "{} is not a plain path inside the checkout", in_quotes(path));
    }
    return paths;
  }

  void pass_artifacts(ClusterJob& job, Indices& targets) {
    const auto dependencies = job.original->find("dependencies");
    for (const auto& link : links_of(job, dependencies ? dependencies : job.needs)) {
      if (is_left_out(job) || (link.written && !flag_in(*link.written, "artifacts", true)))
        continue;
      try {
        if (link.name.empty()) throw InputError("it is in another pipeline");
        if (link.job != nullptr && link.cells.empty()) send_artifacts(job, *link.job);
        for (const auto cell : link.cells) {
          if (copy_artifacts(job, jobs_[cell], link.is_optional)) targets.insert(cell);
        }
      } catch (const InputError& error) {
        notes_.leave_out(
            job.original->name, job.original->where,
            "this job gets the artifacts of {}, which cannot be passed on, as {}; if it "
            "does not read them, give it dependencies: []",
            link.name.empty() ? "a need" : in_quotes(link.name),
            error.diagnostics().front().message);
      }
    }
  }

  /// The artifacts of a job that stays in GitLab travel as `files`. That key takes no globs, so the
  /// whole folder that holds the matches is sent.
  void send_artifacts(ClusterJob& job, const PipelineJob& source) {
    for (const auto& cell : cells_of(source.find("parallel"))) {
      for (auto path : artifact_paths(source, cell)) {
        if (const auto glob = path.find_first_of("*?"); glob != std::string::npos) {
          const auto folder = path.substr(0, path.rfind('/', glob));
          if (folder == path || folder == ".")
            refuse(source.where, "{} is a glob in the top folder", in_quotes(path));
          path = folder;
        }
        if (context_.path_to_root.starts_with("../"))
          throw InputError("the suite is not in the repository's top folder");
        if (!has_item(job.keys["files"], context_.path_to_root + path))
          job.keys["files"].push_back(context_.path_to_root + path);
        notes_.add(*source.find("artifacts"),
                   "cluster jobs get these artifacts as files; make the CI job that calls "
                   "hpclaunch need {}",
                   in_quotes(source.name));
      }
    }
  }

  /// A cluster job's artifacts are copied from its output folder. Returns whether there are any.
  bool copy_artifacts(ClusterJob& job, const ClusterJob& source, bool is_optional) {
    const bool is_apart = job.keys.contains("tags") && source.keys.contains("tags") &&
                          !job.is_manual && shared_tags(job, source) == 0;
    if (is_optional && (source.is_manual || is_apart)) return false;
    const auto paths = artifact_paths(*source.original, source.cell);
    if (paths.empty()) return false;
    if (!source.is_runner_job) throw InputError("its own shell code is not carried over");
    if (!job.keys.contains("script")) throw InputError("each of this job's tasks would copy them");
    const auto lines = lines_that_copy(source.name(), paths);
    job.keys["script"].front().insert(job.code_offset, lines);
    job.code_offset += lines.size();
    dependents_.insert({source.original, {job.original, job.original->where}});
    return true;
  }

  void link_log_folders(ClusterJob& job, const Indices& targets) {
    for (std::size_t i = 0; i < job.mounts.size(); ++i) {
      const auto& mount = job.mounts[i].text;
      const auto source = mount.substr(0, mount.find(':'));
      std::vector<std::string> writers;
      for (const auto cell : targets) {
        const auto folder = without_final_slashes(jobs_[cell].log_folder);
        if (!folder.empty() && folder == without_final_slashes(source))
          writers.push_back(jobs_[cell].name());
      }
      const bool can_link = writers.size() == 1 && !text::contains(writers.front(), "}");
      if (can_link && context_.options.link_outputs) {
        job.keys["mounts"][i] = fmt::format("${{output:{}}}:{}", writers.front(),
                                            mount.substr(mount == source ? 0 : source.size() + 1));
      } else if (!writers.empty()) {
        notes_.add(
            job.mounts[i].where,
            "this mounts a needed job's log folder, but hpclaunch writes no log there; check "
            "the log with that job's metrics and expect, or {}mount its files as ${{output:JOB}}",
            can_link ? "pass --link-outputs to " : "");
      }
    }
  }

  /// Whether a suite's matrix cannot hold this cell together with the first.
  [[nodiscard]] bool needs_splitting(std::size_t cell, std::size_t first) const {
    const auto& axes = jobs_[cell].cell.axes;
    return jobs_[cell].keys != jobs_[first].keys || waits_for_[cell] != waits_for_[first] ||
           std::any_of(axes.begin(), axes.end(), [&](const auto& axis) {
             return axis.first == "include" || axis.first == "exclude" ||
                    context_.given.contains(axis.first);
           });
  }

  /// A job's plain name stands for all the cells of its matrix.
  void name_needs(ClusterJob& job, const Indices& targets) const {
    std::map<const PipelineJob*, std::size_t> counts;
    for (const auto cell : targets) ++counts[jobs_[cell].original];
    for (const auto cell : targets) {
      const auto& other = jobs_[cell];
      const bool is_whole = !other.is_split && counts[other.original] == other.cell.total;
      if (!is_whole || other.cell.number == 1)
        job.keys["needs"].push_back(is_whole ? other.original->name : other.name());
    }
  }

  std::vector<ClusterJob>& jobs_;
  const Context& context_;
  Notes& notes_;
  /// The cells that each name stands for, under GitLab's names for jobs and for cells.
  std::map<std::string, Indices> cells_;
  std::multimap<std::size_t, const PipelineJob*> by_stage_;
  /// For each job, those that cannot run without it, each with the place that says so.
  std::multimap<const PipelineJob*, std::pair<const PipelineJob*, Location>> dependents_;
  std::vector<Indices> waits_for_;
  std::size_t links_ = 0;
};

}  // namespace

void link_jobs(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes) {
  Linker(jobs, context, notes).link();
}

}  // namespace hpclaunch::gitlab
