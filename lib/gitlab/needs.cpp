#include "gitlab/needs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t most_links = 1'000'000;

/// The name of the needed job; empty when it is in another pipeline.
std::string needed_name(const Node& need) {
  if (need.kind != Node::Kind::map) return suite::raw_text(need, "needs");
  if (need.find("pipeline") || need.find("project")) return "";
  if (!need.find("job")) suite::refuse(need, "this need names no job; add job: NAME");
  return suite::raw_text(*need.find("job"), "job");
}

bool is_optional(const Node& need) {
  const auto optional = need.find("optional");
  return optional && is_true(*optional, "optional");
}

std::vector<std::string> values_of(const Cell& cell) {
  std::vector<std::string> values;
  for (const auto& axis : cell) values.push_back(axis.second.text);
  return values;
}

std::string_view without_final_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

class NeedsLinker {
 public:
  NeedsLinker(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes)
      : jobs_(jobs), context_(context), notes_(notes) {
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const auto& job = jobs[i];
      by_stage_[stage_of(job.original)].push_back(i);
      for (std::size_t cell = 0; cell < job.cells.size(); ++cell) {
        by_name_[job.original.name].insert({i, cell});
        if (job.blocks.empty()) continue;
        const auto values = text::join(values_of(job.cells[cell]), ", ");
        by_name_[fmt::format("{}: [{}]", job.original.name, values)].insert({i, cell});
        by_name_[fmt::format("{} {}/{}", job.original.name, values, job.cells.size())].insert(
            {i, cell});
      }
    }
  }

  void link() {
    for (auto& job : jobs_) {
      for (std::size_t cell = 0; !job.is_left_out && cell < job.cells.size(); ++cell) {
        auto& translation = job.translations[cell];
        Targets targets;
        if (translation.needs) {
          add_written(translation, job.cells[cell], targets);
        } else {
          add_earlier_stages(job.original, translation, targets);
        }
        count_links(targets.size(), job.original.where);
        if (translation.when_always && !targets.empty()) {
          notes_.add(*translation.when_always,
                     "\"when: always\" is dropped: a job is skipped when one that it needs "
                     "fails; remove its needs if it must run then too");
        }
        link_log_folders(translation, targets);
        if (!targets.empty()) translation.keys.fields["needs"] = names_of(targets);
      }
    }
    // A need on a split job must list that job's cells. Whether a job is split depends on its own
    // needs, so this comes last.
    std::map<std::string, const ClusterJob*> split;
    for (const auto& job : jobs_) {
      if (job.is_split()) split[job.original.name] = &job;
    }
    for (auto& job : jobs_) {
      for (auto& translation : job.translations) expand_split_needs(split, translation);
    }
  }

 private:
  /// Needed cells, as pairs of a job's index and a cell's index.
  using Targets = std::set<std::pair<std::size_t, std::size_t>>;

  void count_links(std::size_t count, const Location& where) {
    links_ += count;
    if (links_ <= most_links) return;
    throw InputError({{.where = where,
                       .message = fmt::format("the jobs wait for each other in more than {} pairs; "
                                              "give them needs in place of stages",
                                              most_links)}});
  }

  [[nodiscard]] bool may_fail(Targets::value_type target) const {
    return jobs_[target.first].translations[target.second].keys.fields.contains("allow_failure");
  }

  [[nodiscard]] std::size_t stage_of(const PipelineJob& job) const {
    const auto written = job.find("stage");
    const auto& stages = context_.pipeline.stages;
    const auto name = written ? suite::raw_text(*written, "stage") : "test";
    const auto found = std::find(stages.begin(), stages.end(), name);
    if (found == stages.end()) {
      notes_.add(written ? written->mark.location() : job.where,
                 fmt::format("the stage {} is not under stages, so it gives its jobs no order; add "
                             "it there, or give them needs",
                             in_quotes(name)));
    }
    return found - stages.begin();
  }

  void add_written(const Translation& job, const Cell& cell, Targets& targets) {
    auto pending = flat_items(job.needs);
    std::set<std::string> passed_through;
    for (std::size_t i = 0; i < pending.size(); ++i) {
      const auto need = pending[i];
      const auto name = needed_name(*need);
      if (const auto found = by_name_.find(name); found != by_name_.end() && !name.empty()) {
        for (const auto& target : cells_needed(*need, found->second, cell)) {
          if (is_optional(*need)) {
            add_if_always_there(job, target, need->mark.location(), targets);
          } else if (!jobs_[target.first].is_left_out) {
            targets.insert(target);
            if (may_fail(target)) {
              notes_.add(
                  *need,
                  "GitLab starts this job even when the one that it needs fails, as that has "
                  "allow_failure; a suite skips it then, so remove the need if it must run");
            }
          }
        }
      } else if (const auto* other = drop_need(*need, name);
                 other && passed_through.insert(name).second) {
        // Follow the needs of a job that stays in GitLab, to keep the order of the cluster jobs
        // before and after it.
        for (auto& further : flat_items(other->find("needs"))) {
          if (further->kind == Node::Kind::scalar || further->find("job"))
            pending.push_back(std::move(further));
        }
      }
    }
  }

  /// Warns that a need on something other than a cluster job is dropped. Returns the needed job, or
  /// null if the pipeline lacks it.
  const PipelineJob* drop_need(const Node& need, const std::string& name) {
    const auto& pipeline = context_.pipeline;
    if (name.empty()) {
      notes_.add(need,
                 "this need is on another pipeline, and is dropped; keep it on the CI job "
                 "that calls hpclaunch");
      return nullptr;
    }
    const auto whole = pipeline.index.contains(name) ? name : name.substr(0, name.find(": ["));
    const bool exists = pipeline.index.contains(whole) && !whole.starts_with('.');
    if (!exists && !pipeline.is_partial) {
      if (is_optional(need)) return nullptr;
      suite::refuse(need,
                    fmt::format("there is no job {} to need; correct the name", in_quotes(name)));
    }
    notes_.add(need, fmt::format("the need on {} is dropped, as that is {}; make the CI job that "
                                 "calls hpclaunch need it",
                                 in_quotes(name),
                                 exists ? "not a cluster job" : "in no file that was read"));
    return exists ? &pipeline.at(whole) : nullptr;
  }

  [[nodiscard]] Targets cells_needed(const Node& need, const Targets& all, const Cell& own) const {
    const auto blocks = read_parallel(need.find("parallel"));
    if (blocks.empty()) return all;
    Targets chosen;
    for (const auto& cell : cells_of(blocks)) {
      auto values = text::join(values_of(cell), ", ");
      for (const auto& [axis, value] : own)
        values = text::replace_all(values, fmt::format("$[[ matrix.{} ]]", axis), value.text);
      const auto found = by_name_.find(fmt::format("{}: [{}]", needed_name(need), values));
      if (found == by_name_.end()) {
        suite::refuse(need,
                      fmt::format("the matrix of {} has no job [{}]; list the values in its order",
                                  in_quotes(needed_name(need)), values));
      }
      chosen.insert(found->second.begin(), found->second.end());
    }
    return chosen;
  }

  void add_earlier_stages(const PipelineJob& original, const Translation& job, Targets& targets) {
    const auto own_stage = stage_of(original);
    if (own_stage == context_.pipeline.stages.size()) return;
    for (auto stage = by_stage_.begin(); stage->first < own_stage; ++stage) {
      for (const auto index : stage->second) {
        for (std::size_t cell = 0; cell < jobs_[index].cells.size(); ++cell) {
          count_links(1, original.where);
          // A stage does not wait for an optional manual job.
          if (jobs_[index].translations[cell].is_manual && may_fail({index, cell})) continue;
          add_if_always_there(job, {index, cell}, original.where, targets);
        }
      }
    }
  }

  /// Adds the target only if it is in every pipeline that `job` is in. GitLab waits only for jobs
  /// that are in the pipeline, but a suite's `needs` would also select the target.
  void add_if_always_there(const Translation& job, Targets::value_type target,
                           const Location& where, Targets& targets) {
    const auto& other = jobs_[target.first];
    const auto tags = job.keys.list("tags");
    const auto other_tags = other.translations[target.second].keys.list("tags");
    const auto shared = std::count_if(tags.begin(), tags.end(), [&](const std::string& tag) {
      return std::find(other_tags.begin(), other_tags.end(), tag) != other_tags.end();
    });
    const bool always = tags.empty() ? other_tags.empty() : shared == std::ssize(tags);
    if (always && !other.is_left_out && !may_fail(target) &&
        !other.translations[target.second].is_manual) {
      targets.insert(target);
    } else if (always || shared > 0 || job.is_manual) {
      notes_.add(
          where,
          "this job also waits for jobs that are manual, left out, allowed to fail or in only some "
          "of its pipelines, and that order is dropped; list under needs those that it reads from");
    }
  }

  [[nodiscard]] std::vector<std::string> names_of(const Targets& targets) const {
    std::map<std::size_t, std::size_t> cells_of_job;
    for (const auto& target : targets) ++cells_of_job[target.first];
    std::vector<std::string> names;
    for (const auto& [index, cell] : targets) {
      const auto& job = jobs_[index];
      if (cells_of_job[index] < job.cells.size()) {
        names.push_back(job.name_of(job.cells[cell]));
      } else if (cell == 0) {
        names.push_back(job.original.name);
      }
    }
    return names;
  }

  static void expand_split_needs(const std::map<std::string, const ClusterJob*>& split,
                                 Translation& job) {
    std::vector<std::string> names;
    for (const auto& name : job.keys.list("needs")) {
      if (const auto found = split.find(name); found == split.end()) {
        names.push_back(name);
      } else {
        for (const auto& cell : found->second->cells) names.push_back(found->second->name_of(cell));
      }
    }
    if (!names.empty()) job.keys.fields["needs"] = names;
  }

  void link_log_folders(Translation& job, const Targets& targets) {
    auto mounts = job.keys.list("mounts");
    for (std::size_t i = 0; i < job.mounts.size(); ++i) {
      const auto& mount = job.mounts[i];
      std::vector<std::string> writers;
      for (const auto& [index, cell] : targets) {
        const auto folder = without_final_slashes(jobs_[index].translations[cell].log_folder);
        if (!folder.empty() && folder == without_final_slashes(mount.source))
          writers.push_back(jobs_[index].name_of(jobs_[index].cells[cell]));
      }
      if (writers.empty()) continue;
      const bool can_link = writers.size() == 1 && !text::contains(writers.front(), "}");
      if (can_link && context_.options.link_outputs) {
        mounts[i] = fmt::format("${{output:{}}}{}", writers.front(),
                                mount.rest.empty() ? ":" + mount.source : mount.rest);
        job.keys.fields["mounts"] = mounts;
      } else {
        notes_.add(
            mount.where,
            fmt::format("this mounts a needed job's log folder, but hpclaunch writes no log there; "
                        "check the log with that job's metrics and expect, or {}mount its files as "
                        "${{output:JOB}}",
                        can_link ? "pass --link-outputs to " : ""));
      }
    }
  }

  std::vector<ClusterJob>& jobs_;
  const Context& context_;
  Notes& notes_;
  /// The cells that each name stands for, under GitLab's names for jobs and for cells.
  std::map<std::string, Targets> by_name_;
  std::map<std::size_t, std::vector<std::size_t>> by_stage_;
  std::size_t links_ = 0;
};

}  // namespace

bool ClusterJob::is_split() const {
  return has_reserved_axis ||
         std::any_of(translations.begin(), translations.end(), [&](const Translation& cell) {
           return cell.keys != translations.front().keys;
         });
}

std::string ClusterJob::name_of(const Cell& cell) const {
  std::vector<std::string> parts;
  for (const auto& [axis, value] : cell) parts.push_back(axis + "=" + value.text);
  return cell.empty() ? original.name : original.name + "/" + text::join(parts, ",");
}

void leave_out_dependents(std::vector<ClusterJob>& jobs, Notes& notes) {
  std::multimap<std::string, std::pair<ClusterJob*, Location>> dependents;
  std::vector<const ClusterJob*> pending;
  for (auto& job : jobs) {
    if (job.is_left_out) pending.push_back(&job);
    for (const auto& need : flat_items(job.translations.front().needs)) {
      const auto name = needed_name(*need);
      if (!is_optional(*need))
        dependents.insert({name.substr(0, name.find(": [")), {&job, need->mark.location()}});
    }
  }
  for (std::size_t i = 0; i < pending.size(); ++i) {
    const auto& name = pending[i]->original.name;
    for (auto [link, end] = dependents.equal_range(name); link != end; ++link) {
      const auto& [job, where] = link->second;
      if (std::exchange(job->is_left_out, true)) continue;
      notes.leave_out(
          job->original.name, where,
          fmt::format("this needs {}, which is left out; fix that job first", in_quotes(name)));
      pending.push_back(job);
    }
  }
}

void add_needs(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes) {
  NeedsLinker(jobs, context, notes).link();
}

}  // namespace hpclaunch::gitlab
