#include "history/reuse.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"
#include "embedded/history_reuse.hpp"
#include "history/commits.hpp"
#include "model/check_job.hpp"

namespace hpclaunch::history {
namespace {

/// By job name, a text that differs when the job, its files or the names of its needs do.
std::map<std::string, std::string> definitions_in(const StoredPlan& plan) {
  std::map<std::string, std::string> definitions;
  for (auto job : plan.jobs) {
    std::set<std::string> needs;
    for (const auto need : job.needs) needs.insert(plan.jobs[need].name);
    // Left out of the comparison: `needs`, whose indexes vary with the selection, and the keys that
    // only say what follows a failure.
    job.needs.clear();
    job.keys.retries.reset();
    job.keys.allow_failure.reset();
    job.criteria.keys.retry_on.clear();
    definitions[job.name] =
        store::plan_hash({.jobs = {job}}) + text::join({needs.begin(), needs.end()}, "\n");
  }
  return definitions;
}

/// Why no output of the run `earlier` can be reused for this plan. Empty when it can.
std::string difference_between(const StoredPlan& earlier, const StoredPlan& plan) {
  if (earlier.suite != plan.suite || earlier.cluster != plan.cluster)
    return "that run is of another suite or cluster";
  if (!is_same_commit(earlier.commit, plan.commit)) return "that run is of another commit";
  if (earlier.edits != plan.edits) return "the uncommitted edits differ";
  return {};
}

class ReuseFinder {
 public:
  ReuseFinder(StoredPlan& plan, const std::string& earlier_run, Archive& archive)
      : plan_(plan), run_(earlier_run), archive_(archive), needed_by_(plan.jobs.size()) {
    for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
      for (const auto need : plan.jobs[i].needs) needed_by_[need].push_back(i);
    }
  }

  std::map<std::string, std::string> find() {
    take_passed_jobs();
    drop_dependents();
    if (!plan_.reused.empty()) hold_outputs();
    drop_dependents();
    return std::move(reasons_);
  }

 private:
  void drop(const std::string& job, const std::string& why) {
    plan_.reused.erase(job);
    reasons_[job] = why;
  }

  void take_passed_jobs() {
    std::set<std::string> needed;
    for (std::size_t i = 0; i < plan_.jobs.size(); ++i) {
      if (!needed_by_[i].empty()) needed.insert(plan_.jobs[i].name);
    }
    if (needed.empty()) return;
    const auto folder = text::file_name_for(run_);
    const auto earlier = archive_.read_plan(folder);
    const auto records = archive_.read({folder}, needed);
    if (!earlier || records.empty()) {
      for (const auto& name : needed) drop(name, "that run cannot be read on this cluster");
      return;
    }
    const auto difference = difference_between(*earlier, plan_);
    auto then = definitions_in(*earlier);
    auto now = definitions_in(plan_);
    for (const auto& job : plan_.jobs) {
      const auto record = records.front().jobs.find(job.name);
      if (!needed.contains(job.name) || record == records.front().jobs.end() ||
          record->second.verdict() != Verdict::passed)
        continue;
      if (!difference.empty()) {
        drop(job.name, difference);
      } else if (then[job.name] != now[job.name]) {
        drop(job.name, "the job or its files have changed");
      } else if (is_cluster_path(job.workdir)) {
        drop(job.name, "its workdir is outside the run, where others may have changed its output");
      } else {
        // A chain of reruns always leads straight to the attempt that made the output.
        const auto passed_on = earlier->reused.find(job.name);
        plan_.reused[job.name] = passed_on != earlier->reused.end()
                                     ? passed_on->second
                                     : ReusedAttempt{run_, record->second.attempt};
      }
    }
  }

  /// An output is out of date when a job that it was made from runs again.
  void drop_dependents() {
    std::vector<std::size_t> running;
    for (std::size_t i = 0; i < plan_.jobs.size(); ++i) {
      if (!plan_.reused.contains(plan_.jobs[i].name)) running.push_back(i);
    }
    for (std::size_t next = 0; next < running.size(); ++next) {
      for (const auto dependent : needed_by_[running[next]]) {
        const auto& name = plan_.jobs[dependent].name;
        if (!plan_.reused.contains(name)) continue;
        drop(name, fmt::format("it needs {}, which runs again", plan_.jobs[running[next]].name));
        running.push_back(dependent);
      }
    }
  }

  void hold_outputs() {
    auto calls = archive_.program();
    calls.use(embedded::history_reuse);
    calls.call({"begin_reuse", text::file_name_for(run_), text::file_name_for(plan_.run)});
    for (const auto& [name, source] : plan_.reused) {
      calls.call({"hold_output", name, text::file_name_for(source.run), text::file_name_for(name),
                  std::to_string(source.attempt)});
    }
    const auto reply = archive_.call(calls, std::chrono::minutes(10));
    for (const auto& record : reply.records()) {
      if (record.front() == "unusable") drop(record.at(1), record.at(2));
    }
  }

  StoredPlan& plan_;
  const std::string& run_;
  Archive& archive_;
  std::vector<std::vector<std::size_t>> needed_by_;
  std::map<std::string, std::string> reasons_;
};

}  // namespace

std::map<std::string, std::string> reuse_outputs(StoredPlan& plan, const std::string& earlier_run,
                                                 Archive& archive) {
  return ReuseFinder(plan, earlier_run, archive).find();
}

}  // namespace hpclaunch::history
