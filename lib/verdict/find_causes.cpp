#include "verdict/find_causes.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <sysexits.h>

#include <algorithm>
#include <csignal>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "verdict/cause_finder.hpp"
#include "verdict/excerpt.hpp"
#include "verdict/slurm_words.hpp"

namespace hpclaunch::verdict {
namespace {

/// What Slurm gives as the signal of a step that ran out of memory.
constexpr int out_of_memory_signal = 125;

std::string describe(ExitStatus status) {
  if (status.signal != 0) return fmt::format("was killed by signal {}", status.signal);
  const char* meaning = status.code == command_not_found ? " (a program was not found)"
                        : status.code == 128 + SIGKILL   ? " (killed)"
                        : status.code == 128 + SIGSEGV   ? " (segmentation fault)"
                        : status.code == 128 + SIGPIPE
                            ? " (a pipe was closed early, under pipefail)"
                            : "";
  return fmt::format("exited with code {}{}", status.code, meaning);
}

}  // namespace

CauseFinder::CauseFinder(const Criteria& criteria, const Evidence& evidence)
    : criteria_(criteria),
      evidence_(evidence),
      ending_(ending_of(criteria, evidence)),
      state_(ending_.state),
      slurm_(evidence.slurm.value_or(SlurmJob{})),
      end_(evidence.end.value_or(End{})) {
  for (const auto& line : ending_.lines) {
    if (const auto* cause = cause_in(Source::slurm_line, line); cause && is_of_this_job(line))
      signs_[cause->id].push_back(line);
  }
  if (!ending_.failure) return;
  const auto& first = ending_.first_failure;
  excerpt_ = excerpt_of(evidence.log_at_failure.value_or(evidence.log_tail),
                        first ? ending_.lines[first->line] : "",
                        first && first->code > 0 ? first->code : ending_.failure->code);
}

std::vector<FoundCause> CauseFinder::find() {
  if (!ending_.by_itself) {
    find_refusal();
    find_prolog_failure();
    find_lost_nodes();
    if (state_ == "OUT_OF_MEMORY" || state_ == "TIMEOUT") find_lack_of_memory();
    find_state();
    return std::move(found_);
  }
  // A full disk may well be why the job failed, so it comes before the exit code.
  find_lost_output();
  if (!end_.stages.ended_for.empty()) {
    find_early_end();
    return std::move(found_);
  }
  find_full_disk();
  if (!end_.failed_setup.empty()) {
    add("job-setup-failed",
        fmt::format("job_setup {}{}, at this line: {}", describe({.code = end_.exit_code}),
                    on_nodes(first_node()), text::shorten(end_.failed_setup, 300)));
  }
  if (const auto nodes = own_nodes_in(end_.without_run_dir);
      !nodes.empty() && !failed_apart_from(nodes)) {
    advise("run-dir-unreachable", "run_dir cannot be reached" + on_nodes(nodes), nodes);
  } else if (end_.ran_elsewhere) {
    advise("run-dir-unreachable", "a task could not enter its folder, and ran in /tmp");
  }
  const auto failure = ending_.failure;
  if (!failure) return std::move(found_);
  if (end_.stages.last_stage == "preflight") {
    find_preflight_failure();
    return std::move(found_);
  }
  find_launch_failure();
  find_lost_nodes();
  find_broken_step();
  find_broken_pmix_link();
  find_lack_of_memory();
  find_missing_workload();
  find_missing_path();
  find_exit(*failure);
  return std::move(found_);
}

FoundCause& CauseFinder::add(std::string_view id, std::string reason, NodeNames nodes,
                             Verdict verdict) {
  return found_.emplace_back(
      FoundCause{cause_named(id), verdict, std::move(reason), std::move(nodes)});
}

void CauseFinder::advise(std::string_view id, const std::string& words, NodeNames nodes,
                         Verdict verdict) {
  add(id, fmt::format("{}; {}", words, cause_named(id)->next_step), std::move(nodes), verdict);
}

bool CauseFinder::is_of_this_job(const std::string& line) const {
  static const RE2 job_id(R"((?:StepId=|for job |launch for |in step |hpclaunch: step )(\d+))");
  std::string id;
  return !RE2::PartialMatch(line, job_id, &id) || id == ending_.raw_id;
}

NodeNames CauseFinder::first_node() const {
  return {ending_.nodes.begin(), ending_.nodes.begin() + (ending_.nodes.empty() ? 0 : 1)};
}

NodeNames CauseFinder::failing_nodes() const {
  if (ending_.first_failure) return ending_.first_failure->nodes;
  const bool in_batch_script = !end_.failed_setup.empty() || !end_.stages.last_stage.empty() ||
                               (evidence_.is_script && end_.failed_srun == 0);
  return in_batch_script ? first_node() : ending_.nodes;
}

void CauseFinder::find_refusal() {
  const auto receipt = evidence_.receipt.value_or(Receipt{});
  // Slurm keeps a FAILED record of some jobs that it refuses.
  if (receipt.kind != Receipt::Kind::refused || ending_.ran || !ending_.nodes.empty()) return;
  if (const auto& earlier = evidence_.earlier) {
    add(earlier->cause,
        fmt::format("{}; Slurm refused another attempt without {}: {}", earlier->reason,
                    HostList{earlier->suspect_nodes}.to_string(), receipt.message),
        earlier->suspect_nodes, earlier->verdict);
    return;
  }
  const auto& cause = cause_of_refusal(receipt.message);
  const bool skips = evidence_.cluster_was_chosen && cause.about_size;
  advise(
      cause.id,
      fmt::format("{}: {}", skips ? "not run, as it does not fit this cluster" : "Slurm refused it",
                  receipt.message),
      {}, skips ? Verdict::skipped : Verdict::error);
}

/// Blames no node, since the job would have run out of memory on any.
void CauseFinder::find_lack_of_memory() {
  static const RE2 in_line(R"(srun: error: (\S+): tasks? \S+: Out Of Memory)");
  const auto& lines = signs_["out-of-memory"];
  const auto nodes = nodes_named(lines, in_line);
  const bool by_log = !nodes.empty() || std::ranges::any_of(lines, [](const std::string& line) {
    return text::contains(line, "Detected ");
  });
  const bool by_step = slurm_.worst_step.signal == out_of_memory_signal ||
                       end_.worst_step.signal == out_of_memory_signal;
  // Under `steps: last`, an earlier step may have run out on purpose.
  const bool is_other_step = criteria_.last_step_decides && ending_.first_failure &&
                             ending_.first_failure->code > 0 &&
                             ending_.first_failure->code != 128 + SIGKILL;
  if (state_ != "OUT_OF_MEMORY" && (is_other_step || (!by_log && !by_step))) return;
  const auto words = "out of memory" + on_nodes(nodes.empty() ? ending_.nodes : nodes);
  if (state_ == "TIMEOUT") {
    advise("out-of-memory", "the walltime ran out after a step was " + words, {}, Verdict::timeout);
  } else {
    advise("out-of-memory", words, {}, Verdict::failed);
  }
}

void CauseFinder::find_lost_output() {
  if (end_.write_error.empty()) return;
  const auto* cause = cause_in(Source::output, end_.write_error);
  const bool is_full = cause != nullptr && cause->id == "disk-full";
  add(is_full ? "run-dir-full" : "",
      "part of its output did not reach run_dir: " + end_.write_error);
}

void CauseFinder::find_exit(ExitStatus status) {
  const auto& first = ending_.first_failure;
  std::string reason = ending_.failed_part + describe(status);
  if (first && first->code > 0 && first->code != status.code) {
    // srun returns the highest code, which is often that of a task that it stopped.
    const auto own = describe({.code = first->code});
    reason = evidence_.is_script && end_.exit_code != 0 ? reason + " after a task " + own
                                                        : ending_.failed_part + own;
    status = {.code = first->code};
  }
  const bool in_before = !end_.stages.last_stage.empty();
  // A script's step may have run on any of the job's nodes.
  const bool is_unplaced_step = evidence_.is_script && !first && ending_.nodes.size() > 1 &&
                                (end_.failed_srun != 0 || end_.exit_code == 0);
  if (!is_unplaced_step) reason += on_nodes(first || in_before ? failing_nodes() : ending_.nodes);
  if (!excerpt_.exception.empty()) reason += ", after " + excerpt_.exception;

  std::string_view id = criteria_.workload.empty() ? "exit-code" : "workload-failed";
  if (in_before) id = "before-failed";
  if (status.code == command_not_found) id = "program-not-found";
  if (!first && !signs_["wait-time"].empty()) {
    id = "wait-time";
    reason += ": srun stopped the tasks that outlasted the first by more than its --wait";
  }
  if (!evidence_.test_failure.empty()) reason += "; " + evidence_.test_failure;
  auto& found = add(id, reason, {}, Verdict::failed);
  found.log_excerpt = excerpt_.lines;
  found.is_exit = true;
  refine_by_log(found, status);
}

/// For a job that did not end by itself: adds the cause that Slurm's state implies, unless it is
/// found already.
void CauseFinder::find_state() {
  const auto after = text::format_duration(ending_.elapsed);
  const auto* cause = cause_in(Source::state, state_);
  if (state_ == "TIMEOUT") {
    auto& found = add(
        cause->id,
        fmt::format(
            "{} ran out after {}{}{}",
            criteria_.keys.pack.empty() || end_.timed_out ? "the walltime" : "its pack's time",
            after, on_nodes(ending_.nodes),
            end_.stages.last_stage.empty() ? "" : fmt::format(", in `{}`", end_.stages.last_stage)),
        {}, Verdict::timeout);
    // A job that has lost a link, a GPU or its storage often says so, and then hangs.
    refine_by_log(found);
  } else if (state_ == "PREEMPTED") {
    add(cause->id, "preempted after " + after);
  } else if (cause != nullptr || state_ == "OUT_OF_MEMORY") {
    // A node failure, and the lack of memory, have been found already.
  } else if (state_ == "CANCELLED") {
    add("",
        ending_.ran ? "cancelled in Slurm after " + after : "cancelled in Slurm before it started",
        {}, Verdict::cancelled);
  } else if (state_ == "DEADLINE") {
    add("", "it could not start before its sbatch --deadline");
  } else if (state_ == "STOPPED" || state_ == "REQUEUED") {
    add("", fmt::format("stopped after {}, and Slurm no longer says why", after));
  } else if (evidence_.end) {
    add("", fmt::format("Slurm says {}, a state that hpclaunch does not know", state_));
  } else if (!find_guard_failure()) {
    find_missing_end();
  }
}

/// The guard exits with EX_TEMPFAIL when it cannot go on, and says why if the log takes that.
bool CauseFinder::find_guard_failure() {
  static const RE2 own_line(R"((?s).*hpclaunch: ([^\n]*))");
  static const RE2 not_mounted("Read-only file system|No such file or directory|Stale file");
  const auto log = last_lines(evidence_.log_tail);
  std::string said;
  RE2::PartialMatch(log, own_line, &said);
  // Slurm does not learn the exit code of a guard in a pack.
  const bool gave_up = criteria_.keys.pack.empty()
                           ? state_ == "FAILED" && slurm_.script.code == EX_TEMPFAIL
                           : !said.empty();
  if (!gave_up && !evidence_.end_is_damaged) return false;
  if (text::contains(said, "--chdir")) {
    add("exit-code", said, {}, Verdict::failed);
  } else if ((text::contains(said, "cannot write") || text::contains(said, "the claim")) &&
             RE2::PartialMatch(log, not_mounted)) {
    advise("run-dir-unreachable", "run_dir cannot be written" + on_nodes(first_node()),
           first_node());
  } else if (said.empty() || text::contains(said, "cannot write") || evidence_.end_is_damaged) {
    add("run-dir-full",
        fmt::format("it could not write its records{}; the disk of run_dir is full, over quota or "
                    "not mounted there",
                    on_nodes(first_node())));
  } else {
    return false;
  }
  return true;
}

void CauseFinder::find_missing_end() {
  const auto where = on_nodes(ending_.nodes);
  if (ending_.ran && state_ == "FAILED" && slurm_.script.code != EX_TEMPFAIL) {
    // The guard died with the job, as under kill -9 or when memory ran out.
    find_lack_of_memory();
    add("exit-code", "the job " + describe(slurm_.script) + where, {}, Verdict::failed);
  } else if (ending_.ran) {
    advise("no-end-record",
           fmt::format("{}, and it left no record of its end{}",
                       state_.empty() ? "Slurm has forgotten the job" : "Slurm says " + state_,
                       where));
  } else if (!evidence_.slurm && text::contains(ending_.job_id, "_") &&
             evidence_.log_tail.empty()) {
    // Slurm keeps no record of an array's task that is cancelled while others still wait.
    add("", "cancelled in Slurm before it started", {}, Verdict::cancelled);
  } else if (!evidence_.slurm || state_.empty()) {
    add("", "it left the queue without starting, and Slurm no longer says why");
  } else if (ending_.nodes.empty()) {
    add("", fmt::format("Slurm ended it as {} before it had any node: {}", state_,
                        slurm_.reason.empty() ? "no reason given" : slurm_.reason));
  } else {
    advise("script-not-started",
           fmt::format("the job ended as {} (exit code {}, signal {}) before its script began{}",
                       state_, slurm_.script.code, slurm_.script.signal, on_nodes(first_node())),
           first_node());
  }
}

std::vector<FoundCause> find_causes(const Criteria& criteria, const Evidence& evidence) {
  return CauseFinder(criteria, evidence).find();
}

}  // namespace hpclaunch::verdict
