#include "cli/nodes/stored_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <optional>
#include <thread>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/setup/events.hpp"

namespace hpclaunch::cli {
namespace {

/// The newest check of that name. An unreachable cluster is an error only if no other has the
/// check.
std::optional<FoundCheck> find_check(const std::vector<Cluster>& clusters, const std::string& name,
                                     const std::stop_token& stop) {
  std::optional<FoundCheck> found;
  std::exception_ptr trouble;
  for (const auto& cluster : clusters) {
    try {
      auto stored = find_node_check(cluster, name, stop);
      if (stored && (!found || stored->report.created > found->stored.report.created))
        found = FoundCheck{cluster, std::move(*stored)};
    } catch (const ClusterError&) {
      trouble = std::current_exception();
    }
  }
  if (trouble && (!found || name.empty())) std::rethrow_exception(trouble);
  return found;
}

/// Whether the check is newer than the run. A check that one of the run's own jobs started does not
/// count.
bool is_later_than(const StoredNodeCheck& check, Run& run, const std::stop_token& stop) {
  if (check.report.created <= run.report().created) return false;
  if (check.job_id.empty()) return true;
  return std::ranges::none_of(run.status(stop).jobs, [&](const JobReport& job) {
    return std::ranges::any_of(
        job.attempts, [&](const Outcome& attempt) { return attempt.job_id == check.job_id; });
  });
}

std::variant<Run, FoundCheck> find_run_or_check(const std::vector<Cluster>& clusters,
                                                const std::string& name,
                                                const std::stop_token& stop) {
  std::optional<Run> run;
  try {
    run = Run::open(clusters, name, stop);
  } catch (const InputError&) {
    if (auto check = find_check(clusters, name, stop)) return std::move(*check);
    throw;
  }
  if (name.empty()) {
    auto check = find_check(clusters, "", stop);
    if (check && is_later_than(check->stored, *run, stop)) return std::move(*check);
  }
  if (const auto owner = node_check_of(run->report()); !owner.empty()) {
    if (auto check = find_check(clusters, owner, stop)) return std::move(*check);
  }
  return std::move(*run);
}

bool is_under_way(const StoredNodeCheck& check) {
  return !check.is_finished && check.report.nodes.empty();
}

/// The run of the check's open round. No value when it is not created yet, or the tests are steps
/// of another job.
std::optional<Run> open_round_of(const FoundCheck& check, const std::stop_token& stop) {
  if (check.stored.open_round.empty()) return std::nullopt;
  try {
    return Run::open({check.cluster}, check.stored.open_round, stop);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

std::variant<Run, FoundCheck> open_run_or_check(const Arguments& arguments, Session& session) {
  const auto name = run_name_from(arguments);
  auto clusters = clusters_from(arguments, session);
  // Connect first, so that looking for the run and for the check takes one login.
  for (auto& cluster : clusters) {
    if (!cluster.host && !cluster.ssh.destination.empty()) cluster.host = ssh_host(cluster.ssh);
  }
  auto found = find_run_or_check(clusters, name, session.catch_signals());
  const auto* run = std::get_if<Run>(&found);
  session.suite = (run != nullptr ? run->report() : as_run_report({})).suite;
  return found;
}

void wait_for_check(FoundCheck& check, WaitOptions options, const Arguments& arguments,
                    Session& session) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  // What a launcher may need to read a round's results and start the next.
  const auto pause_between_rounds = check.cluster.file_delay + 15s;
  options.stop = session.catch_signals();
  options.on_event = arguments.has("quiet") ? session.on_event : event_printer(session);
  auto& stored = check.stored;
  std::string followed;
  auto due = Clock::now() + pause_between_rounds;
  while (is_under_way(stored) && Clock::now() < due) {
    auto round = stored.open_round == followed ? std::nullopt : open_round_of(check, options.stop);
    if (round) {
      round->wait(options);
      followed = stored.open_round;
      due = Clock::now() + pause_between_rounds;
    }
    std::this_thread::sleep_for(500ms);
    if (options.stop.stop_requested()) return;
    stored = find_node_check(check.cluster, stored.report.run, options.stop).value_or(stored);
  }
}

int deliver_check(const FoundCheck& check, const Arguments& arguments, Session& session,
                  int exit_code) {
  const auto stop = session.catch_signals();
  auto nodes = check.stored.report;
  if (auto round = stop.stop_requested() ? std::nullopt : open_round_of(check, stop)) {
    for (const auto& job : round->status(stop).jobs) {
      const auto& now = job.outcome();
      if (is_final(now.verdict)) continue;
      nodes.notes.push_back(fmt::format("job {} of run {} is {}{}{}", job.name, round->name(),
                                        to_string(now.verdict), now.reason.empty() ? "" : ": ",
                                        now.reason));
    }
  }
  auto report = as_run_report(nodes);
  if (is_under_way(check.stored)) report.jobs.front().attempts.front().verdict = Verdict::running;
  return deliver(report, arguments, session, session.signal_exit_code().value_or(exit_code),
                 {.check = std::move(nodes)});
}

}  // namespace hpclaunch::cli
