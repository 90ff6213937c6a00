#include "history/tracks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "history/band.hpp"
#include "model/diagnostics.hpp"
#include "text/strings.hpp"

namespace hpclaunch::history {
namespace {

/// One metric of one job.
struct Subject {
  const store::StoredJob* job = nullptr;
  std::string metric{};
  HistoryLimit limit{};
  /// From the newest run that holds it.
  std::optional<Track> carried{};
};

bool missed_baseline(const JobDigest& job, const std::string& metric, const HistoryLimit& limit) {
  const auto baseline = job.baselines.find(metric);
  const auto figure = job.metrics.find(metric);
  return baseline != job.baselines.end() && figure != job.metrics.end() &&
         misses(figure->second, baseline->second, limit);
}

class Tracker {
 public:
  Tracker(const store::StoredPlan& plan, Archive& archive) : plan_(plan), archive_(archive) {
    for (const auto& job : plan.jobs) {
      for (const auto& [metric, limits] : job.criteria.expect) {
        if (limits.history && !job.is_drill) subjects_.push_back({&job, metric, *limits.history});
      }
    }
  }

  std::map<std::string, Tracks> tracks() {
    if (subjects_.empty()) return {};
    // Clocks differ a little, but a run from the far future would stand before all that follow.
    listing_ =
        archive_.list_recent(plan_.suite, store::ms_of(plan_.created + std::chrono::hours(1)));
    read_back(archive_, plan_.suite, listing_, 2, runs_, [&] { return jobs_to_read_further(); });
    jobs_to_read_further();

    std::set<std::string> lacking_sizes;
    std::map<std::string, Tracks> tracks;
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
  [[nodiscard]] const JobDigest* job_in(const Digest& run, const Subject& subject) const {
    return run.find(subject.job->name, plan_.cluster, subject.job->shape);
  }

  std::set<std::string> jobs_to_read_further() {
    std::set<std::string> jobs;
    for (auto& subject : subjects_) {
      if (!subject.carried) look_for_track(subject);
      if (!start_of(subject)) jobs.insert(subject.job->name);
    }
    return jobs;
  }

  void look_for_track(Subject& subject) {
    for (const auto& run : runs_) {
      const auto* job = job_in(run, subject);
      if (job == nullptr ||
          std::count(job->tracked.begin(), job->tracked.end(), subject.metric) == 0)
        continue;
      auto [stored, is_new] = stored_.try_emplace(run.folder);
      if (is_new)
        stored->second = archive_.read_plan(run.folder).value_or(store::StoredPlan{}).tracks;
      const auto& tracks = stored->second[subject.job->name];
      if (const auto track = tracks.find(subject.metric); track != tracks.end()) {
        subject.carried = track->second;
        return;
      }
    }
  }

  /// How many of the newest runs the track has yet to take in. No value: more than were read.
  [[nodiscard]] std::optional<std::size_t> start_of(const Subject& subject) const {
    std::size_t passed = 0;
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      if (subject.carried) {
        if (store::ms_of(runs_[i].summary.created) <= subject.carried->through_ms) return i;
      } else if (const auto* job = job_in(runs_[i], subject);
                 job != nullptr && job->is_real && job->verdict() == Verdict::passed) {
        if (++passed == runs_in_basis) return i + 1;
      }
    }
    return std::nullopt;
  }

  /// The last one that the track has not seen, with its time.
  [[nodiscard]] std::optional<std::pair<double, std::int64_t>> accepted_figure(
      const Subject& subject, const Track& track) const {
    std::optional<std::pair<double, std::int64_t>> last;
    for (const auto& [folder, acceptance] : listing_.acceptances) {
      if (acceptance.time_ms <= track.accepted_ms || acceptance.cluster != plan_.cluster) continue;
      const auto job = acceptance.jobs.find(subject.job->name);
      if (job == acceptance.jobs.end() || job->second.shape != subject.job->shape) continue;
      const auto figure = job->second.metrics.find(subject.metric);
      if (figure != job->second.metrics.end()) last = {figure->second, acceptance.time_ms};
    }
    return last;
  }

  void take_in(const Digest& run, const Subject& subject, Track& track) const {
    const auto* job = job_in(run, subject);
    // The next run looks at it again, unless a later one has finished by then.
    if (job != nullptr && !is_final(job->verdict())) return;
    track.through_ms = store::ms_of(run.summary.created);
    if (job == nullptr || !job->is_real || !job->metrics.contains(subject.metric)) return;
    if (missed_baseline(*job, subject.metric, subject.limit)) {
      if (!track.first_bad_run.empty()) return;
      track.first_bad_run = run.summary.run;
      track.first_bad_commit = run.summary.commit;
    } else if (job->baselines.contains(subject.metric) || job->verdict() == Verdict::passed) {
      track.first_bad_run.clear();
      track.first_bad_commit.clear();
    }
    if (job->verdict() == Verdict::passed)
      add_figure(track, job->metrics.at(subject.metric), subject.limit);
  }

  [[nodiscard]] Track brought_up_to_date(const Subject& subject) const {
    auto track = subject.carried.value_or(Track{});
    auto next = start_of(subject).value_or(runs_.size());
    const auto take_in_until = [&](std::int64_t time_ms) {
      for (; next > 0 && store::ms_of(runs_[next - 1].summary.created) <= time_ms; --next)
        take_in(runs_[next - 1], subject, track);
    };
    if (const auto accepted = accepted_figure(subject, track)) {
      take_in_until(accepted->second);
      accept_figure(track, accepted->first, accepted->second);
    }
    take_in_until(store::latest_time_ms);
    track.baseline = baseline_of(track, subject.limit);
    return track;
  }

  const store::StoredPlan& plan_;
  Archive& archive_;
  std::vector<Subject> subjects_;
  Listing listing_;
  /// Newest first.
  std::vector<Digest> runs_;
  /// By folder and job.
  std::map<std::string, std::map<std::string, Tracks>> stored_;
};

/// Empty when it can be.
std::string why_unacceptable(const store::StoredJob& planned, const JobDigest& job) {
  const auto& expect = planned.criteria.expect;
  if (std::none_of(expect.begin(), expect.end(),
                   [](const auto& limits) { return limits.second.history.has_value(); }))
    return "nothing in its expect has \"baseline: history\"";
  if (!job.is_real) return "it was a drill, or emulated";
  if (job.baselines.empty()) return fmt::format("its verdict is {}", to_string(job.verdict()));
  return {};
}

}  // namespace

std::map<std::string, Tracks> tracks_for(const store::StoredPlan& plan, Archive& archive) {
  return Tracker(plan, archive).tracks();
}

Acceptance acceptance_of(const Digest& run, const store::StoredPlan& plan,
                         const std::vector<std::string>& jobs) {
  const std::set named(jobs.begin(), jobs.end());
  Acceptance acceptance{plan.token, plan.suite, plan.cluster,
                        store::ms_of(std::max(plan.created, std::chrono::system_clock::now()))};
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
