#include "verdict/judge.hpp"

#include <fmt/format.h>
#include <sysexits.h>

#include <algorithm>
#include <csignal>

#include "text/duration.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"
#include "verdict/expectations.hpp"
#include "verdict/slurm_words.hpp"
#include "verdict/workload_result.hpp"

namespace hpclaunch::verdict {
namespace {

constexpr std::size_t kept_log_lines = 20;
constexpr std::size_t longest_log_line = 400;

std::string describe(ExitStatus status) {
  if (status.signal != 0) return fmt::format("was killed by signal {}", status.signal);
  const char* meaning = status.code == 127             ? " (a program was not found)"
                        : status.code == 128 + SIGKILL ? " (killed)"
                        : status.code == 128 + SIGSEGV ? " (segmentation fault)"
                        : status.code == 128 + SIGPIPE
                            ? " (a pipe was closed early, under pipefail)"
                            : "";
  return fmt::format("exited with code {}{}", status.code, meaning);
}

std::string last_lines(std::string_view log) {
  const auto clean = text::printable(log);
  auto lines = text::split(clean, '\n');
  if (lines.back().empty()) lines.pop_back();
  std::string tail;
  for (auto i = lines.size() - std::min(lines.size(), kept_log_lines); i < lines.size(); ++i) {
    tail.append(text::shorten(lines[i], longest_log_line)).append("\n");
  }
  return tail;
}

class Judge {
 public:
  Judge(const Criteria& criteria, const Evidence& evidence)
      : criteria_(criteria), evidence_(evidence), slurm_(evidence.slurm.value_or(SlurmJob{})) {}

  Outcome judge() {
    if (!criteria_.workload.empty())
      result_ = judge_result(criteria_, evidence_.result, result_problem_, remarks_);
    outcome_ = judge_measurements();
    describe_job();
    // What the measurements show stands whatever happened next, so that no retry can hide it.
    const bool found_fault =
        outcome_.verdict == Verdict::wrong || (result_ && outcome_.verdict == Verdict::slow);
    if (!found_fault && !judge_cluster()) judge_exit();
    // Last, so that whatever decided the verdict, these are not lost.
    for (const auto& remark : remarks_)
      outcome_.reason += fmt::format("{}({})", outcome_.reason.empty() ? "" : " ", remark);
    outcome_.reason = text::one_line(outcome_.reason);
    if (outcome_.verdict != Verdict::passed) outcome_.log_tail = last_lines(evidence_.log_tail);
    return outcome_;
  }

 private:
  [[nodiscard]] bool ran() const { return evidence_.started && !evidence_.started->closed; }

  /// The verdict of the result and the log, were the job to have ended well.
  Outcome judge_measurements() {
    auto outcome = result_.value_or(Outcome{.verdict = Verdict::passed});
    const auto& log = evidence_.log;
    outcome.metrics.insert(log.metrics.begin(), log.metrics.end());
    outcome.versions.insert(log.versions.begin(), log.versions.end());
    if (outcome.sizes.empty()) outcome.sizes = log.sizes;
    remarks_.insert(remarks_.end(), log.remarks.begin(), log.remarks.end());
    const auto overrule = [&](Verdict verdict, std::string reason) {
      if (outcome.verdict != Verdict::passed) return;
      outcome.verdict = verdict;
      outcome.reason = std::move(reason);
    };
    if (!log.wrong.empty()) overrule(Verdict::wrong, log.wrong);
    const auto end = evidence_.end.value_or(End{});
    if (log.cut_short)
      overrule(Verdict::error, "the end of its log did not reach the login node; raise file_delay");
    if (evidence_.test_files < end.test_files)
      overrule(Verdict::error, "its test results did not reach the login node; raise file_delay");
    if (end.log_truncated) {
      overrule(Verdict::failed,
               "it truncated its own log, so lines are lost; append to the log, or write to "
               "another file");
    }
    if (end.no_tests)
      overrule(Verdict::failed, "ctest found no tests; check its folder and its selection");
    if (!evidence_.test_failure.empty()) overrule(Verdict::failed, evidence_.test_failure);
    if (!criteria_.workload.empty() && !result_) overrule(Verdict::failed, result_problem_);
    if (!log.failures.empty()) overrule(Verdict::failed, text::join(log.failures, "; "));
    if (outcome.verdict == Verdict::passed)
      check_expectations(criteria_, evidence_.tracks, outcome, remarks_);
    return outcome;
  }

  void describe_job() {
    const auto started = evidence_.started.value_or(Started{});
    outcome_.job_id = !started.job_id.empty() ? started.job_id
                      : evidence_.slurm       ? slurm_.id
                                              : evidence_.receipt.value_or(Receipt{}).job_id;
    // Slurm drops nodes from its list as they fail or finish.
    outcome_.nodes = node_names(started.nodes.empty() ? slurm_.nodes : started.nodes);
    outcome_.elapsed = std::max(slurm_.elapsed, evidence_.end.value_or(End{}).elapsed);
    if (evidence_.submitted) outcome_.submitted.emplace(*evidence_.submitted);
    if (started.time) outcome_.started.emplace(*started.time);
  }

  /// Slurm's word on how the job ended, or failing that the best witness of it.
  [[nodiscard]] std::string final_state() const {
    if (evidence_.slurm && slurm_.has_ended()) return slurm_.state;
    const auto& end = evidence_.end;
    const bool stopped =
        end && (end->terminated || (!end->slurm_state.empty() && end->slurm_state != "RUNNING"));
    // After a requeue, the message in the log may be about the earlier start.
    auto told = state_told_by_log(evidence_.log_tail);
    if (!told.empty() && (!evidence_.was_requeued || !end || stopped)) return told;
    if (!end) return {};
    if (stopped) return "STOPPED";
    // Accounting's word for an end that we do not know is no success.
    if (evidence_.slurm && !slurm_.is_completing() && slurm_.state != "RUNNING" &&
        slurm_.state != "PENDING") {
      return slurm_.state;
    }
    return end->exit_code == 0 ? "COMPLETED" : "FAILED";
  }

  bool rule(Verdict verdict, std::string reason, bool retryable = false) {
    outcome_.verdict = verdict;
    outcome_.reason = std::move(reason);
    outcome_.retryable = retryable;
    // The figures of a job that did not end well are no regression, and can be no baseline.
    outcome_.baselines.clear();
    return true;
  }

  /// Rules on a job that did not get to end by itself; false for one that did.
  bool judge_cluster() {
    const auto state = final_state();
    const bool ended_by_itself = evidence_.end && (state == "COMPLETED" || state == "FAILED");
    const bool cut_short = state != "TIMEOUT" && state != "OUT_OF_MEMORY" && !ended_by_itself;
    if (evidence_.stop && cut_short) {
      outcome_.skipped_for = evidence_.stop->skipped_for;
      return rule(evidence_.stop->verdict, evidence_.stop->reason);
    }
    if (ended_by_itself) return false;

    const auto after = text::format_duration(outcome_.elapsed);
    if (state == "TIMEOUT")
      return rule(Verdict::timeout,
                  fmt::format("the walltime ran out after {}{}", after, on_nodes()));
    if (state == "OUT_OF_MEMORY")
      return rule(Verdict::failed, fmt::format("out of memory{}; raise memory", on_nodes()));
    if (state == "CANCELLED") {
      return rule(Verdict::cancelled, ran() ? "cancelled in Slurm after " + after
                                            : "cancelled in Slurm before it started");
    }
    if (state == "NODE_FAIL" || state == "BOOT_FAIL") return judge_node_failure();
    if (state == "PREEMPTED") return rule(Verdict::error, "preempted after " + after, true);
    if (state == "DEADLINE")
      return rule(Verdict::error, "it could not start before its sbatch --deadline");
    if (state == "STOPPED" || state == "REQUEUED") {
      return rule(Verdict::error,
                  fmt::format("stopped after {}, and Slurm no longer says why", after));
    }
    if (evidence_.end)
      return rule(Verdict::error,
                  fmt::format("Slurm says {}, a state that hpclaunch does not know", state));
    return ran() ? judge_missing_end(state) : judge_never_started(state);
  }

  bool judge_node_failure() {
    std::vector<std::string> described;
    outcome_.suspect_nodes.clear();
    for (const auto& node : outcome_.nodes) {
      const auto down = evidence_.down_nodes.find(node);
      if (down == evidence_.down_nodes.end()) continue;
      outcome_.suspect_nodes.push_back(node);
      described.push_back(fmt::format("{} ({})", node, down->second));
    }
    if (described.empty())
      described = outcome_.suspect_nodes = node_names(node_lost_in_log(evidence_.log_tail));
    if (described.empty() && outcome_.nodes.size() == 1)
      described = outcome_.suspect_nodes = outcome_.nodes;
    return rule(Verdict::error,
                described.empty() ? "node failure" + on_nodes()
                                  : "node failure: " + text::join(described, ", "),
                true);
  }

  bool judge_missing_end(const std::string& state) {
    if (state == "FAILED") {
      // The guard died with the job, as under kill -9 or when memory ran out.
      const bool guard_gave_up = slurm_.script.code == EX_TEMPFAIL;
      if (!guard_gave_up)
        return rule(Verdict::failed, "the job " + describe(slurm_.script) + on_nodes());
    }
    return rule(Verdict::error,
                fmt::format("{}, and it left no record of its end{}; check run_dir for space, or "
                            "raise file_delay",
                            state.empty() ? "Slurm has forgotten the job" : "Slurm says " + state,
                            on_nodes()));
  }

  bool judge_never_started(const std::string& state) {
    const auto receipt = evidence_.receipt.value_or(Receipt{});
    if (evidence_.slurm && !state.empty()) {
      outcome_.suspect_nodes.assign(outcome_.nodes.begin(),
                                    outcome_.nodes.begin() + (outcome_.nodes.empty() ? 0 : 1));
      return rule(Verdict::error,
                  fmt::format("the job ended as {} ({}:{}) before its script began{}; check that "
                              "the node can write to run_dir",
                              state, slurm_.script.code, slurm_.script.signal, on_nodes()),
                  true);
    }
    if (receipt.kind == Receipt::Kind::refused) {
      const bool too_large = evidence_.cluster_was_chosen && is_about_size(receipt.message);
      return rule(
          too_large ? Verdict::skipped : Verdict::error,
          fmt::format("{}: {}; {}",
                      too_large ? "not run, as it does not fit this cluster" : "Slurm refused it",
                      receipt.message, fix_for_refusal(receipt.message)));
    }
    return rule(Verdict::error, "it left the queue without starting, and Slurm no longer says why");
  }

  void judge_exit() {
    const auto end = evidence_.end.value_or(End{});
    // A full disk may well be why the job failed, so it comes before the exit code.
    if (!end.write_error.empty()) {
      rule(Verdict::error,
           fmt::format("part of its output did not reach run_dir: {}", end.write_error));
      return;
    }
    // Slurm's worst step also covers those that a requeue killed, or the script stopped.
    const auto counts = [&](const ExitStatus& step) {
      const int code = step.signal != 0 ? 128 + step.signal : step.code;
      return !step.ok() && step != end.earlier_step && !criteria_.last_step_decides &&
             std::find(end.excused.begin(), end.excused.end(), code) == end.excused.end();
    };
    const bool knows_earlier_steps = !evidence_.was_requeued || !end.slurm_state.empty();
    std::string failure;
    if (end.exit_code != 0) {
      failure = describe({.code = end.exit_code});
    } else if (end.failed_srun != 0) {
      failure = "an srun step " + describe({.code = end.failed_srun});
    } else if (counts(end.worst_step)) {
      failure = "an srun step " + describe(end.worst_step);
    } else if (counts(slurm_.worst_step) && knows_earlier_steps &&
               (!end.left_running || end.slurm_state.empty())) {
      // A step's code can reach the controller after srun has returned, and after the job's record.
      failure = "an srun step " + describe(slurm_.worst_step);
    } else if ((slurm_.state == "FAILED" || !slurm_.script.ok()) && !end.no_tests &&
               !end.log_truncated) {
      // For those two, the guard itself gave the job a failing exit code.
      failure = "Slurm says that the job " + describe(slurm_.script);
    }

    // The workload's own account of a failure says more than its exit code.
    if (result_ && result_->verdict != Verdict::passed) return;
    if (!failure.empty()) {
      const auto blamed = node_names(nodes_blamed_by_log(evidence_.log_tail));
      outcome_.suspect_nodes = blamed;
      failure += blamed.empty() ? on_nodes() : " on " + HostList{blamed}.to_string();
      if (!criteria_.workload.empty() &&
          text::contains(evidence_.log_tail, "hpclaunch-workload: No such file")) {
        failure += ": hpclaunch-workload was not found; set workload_dir to its folder";
      }
      if (!evidence_.test_failure.empty()) failure += "; " + evidence_.test_failure;
      rule(Verdict::failed, failure);
    }
  }

  [[nodiscard]] std::string on_nodes() const {
    return outcome_.nodes.empty() ? "" : " on " + HostList{outcome_.nodes}.to_string();
  }

  const Criteria& criteria_;
  const Evidence& evidence_;
  const SlurmJob slurm_;
  std::optional<Outcome> result_;
  Outcome outcome_;
  std::string result_problem_;
  std::vector<std::string> remarks_;
};

}  // namespace

Outcome judge(const Criteria& criteria, const Evidence& evidence) {
  return Judge(criteria, evidence).judge();
}

std::vector<std::string> node_names(const std::string& list) {
  try {
    return HostList::parse(list).names;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace hpclaunch::verdict
