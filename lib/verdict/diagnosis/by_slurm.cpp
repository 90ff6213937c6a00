// The answers that follow from what Slurm recorded or wrote, and from the nodes' own state.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/diagnosis/reasoner.hpp"
#include "verdict/diagnosis/secrets.hpp"

namespace hpclaunch::verdict {
namespace {

using namespace std::chrono_literals;

ProofLine fact_about(const std::string& node, const std::string& words) {
  return {.text = text::shorten(safe_to_show(words), 400), .node = node};
}

/// Puts the facts before the log's lines.
Diagnosis led_by(std::vector<ProofLine> facts, Diagnosis diagnosis) {
  constexpr std::size_t most_facts = 3;
  facts.resize(std::min(facts.size(), most_facts));
  diagnosis.evidence.insert(diagnosis.evidence.begin(), facts.begin(), facts.end());
  return diagnosis;
}

ProofLine fact_of(const NodeEvent& event) {
  return fact_about(event.node,
                    fmt::format("Slurm had {} {}: {}", event.node,
                                event.trouble.is_down ? "down" : "drained", event.trouble.reason));
}

}  // namespace

std::vector<NodeEvent> Reasoner::events_during_job(bool is_down) const {
  static const RE2 planned(
      "(?i)maint|upgrade|update|reboot (asap|requested|issued)|reserv|power(ed|ing)? ?(down|sav)");
  // PyTorch waits for half an hour, and Slurm takes up to twice SlurmdTimeout to give up on a node.
  constexpr auto longest_wait = 35min;
  constexpr auto time_to_give_up = 10min;
  constexpr auto time_for_epilog = 2min;
  auto events = facts_.events;
  std::erase_if(events, [&](const NodeEvent& event) {
    const auto& trouble = event.trouble;
    if (trouble.is_down != is_down || !places_.nodes().contains(event.node)) return true;
    if (!is_down && RE2::PartialMatch(trouble.reason, planned)) return true;
    if (!trouble.since || !facts_.started) return !is_down;
    const bool fell_silent = cause_in(Source::node_reason, trouble.reason) != nullptr;
    return *trouble.since < *facts_.started ||
           (facts_.ended &&
            (*trouble.since > *facts_.ended + (fell_silent ? time_to_give_up : time_for_epilog) ||
             (event.until && *event.until + longest_wait < *facts_.ended)));
  });
  return events;
}

NodeSet Reasoner::unkillable_nodes() const {
  static const RE2 in_line(R"(TERMINATED ON ([\w.-]+))");
  NodeSet nodes;
  for (const auto& error : errors_) {
    if (std::string name;
        error.is("unkillable-process") && RE2::PartialMatch(error.sign->text, in_line, &name))
      nodes.insert(places_.node_named(name));
  }
  nodes.erase("");
  return nodes;
}

/// For a job that Slurm ended. Its notice of the end names the node that prints it, which is no
/// culprit.
Reasoner::Answer Reasoner::by_slurms_end() const {
  static const RE2 lost_node(R"(Node failure on (\S+))");
  static const RE2 gives_state("NODE FAILURE|PREEMPTION|REQUEUE");
  auto proof = select(notices_, [](const Symptom& notice) { return notice.says(lost_node); });
  NodeSet nodes;
  for (const auto* notice : proof) {
    std::string list;
    RE2::PartialMatch(notice->sign->text, lost_node, &list);
    nodes.merge(places_.nodes_listed(list));
  }
  const bool by_srun = !nodes.empty() && (facts_.state.empty() || first_own_error() == nullptr);
  for (const auto* notice : select(notices_, [](const Symptom& n) { return n.says(gives_state); }))
    proof.push_back(notice);
  const auto* cause = cause_in(Source::state, state_ == "REQUEUED" ? "PREEMPTED" : state_);
  std::vector<ProofLine> facts;
  if (!facts_.state.empty())
    facts.push_back(fact_about("", "Slurm's state of the job is " + facts_.state));
  if (!by_srun && (cause == nullptr || cause->owner != Owner::node)) {
    if (cause == nullptr || cause->owner != Owner::site) return std::nullopt;
    return led_by(facts, answer(*cause, proof));
  }
  if (auto failed = places_.nodes_listed(facts_.failed_node); !failed.empty())
    nodes = std::move(failed);
  const bool is_named = !nodes.empty();
  for (const auto& event : events_during_job(true)) {
    if (is_named && !nodes.contains(event.node)) continue;
    nodes.insert(event.node);
    facts.push_back(fact_of(event));
  }
  if (nodes.empty() && facts_.nodes.size() == 1) nodes = places_.nodes();
  auto diagnosis =
      led_by(facts, answer("node-failure", proof, nodes.empty() ? "" : ": " + list_of(nodes)));
  return are_most(nodes) ? doubting(nodes, std::move(diagnosis))
                         : accusing(nodes, std::move(diagnosis));
}

/// For a job that ran out of memory. Slurm reports that only when the step ends, long after the
/// other ranks have printed their errors.
Reasoner::Answer Reasoner::by_lack_of_memory() const {
  const auto lines =
      select(errors_, [](const Symptom& error) { return error.is("out-of-memory"); });
  const bool by_record = state_ == "OUT_OF_MEMORY" ||
                         std::ranges::count(facts_.steps, "OUT_OF_MEMORY", &StepFacts::state) > 0;
  if (lines.empty() && !by_record) return std::nullopt;
  NodeSet nodes;
  for (const auto* line : lines) nodes.merge(places_.nodes_in(line->sign->text));
  auto diagnosis = answer("out-of-memory", lines, on(nodes));
  if (diagnosis.first_error && nodes.size() == 1) diagnosis.first_error->node = *nodes.begin();
  return by_record ? led_by({fact_about("", "Slurm recorded OUT_OF_MEMORY")}, std::move(diagnosis))
                   : diagnosis;
}

/// A node that went bad during the job explains ranks that waited or lost a peer.
Reasoner::Answer Reasoner::by_node_facts() const {
  const auto signs = select(errors_, [](const Symptom& error) {
    return !error.sign->is_warning &&
           (error.is_fatal || error.is_of_victim() || error.is("library-error") ||
            error.is("gpu-error") || error.sign->role == Role::workload);
  });
  const bool has_own_cause = std::ranges::any_of(errors_, [](const Symptom& error) {
    return error.is_fatal && error.is(Clue::vague) && error.cause->owner == Owner::job;
  });
  const int code =
      first_death_ != nullptr ? first_death_->code : facts_.exit.value_or(ExitStatus{}).code;
  const bool may_have_hung = state_ == "TIMEOUT" || state_ == "CANCELLED";
  if (has_own_cause || (signs.empty() && !may_have_hung && code != 0 && code != 128 + SIGKILL))
    return std::nullopt;
  NodeSet nodes;
  std::vector<ProofLine> facts;
  const auto blame = [&](std::string_view id) {
    auto diagnosis = led_by(facts, answer(id, {earliest(signs)}, ": " + list_of(nodes)));
    return are_most(nodes) ? doubting(nodes, std::move(diagnosis))
                           : accusing(nodes, std::move(diagnosis));
  };
  for (const bool of_link : {true, false}) {
    for (const auto& fault : facts_.faults) {
      if (fault.is_of_link != of_link || !places_.nodes().contains(fault.node)) continue;
      nodes.insert(fault.node);
      facts.push_back(fact_about(fault.node, fault.node + ": " + fault.words));
    }
    if (!nodes.empty()) return blame(of_link ? "port-down" : "node-found-bad");
  }
  if (signs.empty() && facts_.cancelled_by_user) return std::nullopt;
  for (const bool is_down : {true, false}) {
    for (const auto& event : events_during_job(is_down)) {
      // A drain lets the job go on, so the log must show trouble, and the reason a fault.
      static const RE2 fault(
          R"((?i)xid|ecc|gpu|nvl|nhc|health|\bib|link|mount|pci|hardware|fail|error|hpclaunch)");
      if (!is_down && (signs.empty() || !RE2::PartialMatch(event.trouble.reason, fault))) continue;
      nodes.insert(event.node);
      facts.push_back(fact_of(event));
    }
    if (!nodes.empty()) return blame(is_down ? "node-not-responding" : "node-found-bad");
  }
  return std::nullopt;
}

Diagnosis Reasoner::by_slurm_line(const Symptom& first) const {
  static const RE2 by_name(R"((?:failed|failure) on node ([\w.-]+))");
  static const RE2 by_place(R"(node (\d{1,9})\b)");
  static const RE2 jobs_mistake(
      "(?i)cpu.bind|gres|MPI plugin|memory limit|Argument list|Invalid MPI");
  auto lines = select(errors_, [&](const Symptom& error) {
    return error.cause == first.cause ||
           (first.is("step-not-started") && error.is("launch-failed"));
  });
  if (first.says(jobs_mistake)) return answer("exit-code", lines);
  if (first.cause->owner != Owner::node) return answer(*first.cause, lines);
  NodeSet nodes;
  for (const auto* line : lines) {
    std::size_t place = 0;
    if (std::string name; RE2::PartialMatch(line->sign->text, by_name, &name)) {
      nodes.insert(places_.node_named(name));
    } else if (RE2::PartialMatch(line->sign->text, by_place, &place) &&
               place < facts_.nodes.size() &&
               std::ranges::all_of(facts_.steps,
                                   [&](const StepFacts& step) {
                                     return !text::parse_digits(step.id) ||
                                            step.nodes == facts_.nodes;
                                   }) &&
               (!facts_.steps.empty() || place + 1 == facts_.nodes.size())) {
      // Slurm's line gives the node's place in the step, and a step may have only some of the job's
      // nodes.
      nodes.insert(facts_.nodes[place]);
    }
  }
  for (const auto& event : events_during_job(true)) {
    if (nodes.empty()) nodes.insert(event.node);
  }
  nodes.erase("");
  // When most cannot be reached, the fault may as well be the caller's, or the site's.
  if (are_most(nodes)) return answer("step-not-started", lines, on(nodes));
  return accusing(nodes, answer(*first.cause, lines, on(nodes)));
}

/// For a job whose log shows no error that decides.
Diagnosis Reasoner::by_state() const {
  Symptoms proof = select(notices_, [](const Symptom&) { return true; });
  std::vector<ProofLine> facts;
  if (!facts_.state.empty())
    facts.push_back(fact_about("", "Slurm's state of the job is " + facts_.state));
  const auto* error = first_error();
  const bool may_end_itself = state_ != "TIMEOUT" && state_ != "CANCELLED";
  if (may_end_itself && error != nullptr && error == last_words() &&
      (first_death_ == nullptr || first_death_->code != 128 + SIGKILL) &&
      (error->is_fatal || !facts_.exit))
    return answer("exit-code", {error, first_death_}, on(nodes_of({error})));
  if (error != nullptr && !error->is("unkillable-process") &&
      (error->is_fatal || error->cause != nullptr))
    return answer(error->is("library-error") ? "library-error" : "unexplained",
                  {error, first_death_}, on(nodes_of({error})));
  if (const auto stuck = unkillable_nodes(); stuck.size() == 1) {
    return accusing(
        stuck, answer("unkillable-process",
                      select(errors_, [](const Symptom& e) { return e.is("unkillable-process"); }),
                      on(stuck)));
  }
  if (state_ == "TIMEOUT") {
    std::chrono::seconds silence{0};
    if (facts_.ended && facts_.last_output) silence = *facts_.ended - *facts_.last_output;
    if (!proof.empty() && proof.back()->sign->time >= 0 && log_.longest_step >= 0) {
      constexpr std::int32_t day = 24 * 3600;
      const auto gap = time_between(log_.last_step_time, proof.back()->sign->time) / 1000;
      // A stamp that seems to be in the future, or whole hours old, may be of another time zone.
      if (gap > 0 && gap < day / 2 && (gap + 120) % 3600 > 240)
        silence = std::max(silence, std::chrono::seconds(gap));
    }
    const auto usual =
        log_.longest_step >= 0 ? std::chrono::seconds(log_.longest_step / 1000)
        : facts_.started && facts_.last_output && log_.steps > 0
            ? (*facts_.last_output - *facts_.started) / static_cast<std::int64_t>(log_.steps)
            : 0s;
    if (log_.steps > 1 && silence > std::max<std::chrono::seconds>(10min, 10 * usual))
      return led_by(facts, answer("hang", proof, ", for " + text::format_duration(silence)));
    return led_by(facts, answer("time-limit", proof));
  }
  if (state_ == "CANCELLED") return led_by(facts, answer("cancelled", proof));
  auto exit = facts_.exit.value_or(ExitStatus{});
  for (const auto& step : facts_.steps) {
    if (exit.ok() && step.state == "FAILED") exit = step.exit;
  }
  const int code = exit.signal != 0 ? 128 + exit.signal : exit.code;
  if (code != 0) facts.push_back(fact_about("", fmt::format("it exited with code {}", code)));
  static const RE2 of_srun("srun: (error|fatal): ");
  const bool refused_by_srun = error != nullptr && error->says(of_srun);
  const auto* id = code == 128 + SIGKILL || code == 128 + SIGTERM || !deaths_.empty() ? "killed"
                   : code == 127                  ? "program-not-found"
                   : code != 0 || refused_by_srun ? "exit-code"
                                                  : "unexplained";
  return led_by(facts, answer(id, {error, deaths_.empty() ? nullptr : &deaths_.front()}));
}

}  // namespace hpclaunch::verdict
