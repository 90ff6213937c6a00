// Decides which of a log's errors ended the job.
#include "verdict/diagnosis/reasoner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/strings.hpp"

namespace hpclaunch::verdict {
namespace {

bool is_unknown_exception(const Symptom& error) {
  return error.cause == nullptr && error.is_fatal && error.sign->role != Role::workload;
}

/// An exception from a layer below the program, which the table does not know.
bool is_open_ended(const Symptom& error) {
  static const RE2 low_level(
      R"((?i)(CUDA|HIP|NCCL|RCCL|UCX|MPI|NVML|driver) (\w+ )?(error|failure|exception)|gloo|)"
      R"(Dist\w*Error|socket|timed? ?out|connection|NVMLError|CUDA_ERROR|RPC.*unavailable|CalledProcessError)");
  static const RE2 own_mistake(
      R"((?i)invalid (usage|argument|configuration)|no kernel image|not supported|https?\b|urllib|requests\.|)"
      R"(invalid.(device function|value|resource handle)|not_supported|too many resources|unsupported (PTX|toolchain)|)"
      R"(stream is capturing|during capture|symbol not found|forked subprocess|not compiled with|not built)");
  return is_unknown_exception(error) && error.says(low_level) && !error.says(own_mistake) &&
         !is_of_program(error) && !error.sign->is_of_worker;
}

bool is_crash(const Symptom& death) {
  return !death.was_stopped &&
         (death.code == 128 + SIGSEGV || death.code == 128 + SIGFPE || death.code == 128 + SIGILL);
}

/// Whether a signal ended the process, other than to stop it after another's failure.
bool is_killed(const Symptom& death) {
  return is_crash(death) ||
         (!death.was_stopped && (death.code == 128 + SIGKILL || death.code == 128 + SIGBUS));
}

/// An error that names its cause, and is no effect of another process's end.
bool is_definite(const Symptom& error) {
  return error.cause != nullptr && !error.is(Clue::vague) && !error.is_of_victim() &&
         !error.is("unkillable-process");
}

/// A shell goes on after a file system has failed, and then misses what it should have read there.
bool hid_file(const Symptom& fault, const Symptom& missing) {
  constexpr std::uint64_t nearby = 4;
  const auto& before = *fault.sign;
  const auto& after = *missing.sign;
  return (fault.is("mount-lost") || fault.is("storage-error")) && !before.is_warning &&
         (missing.is("program-missing-on-node") || missing.is("file-missing-on-node")) &&
         !after.is_raised && before.printer == after.printer && before.order < after.order &&
         before.steps_before == after.steps_before &&
         (after.printer.is_known() || after.order <= before.order + nearby);
}

/// An error that something else may explain.
bool is_unexplained(const Symptom& error) {
  return error.is(Clue::vague) || error.is(Clue::consequence) || is_open_ended(error);
}

}  // namespace

Diagnosis diagnose(const LogSigns& signs, const JobFacts& facts) {
  return Reasoner(signs, facts).run();
}

Diagnosis Reasoner::run() const {
  if (!has_failed()) return {.summary = "no failure shows"};
  const std::array<std::function<Answer()>, 13> ways{
      [&] { return by_slurms_end(); },  [&] { return by_site(); },
      [&] { return by_hardware(); },    [&] { return by_lack_of_memory(); },
      [&] { return by_workload(); },    [&] { return by_first_error(); },
      [&] { return by_node_facts(); },  [&] { return by_nccl_setup(); },
      [&] { return by_hint(false); },   [&] { return by_hint(true); },
      [&] { return by_vague_error(); }, [&] { return by_death(); },
      [&] { return by_victims(); }};
  Answer found;
  for (const auto* way = ways.begin(); way != ways.end() && !found; ++way) found = (*way)();
  auto diagnosis = found ? *std::move(found) : by_state();
  // The nodes' own state may name the node that the log could not.
  if (diagnosis.suspect_nodes.empty() &&
      (diagnosis.owner == Owner::node || diagnosis.owner == Owner::network)) {
    if (auto by_facts = by_node_facts(); by_facts && !by_facts->suspect_nodes.empty())
      diagnosis = *std::move(by_facts);
  }
  if (const auto* first = diagnosis.first_error ? nullptr : first_error())
    diagnosis.first_error = proof_of(*first);
  if (diagnosis.evidence.empty() && diagnosis.first_error)
    diagnosis.evidence.push_back(*diagnosis.first_error);
  return diagnosis;
}

bool Reasoner::has_failed() const {
  if (state_ == "COMPLETED") {
    // A script goes on after a step has failed.
    return std::ranges::any_of(facts_.steps,
                               [](const StepFacts& step) {
                                 return step.state == "FAILED" || step.state == "OUT_OF_MEMORY" ||
                                        step.state == "NODE_FAIL";
                               }) ||
           (first_death_ != nullptr && std::ranges::any_of(deaths_, [](const Symptom& death) {
              return death.sign->role == Role::srun;
            }));
  }
  static const RE2 plain_error(R"((?i)^(\S+: )*(error|fatal)\b)");
  return SlurmJob{.state = state_}.has_ended() || state_ == "REQUEUED" ||
         (facts_.exit && !facts_.exit->ok()) || !deaths_.empty() || !notices_.empty() ||
         last_words() != nullptr || std::ranges::any_of(errors_, [](const Symptom& error) {
           return !error.sign->is_warning &&
                  (error.cause != nullptr || error.is_fatal || error.sign->role == Role::workload ||
                   error.says(plain_error));
         });
}

Reasoner::Answer Reasoner::by_site() const {
  const auto* first =
      earliest(select(errors_, [&](const Symptom& e) { return log_.site->has(e.cause); }));
  return first != nullptr ? Answer(by_cause(*first)) : std::nullopt;
}

/// A node's report of its own fault counts wherever it stands, since victims often print first. As
/// a mere message it does not outweigh an exception that has nothing to do with it.
Reasoner::Answer Reasoner::by_hardware() const {
  static const RE2 about_gpus("(?i)cuda|gpu|nvml|nccl|device");
  const auto* own = first_own_error();
  const auto* first = earliest(select(errors_, [&](const Symptom& error) {
    if (!error.is(Clue::faulty) && !error.is("gpu-unusable")) return false;
    if (error.is_fatal) return error.is(Clue::faulty);
    if (own == nullptr) return !error.sign->is_warning;
    if (own->sign->role == Role::death || own->sign->role == Role::srun)
      return !error.sign->is_warning;
    return error.cause->owner == Owner::node && error.sign->steps_after == 0 &&
           (own->is("gpu-missing") || (own->cause == nullptr && own->says(about_gpus)));
  }));
  return first != nullptr ? Answer(by_cause(*first)) : std::nullopt;
}

/// The first exception or crash that needs no other to explain it; or null.
const Symptom* Reasoner::first_own_error() const {
  const auto fatal = select(errors_, [](const Symptom& error) { return error.is_fatal; });
  std::map<Printer, const Symptom*> last_of;
  std::set<Printer> victims;
  Symptoms own;
  for (const auto* error : fatal) last_of[error->sign->printer] = error;
  for (const auto* error : fatal) {
    const auto& sign = *error->sign;
    if (error->is_of_victim() && sign.printer.rank >= 0) victims.insert(sign.printer);
    // The exception was caught if its process, or the job, went on to another one.
    const auto* last = last_of[sign.printer];
    const bool was_caught =
        !sign.is_uncaught &&
        ((sign.steps_after > 0 && fatal.back()->sign->steps_after == 0) ||
         (error->cause == nullptr && last != error && !last->sign->is_chained &&
          (is_definite(*last) || last->is(Clue::vague)) && !last->is("library-error")));
    // An exception that was raised while this one was handled may be the first to name the cause.
    const bool is_explained = error->cause == nullptr && !is_of_program(*error) &&
                              last->sign->is_chained && is_definite(*last);
    if (was_caught || is_explained || victims.contains(sign.printer)) continue;
    if (is_definite(*error) ||
        (is_unknown_exception(*error) && !is_open_ended(*error) && !sign.is_chained))
      own.push_back(error);
  }
  if (!own.empty()) return earliest(own);
  // A library may crash as it handles an error.
  if (first_death_ == nullptr || !is_crash(*first_death_)) return nullptr;
  const bool follows_error = std::ranges::any_of(errors_, [&](const Symptom& error) {
    return error.cause != nullptr && !error.sign->is_warning && !error.is(Clue::consequence) &&
           came_before(error, *first_death_) &&
           (!error.is(Clue::link) || peer_of(error) != first_death_->node);
  });
  return follows_error ? nullptr : first_death_;
}

Reasoner::Answer Reasoner::by_first_error() const {
  const auto* own = first_own_error();
  if (own == nullptr) return std::nullopt;
  // Once a fault has broken some ranks' calls, others raise all sorts of exceptions.
  const auto* hint = earliest(select(errors_, [&](const Symptom& error) {
    return (is_definite(error) || error.is(Clue::link)) && !error.sign->is_warning;
  }));
  if (hint != nullptr && hint != own && own->cause == nullptr && came_before(*hint, *own) &&
      std::ranges::any_of(errors_, [&](const Symptom& error) {
        return error.is_fatal && (is_unexplained(error) || &error == hint) &&
               came_before(error, *own);
      }))
    return std::nullopt;
  if (const auto* fault =
          earliest(select(errors_, [&](const Symptom& error) { return hid_file(error, *own); })))
    return by_cause(*fault);
  if (own->cause != nullptr) return by_cause(*own);
  // A library may give the system's error on a line of its own.
  constexpr std::uint64_t nearby = 4;
  if (hint != nullptr && !hint->is_fatal && is_definite(*hint) && !is_of_program(*own) &&
      hint->sign->printer == own->sign->printer && hint->sign->order <= own->sign->order + nearby &&
      own->sign->order <= hint->sign->order + nearby)
    return by_cause(*hint);
  return answer("exit-code", {own, first_death_},
                own->node.empty() ? "" : ", first on " + list_of({own->node}));
}

/// A message that is no exception decides only when the failure is otherwise unexplained.
Reasoner::Answer Reasoner::by_hint(bool takes_warnings) const {
  const bool needs_explaining = std::ranges::any_of(errors_, [](const Symptom& error) {
    return is_unexplained(error) && !error.sign->is_warning;
  });
  const auto* first = earliest(select(errors_, [&](const Symptom& error) {
    if (!is_definite(error) && !error.is(Clue::link)) return false;
    if (!error.sign->is_warning) return true;
    return takes_warnings && error.sign->steps_after == 0 && is_clusters(error.cause->owner) &&
           (needs_explaining || state_ == "TIMEOUT");
  }));
  if (first == nullptr) return std::nullopt;
  if (!first->is(Clue::link)) return by_cause(*first);
  // The links to a process that has died fail too.
  const auto peer = peer_of(*first);
  const bool follows_error = std::ranges::any_of(errors_, [&](const Symptom& error) {
    return error.is(Clue::vague) && !error.is("library-error") && error.is_fatal &&
           (came_before(error, *first) || (!error.node.empty() && error.node == peer));
  });
  const auto victims = select(errors_, &Symptom::is_of_victim);
  // The report of a crash waits for its core dump.
  const bool follows_death =
      (first_death_ != nullptr && first_death_->sign->file == first->sign->file &&
       came_before(*first_death_, *earliest(victims))) ||
      (!nodes_of(victims).contains(peer) && std::ranges::any_of(deaths_, [&](const Symptom& death) {
        return death.node == peer && is_killed(death);
      }));
  return follows_error || follows_death ? std::nullopt : Answer(by_links(*first));
}

Reasoner::Answer Reasoner::by_vague_error() const {
  const auto* first = earliest(select(errors_, [](const Symptom& error) {
    return error.is(Clue::vague) && !error.is("library-error") && !error.sign->is_warning;
  }));
  return first != nullptr ? Answer(by_cause(*first)) : std::nullopt;
}

/// A process that ended without having lost a peer was the first to fail.
Reasoner::Answer Reasoner::by_death() const {
  const auto* death = first_death_;
  if (death == nullptr) return std::nullopt;
  const auto waited = [&](const Symptom& one) {
    return std::ranges::any_of(errors_, [&](const Symptom& error) {
      const bool may_be_its = error.node == one.node || error.node.empty() || one.node.empty();
      return (is_unexplained(error) || error.is(Clue::link)) &&
             (!error.sign->is_warning || error.is("peer-lost")) &&
             (is_killed(one)
                  ? error.is("collective-timeout") && came_before(error, one)
                  : may_be_its && (came_before(error, one) || error.sign->file != one.sign->file));
    });
  };
  // The victims' launchers may report before that of the process that was killed.
  if (const auto* killed = earliest(select(deaths_, is_killed));
      waited(*death) && killed != nullptr)
    death = killed;
  if (waited(*death)) return std::nullopt;
  const NodeSet node = nodes_of({death});
  const auto where = node.empty() ? "" : ", first on " + list_of(node);
  if (death->code == 128 + SIGKILL || death->code == 128 + SIGTERM)
    return answer("killed", {death}, where);
  if (death->code == 128 + SIGBUS || death->code < 0) return answer("unexplained", {death}, where);
  const auto* error = first_error();
  return answer(death->code == 127 ? "program-not-found" : "exit-code",
                {error != nullptr && !error->is_of_victim() ? error : death, death}, where);
}

/// The words with which the program gave up, if no victim's error came before them; or null.
const Symptom* Reasoner::last_words() const {
  static const RE2 of_lower_layer(
      R"(\b(UCX|P?MPI\w*|HIP)\b|Dist\w*Error|Signals\.|)"
      R"((?i:cuda|[nr]ccl|nvml|gloo|c10d|rpc|rank|peer|store|barrier|driver))");
  static const RE2 of_victim_or_library(
      R"(\b(srun|slurmstepd\S*|mpiexec\S*|NCCL|UCX|PMIX|ORTE|OPAL|MPICH|OFI|CUDA|HIP)\b|(?i:connect|socket|timed out|signal))");
  // Where a program prints no steps, many lines after a message show that it went on.
  constexpr std::uint64_t most_lines_after = 60;
  const auto end = first_death_ != nullptr ? first_death_->sign->order : log_.last_order;
  const auto* words = earliest(select(errors_, [&](const Symptom& error) {
    const auto& sign = *error.sign;
    if (error.cause != nullptr || sign.steps_after > 0 || sign.is_warning) return false;
    if (error.is_fatal) return is_unknown_exception(error) && !error.says(of_lower_layer);
    return sign.gives_up && sign.order + most_lines_after > end &&
           !error.says(of_victim_or_library);
  }));
  const bool follows_error =
      words != nullptr && std::ranges::any_of(errors_, [&](const Symptom& error) {
        return &error != words && !error.sign->is_warning && came_before(error, *words) &&
               (is_unexplained(error) || error.is(Clue::link));
      });
  return follows_error ? nullptr : words;
}

/// The best line to show when no error decided.
const Symptom* Reasoner::first_error() const {
  if (const auto* own = first_own_error()) return own;
  const auto loud = [](const Symptom& error) { return !error.sign->is_warning; };
  for (const bool takes_victims : {false, true}) {
    if (const auto* first = earliest(select(errors_, [&](const Symptom& error) {
          return loud(error) && (error.is_fatal || error.cause != nullptr) &&
                 error.is(Clue::consequence) == takes_victims;
        })))
      return first;
  }
  if (const auto* words = last_words()) return words;
  static const RE2 of_launcher(R"(^(srun|slurmstepd\S*): |^Primary job|^mpirun )");
  const auto complaints = select(errors_, loud);
  const auto own = std::find_if(complaints.rbegin(), complaints.rend(),
                                [](const Symptom* error) { return !error->says(of_launcher); });
  return own != complaints.rend() ? *own : complaints.empty() ? first_death_ : complaints.front();
}

}  // namespace hpclaunch::verdict
