#include "verdict/judge.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "verdict/ending.hpp"
#include "verdict/excerpt.hpp"
#include "verdict/expectations.hpp"
#include "verdict/find_causes.hpp"
#include "verdict/slurm_words.hpp"
#include "verdict/workload_result.hpp"

namespace hpclaunch::verdict {
namespace {

constexpr std::size_t longest_retry_line = 400;

class Judge {
 public:
  Judge(const Criteria& criteria, const Evidence& evidence)
      : criteria_(criteria), evidence_(evidence), ending_(ending_of(criteria, evidence)) {}

  Outcome judge() {
    if (!criteria_.workload.empty())
      result_ = judge_result(criteria_, std::ssize(ending_.nodes), evidence_.result,
                             result_problem_, remarks_);
    outcome_ = judge_measurements();
    describe_job();
    if (cause_ == nullptr) cause_ = cause_of_measurements();
    // A wrong or slow result stands even if the job then failed, so that no retry can hide it.
    const bool found_fault =
        outcome_.verdict == Verdict::wrong || (result_ && outcome_.verdict == Verdict::slow);
    if (!found_fault) judge_ending();
    judge_after();
    if (cause_ != nullptr) {
      outcome_.cause = cause_->id;
      outcome_.owner = cause_->owner;
      // A job with a failed test or an injected fault is not retried, even if the cluster also
      // failed. The exception is a node's fault, which may be why the tests failed.
      const bool is_own_too =
          ending_.by_itself && !evidence_.test_failure.empty() && cause_->owner != Owner::node;
      outcome_.retryable = cause_->retryable && !is_unproven_ && !found_fault && !is_own_too &&
                           !was_refused() &&
                           (outcome_.verdict == Verdict::error || !outcome_.drill);
    }
    const bool is_listed = !found_fault && retry_on_applies();
    // Nor may a retry hide a bad value that came before the job broke off.
    if (const auto bad = bad_value(); !bad.empty() && (is_listed || outcome_.retryable)) {
      outcome_.retryable = false;
      remarks_.push_back("not retried, since " + bad);
    } else if (is_listed) {
      outcome_.retryable = true;
      outcome_.retry_line = text::shorten(text::one_line(evidence_.retry_line), longest_retry_line);
    }
    name_all_nodes_of_link_fault();
    remark_on_nodes();
    // From CMake 3.26 on, ctest then fails by itself, with an exit code that does not say why.
    if (evidence_.end && evidence_.end->no_tests && !text::contains(outcome_.reason, "ctest found"))
      remarks_.emplace_back("ctest found no tests");
    // Last, so that whatever decided the verdict, these are not lost.
    for (const auto& remark : remarks_)
      outcome_.reason += fmt::format("{}({})", outcome_.reason.empty() ? "" : " ", remark);
    outcome_.reason = text::one_line(outcome_.reason);
    if (outcome_.verdict != Verdict::passed) outcome_.log_tail = last_lines(evidence_.log_tail);
    return outcome_;
  }

 private:
  [[nodiscard]] bool was_refused() const {
    return evidence_.receipt && evidence_.receipt->kind == Receipt::Kind::refused && !ending_.ran &&
           ending_.nodes.empty();
  }

  /// `retry_on` is for a job that crashed or hung. One that ended well and missed a check is not
  /// retried, since the line did not stop it, and another attempt could hide the miss.
  [[nodiscard]] bool retry_on_applies() const {
    return !evidence_.retry_line.empty() && ended_badly_ && !evidence_.stop && !outcome_.drill &&
           outcome_.verdict != Verdict::cancelled && !was_ended_for_another_line();
  }

  /// Whether `stop_on_match` ended the job, or would have, for a line that `retry_on` does not
  /// cover. The ranks may well report lost connections as they are killed.
  [[nodiscard]] bool was_ended_for_another_line() const {
    const auto stages = evidence_.end.value_or(End{}).stages;
    const bool was_ended = stages.ended_for == "match";
    const auto& line = was_ended ? stages.line : evidence_.log.forbidden_line;
    return (was_ended || (criteria_.keys.stop_on_match.value_or(false) && !line.empty())) &&
           std::ranges::none_of(criteria_.keys.retry_on, [&](const std::string& pattern) {
             return RE2::PartialMatch(line, RE2(pattern, RE2::Quiet));
           });
  }

  /// Words for a metric that was not finite, or differed from its golden value; else empty. A speed
  /// does not count as differing, since the fault may be what slowed it.
  [[nodiscard]] std::string bad_value() const {
    if (!evidence_.log.not_finite.empty()) return evidence_.log.not_finite;
    for (const auto& [name, curve] : outcome_.curves) {
      const auto metric = criteria_.log.metrics.find(name);
      if (metric != criteria_.log.metrics.end() && metric->second.is_speed) continue;
      for (const auto& point : curve.points) {
        if (point.step == curve.first_bad_step && point.value && point.golden)
          return fmt::format("{} left its golden curve at step {}", name, point.step);
      }
    }
    return {};
  }

  /// Rewords a network fault to name all of the job's nodes. The rank that reported it is no
  /// likelier to be at fault.
  void name_all_nodes_of_link_fault() {
    if (outcome_.owner != Owner::network || !outcome_.suspect_nodes.empty()) return;
    static const RE2 reporting_rank(R"(^rank \d+ on \S+ (waited|failed) )");
    RE2::Replace(&outcome_.reason, reporting_rank,
                 fmt::format("the job on {} \\1 ", HostList{outcome_.nodes}.to_string()));
  }

  /// Adds what the guard found wrong with the nodes, where that is not the cause.
  void remark_on_nodes() {
    const auto end = evidence_.end.value_or(End{});
    if (!end.without_run_dir.empty() && outcome_.cause != "run-dir-unreachable") {
      remarks_.push_back(
          fmt::format("also, {} cannot reach run_dir", HostList{end.without_run_dir}.to_string()));
    }
    if (outcome_.cause == "local-disk-full") return;
    std::map<std::string, HostList> nodes_by_folder;
    for (const auto& disk : end.full_disks) {
      if (100 * disk.free < disk.size) nodes_by_folder[disk.folder].names.push_back(disk.node);
    }
    for (const auto& [folder, nodes] : nodes_by_folder)
      remarks_.push_back(
          fmt::format("also, the disk of {} is full on {}", folder, nodes.to_string()));
  }

  /// The verdict from the workload's result and the log alone, as if the job had exited with 0.
  Outcome judge_measurements() {
    auto outcome = result_.value_or(Outcome{.verdict = Verdict::passed});
    const auto& log = evidence_.log;
    outcome.metrics.insert(log.metrics.begin(), log.metrics.end());
    outcome.versions.insert(log.versions.begin(), log.versions.end());
    const auto curves = judge_curves(criteria_, log);
    for (const auto& [metric, judged] : curves) outcome.curves[metric] = judged.curve;
    if (outcome.sizes.empty()) outcome.sizes = log.sizes;
    remarks_.insert(remarks_.end(), log.remarks.begin(), log.remarks.end());
    const auto overrule = [&](Verdict verdict, std::string_view cause, std::string reason) {
      if (outcome.verdict != Verdict::passed) return;
      outcome.verdict = verdict;
      outcome.reason = std::move(reason);
      cause_ = cause_named(cause);
    };
    const auto fail = [&](std::string reason) {
      overrule(Verdict::failed, "check-failed", std::move(reason));
    };
    const auto lack = [&](std::string_view what) {
      overrule(Verdict::error, "files-late",
               fmt::format("{} did not reach the login node; raise file_delay", what));
    };
    if (!log.wrong.empty()) overrule(Verdict::wrong, "wrong-value", log.wrong);
    const auto end = evidence_.end.value_or(End{});
    if (log.cut_short) lack("the end of its log");
    if (log.files_cut_short) lack("its metric files");
    if (evidence_.test_files < end.test_files) lack("its test results");
    if (end.log_truncated)
      fail(
          "it truncated its own log, so lines are lost; append to the log, or write to another "
          "file");
    if (end.no_tests) fail("ctest found no tests; check its folder and its selection");
    if (!evidence_.test_failure.empty()) fail(evidence_.test_failure);
    if (!criteria_.workload.empty() && !result_)
      overrule(Verdict::failed, "workload-failed", result_problem_);
    if (!log.failures.empty()) fail(text::join(log.failures, "; "));
    if (outcome.verdict == Verdict::passed)
      cause_ =
          cause_named(check_expectations(criteria_, evidence_.tracks, curves, outcome, remarks_));
    return outcome;
  }

  /// For a workload's own verdict, or a missed expectation. A workload runs none of the user's
  /// code.
  [[nodiscard]] const Cause* cause_of_measurements() const {
    const auto verdict = outcome_.verdict;
    if (verdict == Verdict::passed || verdict == Verdict::error) return nullptr;
    if (verdict == Verdict::slow && criteria_.log.reader == nccl_tests_reader &&
        outcome_.nodes.size() > 1)
      return cause_named("workload-slow");
    if (!result_ || (result_->verdict == Verdict::passed && verdict != Verdict::slow))
      return cause_named(verdict == Verdict::slow ? "slowdown" : "check-failed");
    if (const auto* told = cause_in(Source::workload, result_->reason)) return told;
    const auto suspects = outcome_.suspect_nodes.size();
    // `failed` blames no node: the rank that reports an error, such as a missing GPU, may speak for
    // all.
    if (verdict != Verdict::failed && suspects > 0 && suspects < outcome_.nodes.size())
      return cause_named("workload-node");
    const bool is_link = verdict == Verdict::slow && outcome_.nodes.size() > 1;
    return cause_named(is_link ? "workload-slow" : "workload-failed");
  }

  void describe_job() {
    if (!was_refused()) outcome_.job_id = ending_.job_id;
    outcome_.nodes = ending_.nodes;
    outcome_.elapsed = ending_.elapsed;
    if (evidence_.submitted) outcome_.submitted.emplace(*evidence_.submitted);
    if (const auto time = evidence_.started.value_or(Started{}).time)
      outcome_.started.emplace(*time);
  }

  void judge_ending() {
    const auto& stop = evidence_.stop;
    if (stop && !ending_.by_itself && ending_.state != "TIMEOUT" &&
        ending_.state != "OUT_OF_MEMORY") {
      outcome_.skipped_for = stop->skipped_for;
      const bool never_starts = stop->reason.starts_with(can_never_start);
      rule({never_starts ? cause_in(Source::pending, stop->reason) : nullptr, stop->verdict,
            stop->reason});
      return;
    }
    auto causes = find_causes(criteria_, evidence_);
    if (causes.empty()) return;
    ended_badly_ = true;
    if (causes.front().is_exit && result_ && result_->verdict != Verdict::passed) return;
    rule(std::move(causes.front()));
  }

  void judge_after() {
    auto failure = failure_of_after(criteria_, evidence_.end.value_or(End{}));
    if (failure.empty()) return;
    if (outcome_.verdict == Verdict::passed && had_node_not_up(criteria_, ending_)) {
      rule({cause_named("step-not-started"), Verdict::error,
            "Slurm refused a step of `after`: its node was not up, or short of memory"});
    } else if (outcome_.verdict == Verdict::passed) {
      rule({cause_named("after-failed"), Verdict::failed, std::move(failure)});
    } else {
      remarks_.push_back("also, " + failure);
    }
  }

  void rule(FoundCause found) {
    cause_ = found.cause;
    is_unproven_ = found.is_unproven;
    outcome_.verdict = found.verdict;
    outcome_.reason = std::move(found.reason);
    outcome_.suspect_nodes = std::move(found.nodes);
    outcome_.log_excerpt = std::move(found.log_excerpt);
    // Metrics of a job that did not end well are not compared with baselines, and do not become
    // one.
    outcome_.baselines.clear();
  }

  const Criteria& criteria_;
  const Evidence& evidence_;
  const Ending ending_;
  std::optional<Outcome> result_;
  Outcome outcome_;
  const Cause* cause_ = nullptr;
  bool is_unproven_ = false;
  bool ended_badly_ = false;
  std::string result_problem_;
  std::vector<std::string> remarks_;
};

}  // namespace

Outcome judge(const Criteria& criteria, const Evidence& evidence) {
  return Judge(criteria, evidence).judge();
}

}  // namespace hpclaunch::verdict
