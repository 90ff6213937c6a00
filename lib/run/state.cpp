#include "run/state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace hpclaunch::run {
namespace {

/// False when the query failed.
bool note_answer(Query& query, const std::string& failure, Time asked_at) {
  if (query.failure.empty()) query.failing_since = asked_at;
  query.tried_at = asked_at;
  query.failure = failure;
  if (failure.empty()) query.answered_at = asked_at;
  return failure.empty();
}

/// The state of the attempt that a Slurm job belongs to, if that attempt is still open.
JobState* open_attempt(RunState& state, store::AttemptId id) {
  auto& job = state.jobs[id.job];
  return job.attempt == id.attempt && !job.outcome ? &job : nullptr;
}

void tell_dependents(RunState& state, const store::StoredPlan& plan, std::size_t index,
                     Verdict verdict) {
  const auto& name = plan.jobs[index].name;
  for (const auto dependent : state.jobs[index].needed_by) {
    auto& job = state.jobs[dependent];
    if (verdict == Verdict::passed) {
      --job.unmet_needs;
    } else if (!job.blocked) {
      job.blocked = {
          Verdict::skipped,
          fmt::format("not run: it needs {}, whose verdict is {}", name, to_string(verdict)), name};
    }
  }
}

void absorb_files(RunState& state, JobState& job, store::AttemptFiles files, Time now) {
  const auto& old = job.files;
  const bool new_receipt = files.receipt && (!old.receipt || files.intents != old.intents);
  const bool unseen_start = files.started && !old.started && job.queued.empty();
  if (files.intents != old.intents || new_receipt || unseen_start ||
      files.restarts > job.restarts() || files.stop.has_value() != old.stop.has_value()) {
    job.changed_at = job.stirred_at = now;
  }
  if (files.end && (!old.end || files.restarts != old.restarts)) job.stirred_at = now;
  if (new_receipt) {
    const auto kind = files.receipt->kind;
    if (kind == Receipt::Kind::uncertain) ++job.uncertain_submissions;
    if (kind == Receipt::Kind::accepted) state.hopeless_refusals = 0;
    // A refusal from before this launcher began says nothing about the queue now.
    if (kind == Receipt::Kind::over_limit &&
        files.intent_time.value_or(state.cluster_time) + std::chrono::minutes(3) >
            state.cluster_time) {
      state.limited_at = now;
      const bool nothing_queued = state.queue.answered_at && state.users_jobs == 0;
      state.hopeless_refusals = nothing_queued ? state.hopeless_refusals + 1 : 0;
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

const SlurmJob* JobState::last_word() const {
  const auto* queue_row = row();
  if (!accounted || (queue_row != nullptr && !queue_row->is_completing())) return queue_row;
  return &*accounted;
}

int JobState::restarts() const {
  const auto* word = last_word();
  return std::max({files.restarts, seen_restarts, word != nullptr ? word->restarts : 0});
}

const End* JobState::end() const {
  return files.end && files.restarts == restarts() ? &*files.end : nullptr;
}

std::string JobState::job_id() const {
  if (files.started && !files.started->job_id.empty()) return files.started->job_id;
  if (const auto* word = last_word()) return word->id;
  return !seen_id.empty() || !files.receipt ? seen_id : files.receipt->job_id;
}

RunState initial_state(const store::StoredPlan& plan) {
  RunState state{.jobs = std::vector<JobState>(plan.jobs.size())};
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    state.jobs[i].unmet_needs = plan.jobs[i].needs.size();
    for (const auto need : plan.jobs[i].needs) state.jobs[need].needed_by.push_back(i);
  }
  return state;
}

void absorb_scan(RunState& state, const store::StoredPlan& plan, store::Scan scan, Time now) {
  state.cluster_time = scan.now;
  state.pruned = scan.pruned;
  if (scan.stop && !state.stop) {
    state.stop = std::move(scan.stop);
    for (auto& job : state.jobs) {
      job.changed_at = job.stirred_at = now;
      job.needs_scan = !job.outcome;
    }
  }
  for (auto& [index, files] : scan.attempts) {
    auto outcome = std::exchange(files.outcome, std::nullopt);
    absorb_files(state, state.jobs.at(index), std::move(files), now);
    if (outcome) absorb_outcome(state, plan, index, std::move(*outcome));
  }
}

void absorb_queue(RunState& state, const store::RunFolder& folder, slurm::Listing listing,
                  Time asked_at) {
  if (!note_answer(state.queue, listing.failure, asked_at)) return;
  std::vector<std::string> old_reasons;
  old_reasons.reserve(state.jobs.size());
  for (auto& job : state.jobs) {
    old_reasons.push_back(job.row() != nullptr ? job.row()->reason : "");
    job.queued.clear();
  }
  state.strays.clear();
  state.users_jobs = 0;
  for (auto& row : listing.jobs) {
    if (!row.has_ended()) ++state.users_jobs;
    const auto id = folder.attempt_of(row.name);
    if (!id) continue;
    if (auto* job = open_attempt(state, *id)) {
      job->queued.push_back(std::move(row));
    } else if (row.is_active() && id->attempt <= state.jobs[id->job].attempt) {
      state.strays.push_back(row.id);
    }
  }
  for (std::size_t i = 0; i < state.jobs.size(); ++i) {
    auto& job = state.jobs[i];
    const auto* row = job.row();
    if (row != nullptr) {
      job.seen_id = row->id;
      job.seen_restarts = row->restarts;
      if (row->reason != old_reasons[i]) job.reason_at = asked_at;
    }
    if (row != nullptr && row->is_active()) {
      job.left_at.reset();
      job.accounted.reset();
    } else if (!job.left_at || *job.left_at < job.changed_at) {
      job.left_at = asked_at;
    }
  }
}

void absorb_accounting(RunState& state, const store::RunFolder& folder,
                       std::optional<slurm::Listing> listing, Time asked_at) {
  state.has_accounting = listing.has_value();
  if (!listing || !note_answer(state.accounting, listing->failure, asked_at)) return;
  for (auto& row : listing->jobs) {
    const auto id = folder.attempt_of(row.name);
    auto* job = id ? open_attempt(state, *id) : nullptr;
    if (job == nullptr || !job->left_at) continue;
    const auto& started = job->files.started;
    if (started && !started->job_id.empty() && started->job_id != row.id) continue;
    job->accounted = std::move(row);
  }
}

void absorb_outcome(RunState& state, const store::StoredPlan& plan, std::size_t index,
                    store::StoredOutcome outcome) {
  auto& job = state.jobs[index];
  for (const auto& row : job.queued) {
    if (row.is_active() && row.id != outcome.outcome.job_id) state.strays.push_back(row.id);
  }
  if (!outcome.outcome.job_id.empty()) state.limited_at.reset();
  if (!outcome.outcome.retryable || job.attempt > plan.jobs[index].retries) {
    tell_dependents(state, plan, index, outcome.outcome.verdict);
    job.outcome = std::move(outcome);
    job.needs_scan = false;
    job.queued.clear();
    return;
  }
  JobState next{.attempt = job.attempt + 1,
                .earlier = std::move(job.earlier),
                .blocked = job.blocked,
                .unmet_needs = job.unmet_needs,
                .needed_by = std::move(job.needed_by)};
  next.earlier.push_back(std::move(outcome));
  job = std::move(next);
}

bool is_dismissed(const RunState& state, const store::StoredPlan& plan, std::size_t index) {
  const auto& job = state.jobs[index];
  return !job.outcome && job.files.intents == 0 && !job.files.started &&
         (state.stop_for(job) || !plan.jobs[index].skip_reason.empty());
}

void dismiss(RunState& state, const store::StoredPlan& plan, std::size_t index) {
  Outcome outcome{.verdict = Verdict::skipped, .reason = plan.jobs[index].skip_reason};
  if (const auto& stop = state.stop_for(state.jobs[index]); stop && outcome.reason.empty()) {
    const char* when = stop->skipped_for.empty() ? ", before it was submitted" : "";
    outcome = {
        .verdict = stop->verdict, .reason = stop->reason + when, .skipped_for = stop->skipped_for};
  }
  absorb_outcome(state, plan, index, {outcome});
}

void dismiss_all(RunState& state, const store::StoredPlan& plan) {
  std::vector<std::size_t> open(state.jobs.size());
  std::iota(open.begin(), open.end(), 0);
  for (std::size_t next = 0; next < open.size(); ++next) {
    const auto index = open[next];
    if (!is_dismissed(state, plan, index)) continue;
    dismiss(state, plan, index);
    const auto& dependents = state.jobs[index].needed_by;
    open.insert(open.end(), dependents.begin(), dependents.end());
  }
}

}  // namespace hpclaunch::run
