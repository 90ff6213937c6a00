#include "run/driver.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "model/diagnostics.hpp"
#include "shell/reconnect.hpp"
#include "slurm/login.hpp"

namespace hpclaunch::run {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_ids_per_command = 5000;
constexpr std::size_t most_old_events = 256;

store::Time time_now() { return std::chrono::steady_clock::now(); }

}  // namespace

Driver::Driver(Cluster cluster, std::unique_ptr<shell::Remote> remote, store::RunFolder folder,
               Secrets secrets)
    : cluster_(std::move(cluster)),
      remote_(std::move(remote)),
      folder_(std::move(folder)),
      secrets_(std::move(secrets)) {
  state_ = store::initial_state(folder_.plan());
}

void Driver::bound(std::stop_token stop, std::optional<store::Time> limit) {
  stop_ = std::move(stop);
  limit_ = limit;
}

shell::Program Driver::slurm_program() const {
  auto program = folder_.program();
  slurm::prepare(program, cluster_);
  return program;
}

shell::Reply Driver::call(const shell::Program& program, std::chrono::seconds timeout) {
  store::Time::duration allowed = timeout;
  if (limit_) allowed = std::clamp<store::Time::duration>(*limit_ - time_now(), 1ms, timeout);
  auto reply = remote_->run(program, stop_, std::chrono::ceil<std::chrono::milliseconds>(allowed));
  if (slurm::uses_several_clusters(reply)) state_.several_clusters = true;
  return reply;
}

shell::Reply Driver::call_and_scan(shell::Program program, std::chrono::seconds timeout) {
  std::vector<store::AttemptId> attempts;
  for (const auto index : state_.watched) {
    if (state_.jobs[index].needs_scan) attempts.push_back(attempt_of(index));
  }
  if (!state_.users) store::RunFolder::scan_users(program);
  folder_.scan(program, attempts);
  // Allow 50 ms for each attempt's files, as a shared file system may be slow.
  auto reply = call(program, timeout + std::chrono::seconds(attempts.size() / 20));
  store::apply_scan(state_, folder_.plan(), folder_.read_scan(reply), time_now());
  return reply;
}

void Driver::read_files() {
  const auto needs_scan = [&](std::size_t job) { return state_.jobs[job].needs_scan; };
  while (std::any_of(state_.watched.begin(), state_.watched.end(), needs_scan))
    call_and_scan(folder_.program());
}

void Driver::rescan_all_files() {
  for (std::size_t i = 0; i < state_.jobs.size(); ++i) store::mark_for_scan(state_, i);
  scanned_all_at_ = time_now();
}

Actions Driver::step(Policy policy) {
  const auto began = time_now();
  for (const auto job : late_) store::mark_for_scan(state_, job);
  // Read all files now and then: an event can be missed, and another launcher's actions leave none.
  const bool rescans =
      time_now() >= scanned_all_at_ + std::max<store::Time::duration>(policy.poll_interval, 5s);
  if (rescans) {
    for (const auto index : state_.watched) state_.jobs[index].needs_scan = true;
  }
  read_files();
  if (rescans) scanned_all_at_ = time_now();
  if (!state_.other_owner().empty()) policy.submits = policy.cancels = false;
  store::block_chains(state_, folder_.plan());
  // A missing file counts as lost only if a scan that began after file_delay did not find it.
  const auto now = time_now();
  policy.file_delay += std::chrono::ceil<std::chrono::milliseconds>(now - began);
  auto actions = next_actions(state_, folder_.plan(), policy, now);
  late_ = actions.late;
  std::erase_if(actions.cancel, [&](const std::string& id) { return cancelled_.contains(id); });

  if (!actions.orders.empty()) give_orders(actions.orders);
  if (!actions.cancel.empty()) cancel(actions.cancel);
  if (!actions.orders.empty()) return actions;
  store::dismiss(state_, folder_.plan(), actions.dismiss);
  if (!actions.judge.empty()) conclude(actions.judge);
  if (!actions.submit.empty()) submit(actions.submit);
  if (!actions.ask_accounting.empty()) ask_accounting(actions.ask_accounting);
  if (actions.ask_queue) ask_queue();
  return actions;
}

std::optional<std::size_t> Driver::job_of_event(const std::string& event) const {
  const auto job = text::parse_digits(event.substr(0, event.find('.')));
  if (!job || *job >= std::ssize(state_.jobs)) return std::nullopt;
  return static_cast<std::size_t>(*job);
}

// Every poll lists the whole events folder, so the events of finished jobs are removed.
void Driver::forget_old_events(shell::Program& program) const {
  if (events_.size() < most_old_events || !state_.other_owner().empty()) return;
  std::vector<std::string> old;
  for (const auto& event : events_) {
    if (const auto job = job_of_event(event); job && state_.jobs[*job].outcome)
      old.push_back(event);
  }
  if (old.size() >= most_old_events) store::RunFolder::forget_events(program, std::move(old));
}

void Driver::await(const Actions& last) {
  const auto wake_at = std::min(last.wake_at, limit_.value_or(store::Time::max()));
  // Poll at most every 100 ms, so that one poll takes in a burst of events. While a pack works
  // through many jobs, there is always news, and no hurry.
  const auto gap = std::clamp(last.waiting_in_packs * 20ms, 100ms, 1000ms);
  shell::sleep_for(std::min(wake_at, heard_at_ + gap) - time_now(), stop_);
  auto program = folder_.program();
  forget_old_events(program);
  store::RunFolder::await_events(program, events_.size(),
                                 std::chrono::floor<std::chrono::milliseconds>(
                                     std::max(wake_at - time_now(), store::Time::duration(0))));
  const auto reply = call_and_scan(program, 20s);
  const auto* listed = reply.find("events");
  if (listed == nullptr) {
    shell::sleep_for(wake_at - time_now(), stop_);
    return;
  }
  std::set<std::string> events(listed->begin() + 1, listed->end());
  bool may_concern_any = false;
  for (const auto& event : events) {
    if (events_.contains(event)) continue;
    if (const auto job = job_of_event(event)) {
      store::mark_for_scan(state_, *job);
    } else {
      may_concern_any = true;
    }
  }
  if (may_concern_any) rescan_all_files();
  events_ = std::move(events);
  heard_at_ = time_now();
}

void Driver::ask_queue() {
  const auto asked_at = time_now();
  if (folder_.plan().jobs.at(0).allocation.empty()) {
    auto program = slurm_program();
    slurm::ask_queue(program, uids(), folder_.has_arrays());
    store::apply_queue(state_, folder_, slurm::read_queue(call(program)), asked_at);
  } else {
    store::apply_queue(state_, folder_, store::rows_in_allocation(state_, folder_), asked_at);
  }
  cancelled_.clear();
  // Files are read after the queue, so a job that it shows as over has written all that it will.
  for (const auto index : state_.watched) {
    auto& job = state_.jobs[index];
    if (job.left_at && (job.files.intents > 0 || !job.queued.empty())) job.needs_scan = true;
    if (!job.queued.empty() && job.files.intents == 0) job.needs_scan = true;
  }
}

void Driver::ask_accounting(const std::vector<std::size_t>& jobs) {
  std::vector<std::string> ids;
  ids.reserve(jobs.size());
  for (const auto job : jobs) ids.push_back(state_.jobs[job].job_id());
  if (ids.size() > most_ids_per_command || std::find(ids.begin(), ids.end(), "") != ids.end())
    ids.clear();
  const auto age = std::chrono::system_clock::now() - folder_.plan().created;
  auto program = slurm_program();
  // The extra hour allows for clocks that differ.
  slurm::ask_accounting(program, ids,
                        std::max(std::chrono::ceil<std::chrono::seconds>(age), 0s) + 1h, uids());
  const auto asked_at = time_now();
  store::apply_accounting(state_, folder_, slurm::read_accounting(call(program)), asked_at);
}

void Driver::give_orders(const std::vector<Order>& orders) {
  auto program = folder_.program();
  for (const auto& [job, order] : orders) {
    folder_.order_stop(program, job, order);
    if (job) store::mark_for_scan(state_, *job);
  }
  call_and_scan(program);
}

void Driver::stop_jobs(const std::vector<std::size_t>& jobs, const StopOrder& order) {
  auto program = folder_.program();
  store::RunFolder::require_owner(program);
  for (const auto job : jobs) folder_.order_stop(program, job, order);
  if (jobs.empty()) {
    folder_.order_stop(program, std::nullopt, order);
    slurm::prepare(program, cluster_);
    folder_.cancel_all(program);
    store::RunFolder::release(program);
  }
  call(program);
  rescan_all_files();
}

void Driver::cancel(const std::vector<std::string>& ids) {
  auto program = slurm_program();
  folder_.cancel(program, ids);
  call(program, 45s + std::chrono::seconds(ids.size() / 20));
  // If scancel failed, the queue's next answer still lists them.
  cancelled_.insert(ids.begin(), ids.end());
}

void Driver::conclude_in_memory(const std::vector<std::size_t>& jobs) {
  for (const auto index : jobs) {
    const auto& job = state_.jobs[index];
    if (job.has_known_end() && !(state_.has_accounting && job.lacks_accounted_steps())) continue;
    throw ClusterError(fmt::format(
        "run {0} belongs to {1}, and Slurm does not show you what became of its job {2}; follow "
        "the run as {1}",
        in_quotes(folder_.plan().run), state_.other_owner(),
        in_quotes(folder_.plan().jobs[index].name)));
  }
  for (auto& [index, outcome] : judge(jobs))
    store::apply_outcome(state_, folder_.plan(), index, std::move(outcome));
}

void Driver::conclude(const std::vector<std::size_t>& jobs) {
  if (!state_.other_owner().empty()) {
    conclude_in_memory(jobs);
    return;
  }
  // Before ruling that a job never ran, take its claim, so that it cannot start afterwards.
  std::vector<std::size_t> settled;
  auto closing = folder_.program();
  for (const auto index : jobs) {
    const auto& job = state_.jobs[index];
    if (job.files.started || job.files.stop || state_.stop) {
      settled.push_back(index);
    } else {
      folder_.close(closing, attempt_of(index));
    }
  }
  if (settled.size() < jobs.size()) {
    for (auto& [index, claim] : folder_.read_claims(call(closing))) {
      if (claim.closed) settled.push_back(index);
      state_.jobs[index].needs_scan = !claim.closed;
    }
  }
  if (settled.empty()) return;

  auto outcomes = judge(settled);
  auto program = folder_.program();
  for (const auto& [index, outcome] : outcomes)
    folder_.publish_outcome(program, attempt_of(index), outcome);
  for (auto& [index, first] :
       folder_.read_earlier_outcomes(call(program, 45s + std::chrono::seconds(jobs.size() / 20)))) {
    outcomes[index] = std::move(first);
  }
  for (auto& [index, outcome] : outcomes)
    store::apply_outcome(state_, folder_.plan(), index, std::move(outcome));
}

void Driver::submit(const std::vector<std::size_t>& jobs) {
  std::vector<store::Submission> batch;
  for (const auto index : jobs) {
    const auto& job = state_.jobs[index];
    // Do not submit a job if one that it needs has just failed.
    if (job.blocked) continue;
    batch.push_back(
        {attempt_of(index), job.files.intents + 1, {}, secrets_.of(folder_.plan().jobs[index])});
    batch.back().is_by_size = job.first_refused_intent > 0;
    for (const auto& earlier : job.earlier) {
      const auto& nodes = earlier.outcome.suspect_nodes;
      batch.back().avoid.insert(batch.back().avoid.end(), nodes.begin(), nodes.end());
      // When a fault of the network, or one that only the log shows, points to no node, avoid all
      // of the job's nodes, but only if Slurm has others.
      const auto owner = earlier.outcome.owner;
      if (nodes.empty() && (owner == Owner::network ||
                            (owner == Owner::node && earlier.outcome.verdict != Verdict::error))) {
        auto& doubted = batch.back().avoid_if_possible;
        doubted.insert(doubted.end(), earlier.outcome.nodes.begin(), earlier.outcome.nodes.end());
      }
    }
    for (const auto need : folder_.plan().jobs[index].needs) {
      const auto& needed = state_.jobs[need];
      batch.back().attempts_of_needs[need] = needed.attempt;
      if (needed.outcome) continue;
      batch.back().after.push_back(needed.was_sent ? needed.job_id()
                                                   : folder_.id_in_batch(attempt_of(need)));
    }
    store::mark_for_scan(state_, index);
  }
  if (batch.empty()) return;
  auto program = slurm_program();
  slurm::use_login_environment(program, cluster_);
  folder_.submit(program, batch, withheld_names(cluster_, folder_.plan()));
  call_and_scan(program, 45s + std::chrono::seconds(batch.size() / 10));
}

void Driver::release() {
  if (!state_.other_owner().empty()) return;
  auto program = folder_.program();
  store::RunFolder::release(program);
  call(program);
}

void Driver::read_file(const std::string& path, std::uint64_t offset,
                       const std::function<void(std::string_view)>& sink, std::launch next_piece) {
  constexpr std::size_t piece_bytes = 8 << 20;
  const auto fetch = [&](std::uint64_t from) {
    if (limit_ && time_now() >= *limit_) throw shell::LostContact("out of time");
    return remote_->read(path, from, piece_bytes, stop_);
  };
  auto piece = fetch(offset);
  while (piece.size() == piece_bytes) {
    // With both policies, a process that may start no more threads fetches in turn.
    auto next = std::async(next_piece | std::launch::deferred, fetch, offset += piece_bytes);
    sink(piece);
    piece = next.get();
  }
  if (!piece.empty()) sink(piece);
}

}  // namespace hpclaunch::run
