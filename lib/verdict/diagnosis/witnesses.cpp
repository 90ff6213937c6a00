// Any program can print a fault's message, and a test of error handling does. These rules look for
// what else bears the message out, so that no retry turns the job's own failure into a pass.
#include <algorithm>
#include <csignal>

#include "verdict/diagnosis/reasoner.hpp"

namespace hpclaunch::verdict {
namespace {

bool is_clusters_fault(const Symptom& error) {
  return error.cause != nullptr && error.cause->source == Source::output &&
         is_clusters(error.cause->owner);
}

bool is_failed_test(const Symptom& error) {
  static const RE2 words(R"(\[  FAILED  \]|--- FAIL: |FAILED (\S+::|\(\w+=)|= \d+ failed\b|)"
                         R"((result:|tests) FAILED|not ok \d)");
  return error.is_fatal && error.says(words);
}

/// A mistake in the program's own logic.
bool is_own_mistake(const Symptom& error) {
  static const RE2 kinds("ZeroDivisionError|ModuleNotFoundError");
  static const RE2 finds_no_gpu(
      R"((?i)(cuda|gpu|device)s?\b.*(not |un)available|no (cuda|gpu)|is_available|requires? (cuda|a gpu))");
  return error.is_fatal && !error.sign->is_chained && !is_failed_test(error) &&
         (error.says(kinds) || (is_of_program(error) && !is_clusters_fault(error))) &&
         !error.says(finds_no_gpu);
}

}  // namespace

bool is_of_program(const Symptom& error) {
  static const RE2 kinds(
      R"(\b(Value|Key|Type|Name|Index|Attribute|Import|Syntax|Assertion|NotImplemented)Error)");
  return error.says(kinds);
}

/// Disregards a fault's message that the program only printed before it failed in its own way, and
/// an exception that its process outlived.
void Reasoner::drop_quoted_faults() {
  for (auto& error : errors_) {
    // As in `ValueError: not a number: 'GPU is lost'`.
    if (error.is(Clue::faulty) && error.is_fatal && is_of_program(error) &&
        !log_.site->has(error.cause))
      error.cause = nullptr;
  }
  const auto own = select(
      errors_, [](const Symptom& error) { return is_own_mistake(error) || is_failed_test(error); });
  if (own.empty()) return;
  const bool follows_trouble = std::ranges::any_of(errors_, [&](const Symptom& error) {
    return error.is_fatal && came_before(error, *own.front()) &&
           (error.is(Clue::vague) || error.is(Clue::consequence));
  });
  std::map<Printer, std::uint64_t> last_mistake;
  for (const auto* error : own) {
    if (error->sign->is_raised && is_own_mistake(*error) && error->sign->printer.is_known())
      last_mistake[error->sign->printer] = error->sign->order;
  }
  std::erase_if(errors_, [&](const Symptom& error) {
    if (!is_clusters_fault(error) || error.is(Clue::odd_one) || log_.site->has(error.cause) ||
        is_of_program(error))
      return false;
    if (!error.sign->is_raised) return error.is_fatal && !follows_trouble;
    const auto later = last_mistake.find(error.sign->printer);
    return later != last_mistake.end() && later->second > error.sign->order;
  });
}

/// For a fault that was raised, or that other ranks felt, in a job that has a failure of its own
/// too.
Reasoner::Answer Reasoner::by_own_failure_beside(const Symptom& fault) const {
  if (!is_clusters_fault(fault) || !fault.cause->retryable || fault.is(Clue::odd_one) ||
      log_.site->has(fault.cause))
    return std::nullopt;
  const auto nodes = nodes_of({&fault});
  if (const auto* own = earliest(select(errors_, is_own_mistake))) {
    return doubting(nodes, answer("unexplained", {own, &fault},
                                  ": it has an error of its own, beside the message of a fault"));
  }
  const auto* test = earliest(select(errors_, is_failed_test));
  if (test == nullptr) return std::nullopt;
  if (!fault.sign->is_raised) return answer("exit-code", {test});
  // The fault may have failed the test, or the test may have staged the fault.
  auto diagnosis = doubting(nodes, answer(*fault.cause, {&fault, test}, ", in a test"));
  diagnosis.retryable = false;
  return diagnosis;
}

/// Whether ordinary output follows the last line with this cause, so that the job may have gone on.
bool Reasoner::was_outlived(const Cause* cause) const {
  const auto& signs = log_.signs;
  const auto last = std::find_if(signs.rbegin(), signs.rend(),
                                 [&](const Sign& sign) { return sign.cause == cause; });
  if (last == signs.rend() || last->order == log_.last_order) return false;
  const auto next = last.base();
  return next == signs.end() || next->order != last->order + 1 || next->role == Role::complaint;
}

bool Reasoner::has_witness(const Symptom& fault) const {
  // Slurm's prefix, or a library's place in its source.
  static const RE2 own_report(
      R"(\b(srun|squeue|sacct|scontrol|slurmstepd[\w.-]*|pyxis): |Accelerator Fatal Error|)"
      R"(\.(cu|c|cc|cpp|h|hpp):\d+)");
  // A tool's `name: path: error`. A script can go on after one.
  static const RE2 tools_report(R"(^(\s*\d+: )?[a-z/.][\w./-]*: .*/.*: [A-Z][\w/ ]+$)");
  // An I/O error that names no file need not be the storage's: reading a closed terminal raises it
  // too.
  static const RE2 of_no_file(R"(\[Errno 5\] Input/output error$)");
  const bool is_last = !was_outlived(fault.cause);
  const auto same =
      select(errors_, [&](const Symptom& error) { return error.cause == fault.cause; });
  const bool is_own_error = std::ranges::any_of(same, [&](const Symptom* error) {
    if (error->says(of_no_file)) return false;
    return error->sign->is_raised || error->says(own_report) ||
           (is_last && error->says(tools_report)) ||
           !places_.node_named(error->sign->printer.host).empty();
  });
  const bool was_felt = std::ranges::any_of(errors_, [](const Symptom& error) {
    return error.is(Clue::consequence) || (error.is(Clue::vague) && error.sign->is_raised);
  });
  // The first task often prints what no other does.
  const bool stands_out = is_last && !fault.says(of_no_file) && alone_failed(same) &&
                          places_.nodes().size() > 1 && fault.sign->printer.task != 0 &&
                          fault.sign->printer.rank != 0 && fault.sign->times == 1 &&
                          !nodes_of(same).contains(places_.node_of_task(0));
  const bool was_aborted = first_death_ != nullptr && first_death_->code == 128 + SIGABRT;
  return is_own_error || was_aborted || was_felt || stands_out || state_ == "TIMEOUT";
}

Diagnosis Reasoner::witnessed(const Cause& cause, const Symptoms& proof,
                              const std::string& detail) const {
  auto diagnosis = answer(cause, proof, detail);
  if (diagnosis.retryable && !log_.site->has(&cause) && !has_witness(*proof.front())) {
    diagnosis.retryable = false;
    diagnosis.summary += "; only a printed message shows it";
  }
  return diagnosis;
}

}  // namespace hpclaunch::verdict
