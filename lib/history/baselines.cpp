#include "history/baselines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "base/strings.hpp"
#include "history/band.hpp"
#include "history/commits.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch::history {
namespace {

/// One metric of one job.
struct Subject {
  const StoredJob* job = nullptr;
  std::string metric{};
  HistoryLimit limit{};
  /// From the newest run that holds it.
  std::optional<BaselineState> carried{};
};

/// Clocks differ a little, but a run from the far future would stand before all that follow.
std::int64_t end_of_history(const StoredPlan& plan) {
  return store::ms_of(plan.created + std::chrono::hours(1));
}

bool missed_baseline(const JobRecord& job, const std::string& metric, const HistoryLimit& limit) {
  const auto baseline = job.baselines.find(metric);
  const auto figure = job.metrics.find(metric);
  return baseline != job.baselines.end() && figure != job.metrics.end() &&
         misses(figure->second, baseline->second, limit);
}

std::vector<Subject> subjects_of(const StoredPlan& plan) {
  std::vector<Subject> subjects;
  for (const auto& job : plan.jobs) {
    for (const auto& [metric, limits] : job.criteria.expect) {
      if (limits.history && !job.is_drill) subjects.push_back({&job, metric, *limits.history});
    }
  }
  return subjects;
}

/// Makes tracks from the runs of one branch, or with an empty name from those of the main line.
class Tracker {
 public:
  Tracker(const StoredPlan& plan, Archive& archive, const Listing& listing, std::string branch,
          std::vector<Subject> subjects)
      : plan_(plan),
        archive_(archive),
        listing_(listing),
        branch_(std::move(branch)),
        subjects_(std::move(subjects)) {}

  std::map<std::string, BaselineStates> tracks() {
    if (subjects_.empty()) return {};
    const auto wanted = [&] { return jobs_to_read_further(); };
    read_back(archive_, plan_.suite, listing_, 2, runs_, wanted);
    // Merge requests that run other jobs can fill the listing between two runs of a weekly one.
    if (!wanted().empty() && listing_.folders.size() == most_recent_runs) {
      auto all = archive_.list_recent(plan_.suite, end_of_history(plan_), INT_MAX);
      const std::set seen(listing_.folders.begin(), listing_.folders.end());
      std::erase_if(all.folders, [&](const std::string& folder) { return seen.contains(folder); });
      read_back(archive_, plan_.suite, all, most_recent_runs, runs_, wanted);
      wanted();
    }

    std::set<std::string> lacking_sizes;
    std::map<std::string, BaselineStates> tracks;
    for (const auto& subject : subjects_) {
      const auto& name = subject.job->name;
      // Summaries leave out the figures of one size where they had no limit.
      if (!subject.carried && text::contains(subject.metric, "@") &&
          lacking_sizes.insert(name).second)
        archive_.read_all_sizes(runs_, name);
      tracks[name][subject.metric] = brought_up_to_date(subject);
    }
    return tracks;
  }

 private:
  [[nodiscard]] const JobRecord* job_in(const RunRecord& run, const Subject& subject) const {
    return run.find(subject.job->name, plan_.cluster, subject.job->shape, plan_.default_partition);
  }

  [[nodiscard]] bool is_fed_by(const RunRecord& run, const JobRecord& job) const {
    return run.summary.branch == branch_ && !job.is_older;
  }

  std::set<std::string> jobs_to_read_further() {
    std::set<std::string> jobs;
    for (auto& subject : subjects_) {
      if (!subject.carried) look_for_track(subject);
      if (!start_of(subject)) jobs.insert(subject.job->name);
    }
    return jobs;
  }

  /// Without those of a branch that has its own idea of which way is better.
  std::map<std::string, BaselineStates> tracks_in(const RunRecord& run) {
    auto plan = archive_.read_plan(run.folder).value_or(StoredPlan{});
    if (plan.branch == branch_) return std::move(plan.tracks);
    std::map<std::string, const Criteria*> criteria;
    for (const auto& job : plan.jobs) criteria[job.name] = &job.criteria;
    for (const auto& subject : subjects_) {
      const auto job = criteria.find(subject.job->name);
      if (job == criteria.end()) continue;
      const auto limits = job->second->expect.find(subject.metric);
      if (limits != job->second->expect.end() &&
          limits->second.history.value_or(HistoryLimit{}).better != subject.limit.better)
        plan.tracks[job->first].erase(subject.metric);
    }
    return std::move(plan.tracks);
  }

  void look_for_track(Subject& subject) {
    for (const auto& run : runs_) {
      const auto* job = job_in(run, subject);
      if (job == nullptr || (!branch_.empty() && run.summary.branch != branch_) ||
          std::count(job->tracked.begin(), job->tracked.end(), subject.metric) == 0)
        continue;
      auto [stored, is_new] = stored_.try_emplace(run.folder);
      if (is_new) stored->second = tracks_in(run);
      const auto& tracks = stored->second[subject.job->name];
      const auto track = tracks.find(subject.metric);
      if (track == tracks.end() || (!branch_.empty() && track->second.of_branch.empty())) continue;
      auto found = branch_.empty() ? track->second : track->second.of_branch.front();
      found.of_branch.clear();
      // A track with no baseline may have missed earlier runs that can be found now.
      const bool saw_less = !found.unreadable.empty() ||
                            (run.default_partition.empty() && !plan_.default_partition.empty());
      if (saw_less && !baseline_of(found, subject.limit).value) continue;
      subject.carried = std::move(found);
      return;
    }
  }

  /// How many of the newest runs the track has yet to take in. No value: more than were read.
  [[nodiscard]] std::optional<std::size_t> start_of(const Subject& subject) const {
    std::size_t passed = 0;
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      if (subject.carried) {
        if (store::ms_of(runs_[i].summary.created) <= subject.carried->through_ms) return i;
      } else if (const auto* job = job_in(runs_[i], subject);
                 job != nullptr && is_fed_by(runs_[i], *job) && job->is_real &&
                 job->verdict() == Verdict::passed) {
        if (++passed == runs_in_basis) return i + 1;
      }
    }
    return std::nullopt;
  }

  /// The last one of that branch that the track has not seen, with its time.
  [[nodiscard]] std::optional<std::pair<double, std::int64_t>> accepted_figure(
      const Subject& subject, const BaselineState& track, const std::string& branch) const {
    std::optional<std::pair<double, std::int64_t>> last;
    for (const auto& [folder, acceptance] : listing_.acceptances) {
      if (acceptance.time_ms <= track.accepted_ms || acceptance.cluster != plan_.cluster ||
          acceptance.branch != branch)
        continue;
      const auto job = acceptance.jobs.find(subject.job->name);
      if (job == acceptance.jobs.end() ||
          !is_same_shape(job->second.shape, subject.job->shape, plan_.default_partition))
        continue;
      const auto figure = job->second.metrics.find(subject.metric);
      if (figure != job->second.metrics.end()) last = {figure->second, acceptance.time_ms};
    }
    return last;
  }

  /// Gives the track a run in which the job has ended.
  static void take_in(const RunSummary& run, const JobRecord& job, const Subject& subject,
                      BaselineState& track) {
    if (!job.is_real || !job.metrics.contains(subject.metric)) return;
    const double figure = job.metrics.at(subject.metric);
    const auto mark_first_bad = [&](const RunSummary& first) {
      track.first_bad_run = first.run;
      track.first_bad_commit = first.commit;
    };
    const bool passed = job.verdict() == Verdict::passed;
    const auto judged = job.baselines.find(subject.metric);
    if (!passed && judged == job.baselines.end()) return;
    const bool was_judged = judged != job.baselines.end() && judged->second.limit;
    // A run that passed unjudged is held against the baseline now, or its drop would be taken in.
    const auto baseline = was_judged ? judged->second : baseline_of(track, subject.limit);
    // Which way is better may have changed since the run was judged.
    const bool missed = was_judged ? job.missed.contains(subject.metric) &&
                                         misses(figure, baseline, {HistoryLimit::Better::neither})
                                   : misses(figure, baseline, subject.limit);
    if (missed) {
      if (track.first_bad_run.empty()) mark_first_bad(run);
      return;
    }
    if (baseline.limit) mark_first_bad({});
    if (!passed) return;
    if (!baseline.limit) {
      auto with_it = track;
      with_it.basis.push_back(figure);
      const auto drop = start_of_early_drop(with_it, subject.limit);
      if (!drop) mark_first_bad({});
      if (drop == track.basis.size()) mark_first_bad(run);
    }
    add_figure(track, figure, subject.limit);
  }

  void note_unreadable(BaselineState& track) const {
    auto runs = archive_.unreadable();
    bool hides_acceptance = false;
    for (const auto& [folder, time_ms] : listing_.closed_acceptances) {
      if (time_ms <= track.accepted_ms) continue;
      runs.try_emplace(folder);
      hides_acceptance = true;
    }
    track.unreadable = describe(runs);
    track.baseline_is_unreadable =
        !track.baseline.value && (hides_acceptance || runs.size() >= fewest_runs_for_baseline);
  }

  /// A branch's run carries the main line's track on as it is. Only `baseline` is its own.
  [[nodiscard]] BaselineState brought_up_to_date(const Subject& subject) const {
    auto track = subject.carried.value_or(BaselineState{});
    auto next = start_of(subject).value_or(runs_.size());
    // An unfinished run is looked at again, until a later one of the same job has finished.
    bool is_waiting = false;
    const auto take_in_until = [&](std::int64_t time_ms) {
      for (; next > 0 && store::ms_of(runs_[next - 1].summary.created) <= time_ms; --next) {
        const auto& run = runs_[next - 1];
        if (const auto* job = job_in(run, subject); job != nullptr && is_fed_by(run, *job)) {
          is_waiting = !is_final(job->verdict());
          if (!is_waiting) take_in(run.summary, *job, subject, track);
        }
        if (!is_waiting) track.through_ms = store::ms_of(run.summary.created);
      }
    };
    if (const auto accepted = accepted_figure(subject, track, branch_)) {
      take_in_until(accepted->second);
      accept_figure(track, accepted->first, accepted->second);
    }
    take_in_until(store::latest_time_ms);
    auto own = track;
    if (const auto accepted = accepted_figure(subject, track, plan_.branch))
      accept_figure(own, accepted->first, accepted->second);
    track.baseline = baseline_of(own, subject.limit);
    note_unreadable(track);
    return track;
  }

  const StoredPlan& plan_;
  Archive& archive_;
  const Listing& listing_;
  std::string branch_;
  std::vector<Subject> subjects_;
  /// Newest first.
  std::vector<RunRecord> runs_;
  /// By folder and job.
  std::map<std::string, std::map<std::string, BaselineStates>> stored_;
};

/// Without these, a nightly on a branch other than the main one would never be judged.
void add_tracks_of_branch(StoredPlan& plan, Archive& archive, const Listing& listing) {
  auto subjects = subjects_of(plan);
  std::erase_if(subjects, [&](const Subject& subject) {
    const auto& main = plan.tracks.at(subject.job->name).at(subject.metric);
    return main.baseline_is_unreadable || baseline_of(main, subject.limit).value;
  });
  for (auto& [job, tracks] :
       Tracker(plan, archive, listing, plan.branch, std::move(subjects)).tracks()) {
    for (auto& [metric, track] : tracks)
      plan.tracks.at(job).at(metric).of_branch.push_back(std::move(track));
  }
}

/// Empty when it can be.
std::string why_unacceptable(const StoredJob& planned, const JobRecord& job) {
  const auto& expect = planned.criteria.expect;
  if (std::none_of(expect.begin(), expect.end(),
                   [](const auto& limits) { return limits.second.history.has_value(); }))
    return "nothing in its expect has \"baseline: history\"";
  if (!job.is_real) return "it was a drill, or emulated";
  if (job.baselines.empty()) return fmt::format("its verdict is {}", to_string(job.verdict()));
  return {};
}

}  // namespace

void place_in_history(StoredPlan& plan, const CommitOrder& order, Archive& archive) {
  bool has_baselines = false;
  bool names_partition = false;
  for (const auto& job : plan.jobs) {
    for (const auto& entry : job.criteria.expect)
      has_baselines = has_baselines || entry.second.history.has_value();
    names_partition = names_partition || text::contains(job.shape, "partition=");
  }
  if (has_baselines || names_partition) plan.default_partition = archive.default_partition();
  Listing listing;
  if (has_baselines || (!plan.commit.empty() && plan.branch.empty()))
    listing = archive.list_recent(plan.suite, end_of_history(plan));
  plan.tracks = Tracker(plan, archive, listing, "", subjects_of(plan)).tracks();
  if (!plan.branch.empty()) add_tracks_of_branch(plan, archive, listing);
  plan.older_jobs = older_jobs(plan, order, archive, listing);
}

Acceptance acceptance_of(const RunRecord& run, const StoredPlan& plan,
                         const std::vector<std::string>& jobs) {
  const std::set named(jobs.begin(), jobs.end());
  Acceptance acceptance{plan.token, plan.suite, plan.cluster,
                        store::ms_of(std::max(plan.created, std::chrono::system_clock::now()))};
  acceptance.branch = plan.branch;
  for (const auto& planned : plan.jobs) {
    const auto& job = run.jobs.at(planned.name);
    const bool is_named = named.contains(planned.name);
    if (const auto why = why_unacceptable(planned, job); !why.empty()) {
      if (!is_named) continue;
      throw InputError(fmt::format("job {} of run {} cannot be a baseline: {}",
                                   in_quotes(planned.name), in_quotes(plan.run), why));
    }
    for (const auto& [metric, limits] : planned.criteria.expect) {
      if (!limits.history || !job.metrics.contains(metric)) continue;
      // Unasked, a metric that met its baseline keeps it, or each acceptance would let it slip.
      if (!is_named && !missed_baseline(job, metric, *limits.history)) continue;
      auto& figures = acceptance.jobs[planned.name];
      figures.shape = planned.shape;
      figures.metrics[metric] = job.metrics.at(metric);
    }
  }
  if (acceptance.jobs.empty()) {
    throw InputError(fmt::format(
        "no job of run {} missed its baseline; to make a job's figures the baseline all the same, "
        "name the job",
        in_quotes(plan.run)));
  }
  return acceptance;
}

}  // namespace hpclaunch::history
