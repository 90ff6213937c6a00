#include "store/state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "store/retries.hpp"

namespace hpclaunch::store {
namespace {

void record_ids(RunState& state, std::size_t index, const AttemptFiles& files) {
  const auto& job = state.jobs[index];
  const auto record = [&](const auto& now, const auto& before) {
    if (now && !now->job_id.empty() && (!before || before->job_id != now->job_id))
      state.recorded_ids.emplace(now->job_id, AttemptId{index, job.attempt});
  };
  record(files.receipt, job.files.receipt);
  record(files.started, job.files.started);
}

void note_sent(RunState& state, std::size_t index) {
  if (std::exchange(state.jobs[index].was_sent, true)) return;
  for (const auto dependent : state.jobs[index].needed_by) {
    if (--state.jobs[dependent].unsent_needs == 0 && !state.watched.contains(dependent))
      mark_for_scan(state, dependent);
  }
}

void tell_dependents(RunState& state, const StoredPlan& plan, std::size_t index, Verdict verdict) {
  const auto& name = plan.jobs[index].name;
  for (const auto dependent : state.jobs[index].needed_by) {
    auto& job = state.jobs[dependent];
    if (verdict == Verdict::passed) {
      if (--job.unmet_needs == 0) state.changed.insert(dependent);
    } else if (!job.blocked) {
      job.blocked = {
          Verdict::skipped,
          fmt::format("not run: it needs {}, whose verdict is {}", name, to_string(verdict)), name};
      if (!job.outcome) state.watched.insert(dependent);
    }
  }
}

void apply_files(RunState& state, JobState& job, AttemptFiles files, Time now) {
  const auto& old = job.files;
  const bool new_receipt = files.receipt && (!old.receipt || files.intents != old.intents);
  const bool unseen_start = files.started && !old.started && job.queued.empty();
  if (files.intents != old.intents || new_receipt || unseen_start ||
      files.restarts > job.restarts() || files.stop.has_value() != old.stop.has_value()) {
    job.changed_at = job.last_activity_at = now;
  }
  if (files.intents != old.intents && old.intents > 0) {
    // The job was submitted again, so forget what Slurm said of the earlier submission.
    job.seen_id.clear();
    job.accounted.reset();
  }
  if (files.end && (!old.end || files.restarts != old.restarts)) job.last_activity_at = now;
  if (new_receipt) {
    const auto kind = files.receipt->kind;
    if (kind == Receipt::Kind::uncertain) ++job.uncertain_submissions;
    if (kind == Receipt::Kind::refused && job.first_refused_intent == 0)
      job.first_refused_intent = files.intents;
    if (kind == Receipt::Kind::accepted) state.refusals_with_empty_queue = 0;
    // A refusal from before this launcher began says nothing about the queue now.
    if (kind == Receipt::Kind::over_limit &&
        files.intent_time.value_or(state.cluster_time) + std::chrono::minutes(3) >
            state.cluster_time) {
      state.limited_at = now;
      const bool nothing_queued = state.queue.answered_at && state.users_jobs == 0;
      state.refusals_with_empty_queue = nothing_queued ? state.refusals_with_empty_queue + 1 : 0;
    }
  }
  job.files = std::move(files);
  job.needs_scan = false;
}

}  // namespace

const SlurmJob* JobState::row() const {
  const auto liveliness = [](const SlurmJob& job) {
    return job.has_ended() ? 0 : job.is_completing() ? 1 : job.state == "PENDING" ? 2 : 3;
  };
  const SlurmJob* best = nullptr;
  for (const auto& job : queued) {
    if (files.started && !files.started->job_id.empty() && job.id != files.started->job_id)
      continue;
    if (best == nullptr || liveliness(job) > liveliness(*best)) best = &job;
  }
  return best;
}

const SlurmJob* JobState::latest_row() const {
  const auto* queue_row = row();
  if (!accounted || (queue_row != nullptr && !queue_row->is_completing())) return queue_row;
  return &*accounted;
}

int JobState::restarts() const {
  const auto* slurm_row = latest_row();
  return std::max({files.restarts, seen_restarts, slurm_row != nullptr ? slurm_row->restarts : 0});
}

const End* JobState::end() const {
  return files.end && files.restarts == restarts() ? &*files.end : nullptr;
}

std::string JobState::job_id() const {
  if (files.started && !files.started->job_id.empty()) return files.started->job_id;
  if (const auto* slurm_row = latest_row()) return slurm_row->id;
  return !seen_id.empty() || !files.receipt ? seen_id : files.receipt->job_id;
}

bool JobState::lacks_accounted_steps() const {
  if (end() == nullptr || !end()->stepmgr) return false;
  if (!accounted || !accounted->has_ended()) return true;
  // If accounting's state differs from the queue's, its row is of a start before a requeue.
  return row() != nullptr && row()->has_ended() && row()->state != accounted->state;
}

bool JobState::lacks_canceller() const {
  return !ran() && row() != nullptr && row()->was_cancelled_at_start() &&
         (!accounted || !accounted->has_ended());
}

bool JobState::has_known_end() const {
  if (const auto* slurm_row = latest_row(); slurm_row != nullptr && slurm_row->has_ended())
    return true;
  if (end() != nullptr) return !end()->terminated;
  return files.started ? files.started->closed
                       : files.receipt && files.receipt->kind != Receipt::Kind::accepted &&
                             files.receipt->kind != Receipt::Kind::uncertain;
}

RunState initial_state(const StoredPlan& plan) {
  RunState state{.jobs = std::vector<JobState>(plan.jobs.size()), .open = plan.jobs.size()};
  state.has_accounting = plan.jobs.empty() || plan.jobs.front().allocation.empty();
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    state.watched.insert(state.watched.end(), i);
    state.jobs[i].unmet_needs = state.jobs[i].unsent_needs = plan.jobs[i].needs.size();
    for (const auto need : plan.jobs[i].needs) state.jobs[need].needed_by.push_back(i);
  }
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    const auto reused = plan.reused.find(plan.jobs[i].name);
    if (reused == plan.reused.end()) continue;
    const auto& run = reused->second.run;
    apply_outcome(
        state, plan, i,
        {{.verdict = Verdict::passed, .reason = "reused from run " + run, .reused_from = run}});
  }
  return state;
}

void mark_for_scan(RunState& state, std::size_t index) {
  if (state.jobs[index].outcome) return;
  state.jobs[index].needs_scan = true;
  state.watched.insert(index);
}

void apply_scan(RunState& state, const StoredPlan& plan, Scan scan, Time now) {
  state.cluster_time = scan.now;
  state.pruned = scan.pruned;
  if (scan.users) state.users = std::move(scan.users);
  if (scan.stop && !state.stop) {
    state.stop = std::move(scan.stop);
    for (std::size_t i = 0; i < state.jobs.size(); ++i) {
      state.jobs[i].changed_at = state.jobs[i].last_activity_at = now;
      mark_for_scan(state, i);
    }
  }
  for (auto& [index, files] : scan.attempts) {
    auto& job = state.jobs.at(index);
    auto outcome = std::exchange(files.outcome, std::nullopt);
    record_ids(state, index, files);
    apply_files(state, job, std::move(files), now);
    if (plan.jobs[index].shares_allocation()) {
      if (job.ran()) state.begun_packs.insert(job.job_id());
      if (job.has_own_end()) {
        job.queued.clear();
        job.accounted.reset();
      }
    }
    state.changed.insert(index);
    if (job.files.intents > 0 || job.files.started) note_sent(state, index);
    if (outcome) apply_outcome(state, plan, index, std::move(*outcome));
  }
  for (const auto& scanned : scan.attempts) {
    const auto index = scanned.first;
    const auto& job = state.jobs[index];
    if (job.unsent_needs > 0 && !job.was_sent && job.queued.empty() &&
        !is_dismissed(state, plan, index)) {
      state.watched.erase(index);
    } else if (!job.outcome) {
      state.watched.insert(index);
    }
  }
}

void apply_outcome(RunState& state, const StoredPlan& plan, std::size_t index,
                   StoredOutcome outcome) {
  auto& job = state.jobs[index];
  const auto& planned = plan.jobs[index];
  for (const auto& row : job.queued) {
    if (row.is_active() && row.id != outcome.outcome.job_id && !planned.shares_allocation())
      state.strays.push_back(row.id);
  }
  if (!outcome.outcome.job_id.empty()) state.limited_at.reset();
  state.changed.insert(index);
  if (!outcome.outcome.retryable ||
      job.attempt > retries_after(plan.jobs[index], outcome.outcome.cause)) {
    const auto verdict = outcome.outcome.verdict;
    tell_dependents(state, plan, index, verdict);
    note_sent(state, index);
    if (!state.first_failure && !plan.jobs[index].keys.allow_failure.value_or(false) &&
        verdict != Verdict::passed && verdict != Verdict::skipped) {
      state.first_failure = index;
    }
    if (!job.outcome) --state.open;
    state.watched.erase(index);
    job.outcome = std::move(outcome);
    job.needs_scan = false;
    for (const auto& row : std::exchange(job.queued, {})) {
      if (!planned.pack().empty() && is_needless(state, plan, planned.pack(), row))
        state.strays.push_back(row.id);
    }
    return;
  }
  JobState next{.attempt = job.attempt + 1,
                .earlier = std::move(job.earlier),
                .blocked = job.blocked,
                .unmet_needs = job.unmet_needs,
                .unsent_needs = job.unsent_needs,
                .needed_by = std::move(job.needed_by),
                .was_sent = job.was_sent};
  next.earlier.push_back(std::move(outcome));
  job = std::move(next);
}

bool is_dismissed(const RunState& state, const StoredPlan& plan, std::size_t index) {
  const auto& job = state.jobs[index];
  return !job.outcome && job.files.intents == 0 && !job.files.started &&
         (state.stop_for(job) || !plan.jobs[index].skip_reason.empty());
}

void dismiss(RunState& state, const StoredPlan& plan, std::vector<std::size_t> jobs) {
  for (std::size_t next = 0; next < jobs.size(); ++next) {
    const auto index = jobs[next];
    if (!is_dismissed(state, plan, index)) continue;
    Outcome outcome{.verdict = Verdict::skipped, .reason = plan.jobs[index].skip_reason};
    if (const auto& stop = state.stop_for(state.jobs[index]); stop && outcome.reason.empty()) {
      const char* when = stop->skipped_for.empty() ? ", before it was submitted" : "";
      outcome = {.verdict = stop->verdict,
                 .reason = stop->reason + when,
                 .skipped_for = stop->skipped_for};
    }
    apply_outcome(state, plan, index, {outcome});
    const auto& dependents = state.jobs[index].needed_by;
    jobs.insert(jobs.end(), dependents.begin(), dependents.end());
  }
}

void dismiss_all(RunState& state, const StoredPlan& plan) {
  std::vector<std::size_t> jobs(state.jobs.size());
  std::iota(jobs.begin(), jobs.end(), 0);
  dismiss(state, plan, std::move(jobs));
}

void block_chains(RunState& state, const StoredPlan& plan) {
  std::vector<std::size_t> blocked;
  for (const auto index : state.watched) {
    if (state.jobs[index].blocked) blocked.push_back(index);
  }
  for (std::size_t next = 0; next < blocked.size(); ++next) {
    const auto index = blocked[next];
    const auto& job = state.jobs[index];
    const auto& stop = state.stop_for(job);
    if (!stop || job.outcome || job.files.intents == 0 || job.ran()) continue;
    for (const auto dependent : job.needed_by) {
      if (!state.jobs[dependent].blocked) blocked.push_back(dependent);
    }
    tell_dependents(state, plan, index, stop->verdict);
  }
}

}  // namespace hpclaunch::store
