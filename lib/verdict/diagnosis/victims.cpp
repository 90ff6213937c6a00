// Reasons about a log in which every error is a victim's: who is late, and who is silent.
#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/diagnosis/reasoner.hpp"

namespace hpclaunch::verdict {
namespace {

/// Two ranks' timeouts in different calls with the same number; or none.
Symptoms differing_calls(const Symptoms& victims) {
  static const RE2 work(R"(SeqNum=(\d+), OpType=(\w+)(?:, NumelIn=(\d+))?)");
  std::map<std::string, std::pair<std::string, const Symptom*>> calls;
  for (const auto* victim : victims) {
    std::string number;
    std::string call;
    std::string size;
    if (!RE2::PartialMatch(victim->sign->text, work, &number, &call, &size) || call == "SEND" ||
        call == "RECV" || call == "COALESCED")
      continue;
    // The ranks of a gather or an all-to-all may each have their own size.
    if (call == "ALLREDUCE" || call == "BROADCAST") call += size;
    const auto& [other_call, other] = calls.try_emplace(number, call, victim).first->second;
    if (other_call != call) return {other, victim};
  }
  return {};
}

/// The ranks that were in no call while the others waited in one.
Symptoms idle_ranks(const Symptoms& victims) {
  static const RE2 counts(
      R"([lL]ast enqueued (?:NCCL )?work: (\d+), last (?:started.*)?completed (?:NCCL )?work: (-?\d+))");
  Symptoms idle;
  bool some_wait = false;
  for (const auto* victim : victims) {
    std::int64_t enqueued = 0;
    std::int64_t completed = 0;
    if (RE2::PartialMatch(victim->sign->text, counts, &enqueued, &completed) &&
        enqueued == completed) {
      idle.push_back(victim);
    } else {
      some_wait = true;
    }
  }
  return some_wait ? idle : Symptoms{};
}

}  // namespace

Reasoner::Answer Reasoner::by_victims() const {
  static const RE2 joined(R"((\d+)/(\d+) (?:clients|workers) joined)");
  const auto victims = select(errors_, [](const Symptom& error) {
    return error.is_of_victim() && (!error.sign->is_warning || error.is("peer-lost"));
  });
  const auto* first = earliest(victims);
  if (first == nullptr) return std::nullopt;
  // The ranks that lose a program which has given up say so at once.
  constexpr std::uint64_t nearby = 12;
  if (const auto* words = last_words(); words != nullptr && first->is("peer-lost") &&
                                        words->sign->order + nearby > first->sign->order)
    return answer("exit-code", {words, first}, on(nodes_of({words})));
  if (const auto* lost =
          earliest(select(errors_, [](const Symptom& e) { return e.is("daemon-lost"); }))) {
    NodeSet node{peer_of(*lost)};
    node.erase("?");
    return doubting(node, answer(*lost->cause, {lost}, on(node)));
  }
  if (auto silent = by_silent_node(victims)) return silent;
  if (auto late = by_collectives(victims)) return late;

  Symptoms proof{first};
  proof.insert(proof.end(), victims.begin(), victims.end());
  // When the rendezvous times out, the host of PyTorch's store says how many ranks joined.
  for (const auto* victim : victims) {
    std::int64_t came = 0;
    std::int64_t expected = 0;
    if (!RE2::PartialMatch(victim->sign->text, joined, &came, &expected)) continue;
    return came > expected / 2 ? answer("peer-lost", {victim}, ": some ranks never started")
                               : answer("rendezvous-failed", {victim});
  }
  if (first->is("rendezvous-failed") && log_.steps == 0) return answer(*first->cause, proof);
  const auto* error = first_error();
  if (error != nullptr && came_before(*error, *first) &&
      (error->is("library-error") || (error->cause == nullptr && error->sign->is_raised)))
    return answer(error->cause != nullptr ? error->cause->id : "unexplained", {error, first},
                  on(nodes_of({error})));
  if (first->is("collective-timeout")) return answer(*first->cause, proof);
  const auto peer = peer_of(*first);
  if (!places_.nodes().contains(peer)) return answer("peer-lost", proof);
  return doubting({peer},
                  answer("peer-lost", proof, ": the first to be missed was on " + list_of({peer})));
}

Reasoner::Answer Reasoner::by_collectives(const Symptoms& victims) const {
  if (const auto calls = differing_calls(victims); !calls.empty()) {
    auto diagnosis = answer("collective-mismatch", {calls.front()});
    diagnosis.evidence.push_back(proof_of(*calls.back()));
    return diagnosis;
  }
  if (!earliest(victims)->is("collective-timeout") || log_.is_partial) return std::nullopt;
  auto proof = idle_ranks(victims);
  std::set<std::int64_t> late;
  for (const auto* idle : proof) late.insert(idle->sign->printer.rank);
  if (late.empty()) {
    // NCCL's watchdog also reports a collective that hangs on the GPU, so a rank that printed
    // nothing never made the call.
    std::set<std::int64_t> heard;
    for (const auto* victim : victims) heard.insert(victim->sign->printer.rank);
    heard.erase(-1);
    constexpr std::size_t fewest = 3;
    auto last = heard.empty() ? 0 : *heard.rbegin();
    if (!log_.host_of_rank.empty()) last = std::max(last, log_.host_of_rank.rbegin()->first);
    if (heard.size() < fewest || last != std::ssize(heard)) return std::nullopt;
    for (std::int64_t rank = 0; rank <= last; ++rank) {
      if (!heard.contains(rank)) late.insert(rank);
    }
  }
  proof.push_back(earliest(victims));
  const auto rank = *late.begin();
  const auto node = places_.node_of_rank(rank);
  const auto who =
      rank < 0 ? ""
               : fmt::format(": rank {}{}", rank, node.empty() ? "" : " on " + list_of({node}));
  // When all of a node's ranks are late, and no others, the node may be what holds them up.
  const bool is_whole_node = !node.empty() && places_.nodes().size() > 1 &&
                             places_.rank_counts()[node] == late.size() && !late.contains(0) &&
                             std::ranges::all_of(late, [&](std::int64_t one) {
                               return places_.node_of_rank(one) == node;
                             });
  return is_whole_node ? doubting({node}, answer("collective-timeout", proof, who))
                       : answer("rank-late", proof, who);
}

/// A node whose processes hang still reports their end once srun kills them. One that does not is
/// frozen or cut off.
Reasoner::Answer Reasoner::by_silent_node(const Symptoms& victims) const {
  if (log_.is_partial || places_.nodes().size() < 2) return std::nullopt;
  auto silent = places_.nodes();
  for (const auto& error : errors_) {
    if (error.is_of_victim() || error.is_fatal) silent.erase(error.node);
  }
  for (const auto& printer : log_.stoppers) silent.erase(places_.node_of(printer));
  const auto reported = nodes_of(select(deaths_, [](const Symptom&) { return true; }));
  for (const auto& node : reported) silent.erase(node);
  const auto stuck = unkillable_nodes();
  if (stuck.size() == 1 && !nodes_of(victims).contains(*stuck.begin())) silent = stuck;
  if (silent.size() != 1) return std::nullopt;
  const auto& node = *silent.begin();

  auto proof = select(errors_, [](const Symptom& error) { return error.is("unkillable-process"); });
  const auto gave_up = select(notices_, [](const Symptom& notice) {
    return text::contains(notice.sign->text, "Timed out waiting for job step");
  });
  proof.insert(proof.end(), gave_up.begin(), gave_up.end());
  const bool outlasted_kill =
      stuck == silent || (!gave_up.empty() && reported.size() + 1 == places_.nodes().size());
  proof.insert(proof.begin(), earliest(victims));
  proof.insert(proof.end(), victims.begin(), victims.end());
  auto diagnosis = answer("node-silent", proof, ": " + list_of(silent));
  if (outlasted_kill) return accusing(silent, std::move(diagnosis));

  NodeSet naming;
  for (const auto* victim : victims) {
    if (peer_of(*victim) == node) naming.insert(victim->node);
  }
  const bool stands_out = places_.nodes().size() > 2 && log_.steps > 0 &&
                          (places_.rank_counts()[node] > 1 || naming.size() > 1);
  if (!stands_out) return std::nullopt;
  const bool was_told_to_stop = std::ranges::any_of(log_.signs, [](const Sign& sign) {
    return sign.role == Role::srun && text::contains(sign.text, "Terminating");
  });
  return was_told_to_stop && reported.size() + 1 == places_.nodes().size()
             ? accusing(silent, std::move(diagnosis))
             : doubting(silent, std::move(diagnosis));
}

}  // namespace hpclaunch::verdict
