// Decides whether the nodes that show a cause are at fault. A good node must never be accused.
#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/diagnosis/reasoner.hpp"

namespace hpclaunch::verdict {
namespace {

using Link = std::pair<std::string, std::string>;

/// The node at one end of all links, if they lead to at least two others.
std::string common_end_of(const std::set<Link>& links) {
  if (links.empty()) return {};
  for (const auto& node : {links.begin()->first, links.begin()->second}) {
    NodeSet others;
    const bool is_on_all = std::ranges::all_of(links, [&](const Link& link) {
      others.insert(link.first == node ? link.second : link.first);
      return link.first == node || link.second == node;
    });
    if (is_on_all && others.size() > 1) return node;
  }
  return {};
}

}  // namespace

bool Reasoner::is_everywhere(const Symptoms& same) const {
  constexpr std::size_t most_ranks_on_a_node = 8;
  if (are_most(nodes_of(same))) return true;
  std::set<Printer> unplaced;
  std::uint64_t times = 0;
  for (const auto* error : same) {
    if (error->node.empty()) unplaced.insert(error->sign->printer);
    if (!error->sign->printer.is_known()) times = std::max(times, error->sign->times);
  }
  if (unplaced.size() > most_ranks_on_a_node) return true;
  // Without labels, the error counts as everywhere if most nodes died, it was printed at least once
  // for each, and no rank lost a peer.
  const auto dead = nodes_of(own_deaths());
  const auto ranked =
      std::ranges::count_if(same, [](const Symptom* e) { return e->sign->printer.rank >= 0; });
  return are_most(dead) &&
         std::max<std::uint64_t>(
             times, unplaced.empty() ? 0 : static_cast<std::uint64_t>(ranked)) >= dead.size() &&
         std::ranges::none_of(errors_, &Symptom::is_of_victim);
}

/// Whether the nodes without these errors show that they got further. That Slurm stopped them
/// proves nothing: they may have been about to print the same.
bool Reasoner::others_did_better(const Symptoms& same) const {
  const auto nodes = nodes_of(same);
  const bool are_all_placed = std::ranges::none_of(same, [](const Symptom* error) {
    return error->node.empty() && error->sign->printer.is_known();
  });
  if (nodes.empty() || !are_all_placed || log_.is_partial || are_most(nodes)) return false;
  const bool another_died = std::ranges::any_of(deaths_, [&](const Symptom& death) {
    return !death.was_stopped && !death.node.empty() && !nodes.contains(death.node);
  });
  return std::ranges::any_of(errors_, [&](const Symptom& error) {
    return error.is_of_victim() &&
           (error.node.empty() ? another_died : !nodes.contains(error.node));
  });
}

/// Of two nodes, either may be the odd one. And a program's first rank, or one rank with data of
/// its own, may well open files that no other does.
bool Reasoner::is_odd_one_out(const Symptoms& same) const {
  static const RE2 of_data("FileNotFoundError");
  const auto nodes = nodes_of(same);
  if (!others_did_better(same) || places_.nodes().size() < 2 * nodes.size() + 1) return false;
  const bool is_first_ranks = std::ranges::all_of(same, [](const Symptom* error) {
    return std::max(error->sign->printer.task, error->sign->printer.rank) == 0;
  });
  if (is_first_ranks && same.front()->cause->otherwise == "exit-code") return false;
  if (!same.front()->says(of_data)) return true;
  std::set<Printer> printers;
  for (const auto* error : same) printers.insert(error->sign->printer);
  return printers.size() > nodes.size() && same.front()->sign->steps_before == 0 &&
         !nodes.contains(places_.node_of_rank(0));
}

/// Whether one node has these errors, and no other node failed by itself.
bool Reasoner::alone_failed(const Symptoms& same) const {
  const auto nodes = nodes_of(same);
  return nodes.size() == 1 && !is_everywhere(same) &&
         std::ranges::none_of(same, [](const Symptom* error) { return error->node.empty(); }) &&
         std::ranges::all_of(own_deaths(), [&](const Symptom* death) {
           return death->node.empty() || nodes.contains(death->node);
         });
}

/// Slurm starts the same program in the same folder on every node, before any code of the job's can
/// differ. The tasks that it then had to stop had found both.
bool Reasoner::alone_failed_at_launch(const std::string& node) const {
  static const RE2 at_launch(R"(error: (execve\(\)|couldn't chdir))");
  const auto lines = select(errors_, [](const Symptom& error) { return error.says(at_launch); });
  return nodes_of(lines) == NodeSet{node} && alone_failed(lines) &&
         deaths_.size() > own_deaths().size();
}

/// In exclusive mode a GPU refuses all but the first process, and ranks that choose no GPU all take
/// the first. So when rank 0's neighbours find a GPU busy and rank 0 does not, it may hold the GPU.
Reasoner::Answer Reasoner::by_shared_gpu(const Symptoms& same) const {
  static const RE2 refused("busy or unavailable|DevicesUnavailable");
  static const RE2 several_tasks(": tasks ");
  if (!same.front()->says(refused)) return std::nullopt;
  std::set<std::int64_t> ranks;
  for (const auto* error : same)
    ranks.insert(std::max(error->sign->printer.rank, error->sign->printer.task));
  const auto& node = same.front()->node;
  if (ranks.size() > 1 && *ranks.begin() == 1 && nodes_of(same).size() <= 1)
    return answer("gpu-binding", same, on(nodes_of(same)));
  const bool is_beside_first =
      !node.empty() && !ranks.contains(0) && places_.node_of_task(1) == node &&
      places_.node_of_task(0).empty() &&
      std::ranges::any_of(deaths_, [](const Symptom& death) { return death.says(several_tasks); });
  if (!is_beside_first) return std::nullopt;
  return doubting({node}, answer("gpu-error", same, on({node})));
}

Diagnosis Reasoner::by_cause(const Symptom& first) const {
  const auto& cause = *first.cause;
  if (cause.source == Source::slurm_line) return by_slurm_line(first);
  if (auto own_failure = by_own_failure_beside(first)) return *std::move(own_failure);
  auto same = select(errors_, [&](const Symptom& error) { return error.cause == &cause; });
  auto nodes = nodes_of(same);
  if (log_.site->has(&cause)) {
    const RE2 pattern(std::string(cause.signature), RE2::Quiet);
    if (const auto group = pattern.NamedCapturingGroups().find("node");
        group != pattern.NamedCapturingGroups().end()) {
      nodes.clear();
      std::vector<re2::StringPiece> groups(static_cast<std::size_t>(group->second) + 1);
      for (const auto* error : same) {
        for (const auto line :
             {std::string_view(error->sign->text), start_of(error->sign->text).body}) {
          if (pattern.Match({line.data(), line.size()}, 0, line.size(), RE2::UNANCHORED,
                            groups.data(), group->second + 1))
            nodes.insert(places_.node_or_host(std::string(groups.back())));
        }
      }
      nodes.erase("");
      const auto named = answer(cause, same, on(nodes));
      return is_clusters(cause.owner) && !are_most(nodes) ? accusing(nodes, named) : named;
    }
  }
  Symptoms proof{&first};
  proof.insert(proof.end(), same.begin(), same.end());
  if (first_death_ != nullptr && nodes.contains(first_death_->node)) proof.push_back(first_death_);
  const auto own = [&] { return witnessed(cause, proof, on(nodes)); };
  const auto otherwise = [&] {
    return cause.otherwise.empty() ? own()
                                   : witnessed(*cause_named(cause.otherwise), proof, on(nodes));
  };
  const auto blame = [&](bool is_certain) {
    if (first.is_node_guessed) return doubting(nodes_of(own_deaths()), witnessed(cause, same, ""));
    // A tool that reports a fault at length has an exit code for it, where a failed test has 1.
    const bool has_own_code = first_death_ != nullptr && first_death_->code > 1;
    const bool is_borne_out =
        !was_outlived(&cause) || has_own_code || has_witness(first) || log_.site->has(&cause);
    return is_certain && is_borne_out && !cause.may_be_jobs ? accusing(nodes, own())
                                                            : doubting(nodes, own());
  };
  if (auto shared = first.is("gpu-busy") ? by_shared_gpu(same) : std::nullopt)
    return *std::move(shared);
  switch (cause.clue) {
    case Clue::faulty:
    case Clue::doubtful: {
      if (is_everywhere(same)) return otherwise();
      // Two nodes do not break in the same moment, but one may take another with it.
      const bool is_certain =
          cause.clue == Clue::faulty
              ? (nodes.size() == 1 || first.sign->steps_before == 0) && !log_.is_partial
              : others_did_better(same);
      return blame(is_certain);
    }
    case Clue::odd_one:
      if (is_odd_one_out(same)) return blame(true);
      if (places_.nodes().size() > 2 && alone_failed(same) &&
          (cause.otherwise != "exit-code" || alone_failed_at_launch(first.node)))
        return blame(false);
      if (cause.id == "program-missing-on-node" && first_death_ != nullptr &&
          first_death_->code == 127)
        return answer("program-not-found", proof, on(nodes));
      return otherwise();
    case Clue::vague: {
      if (nodes.size() > 1 || is_everywhere(same)) return otherwise();
      std::set<std::string> here;
      std::set<std::string> elsewhere;
      for (const auto& earlier : facts_.earlier) {
        if (earlier.cause == cause.id)
          (nodes.contains(earlier.node) ? here : elsewhere).insert(earlier.job_id);
      }
      if (here.size() < 2 || here.size() <= 2 * elsewhere.size())
        return cause.owner == Owner::unknown ? doubting(nodes, own()) : own();
      auto repeated = accusing(nodes, answer("node-repeats", proof, ": " + list_of(nodes)));
      repeated.evidence.push_back(
          {.text = fmt::format("{} failed there for {} too",
                               text::count_of(std::ssize(here), "other job"), cause.id),
           .node = *nodes.begin()});
      return repeated;
    }
    default:
      return cause.owner == Owner::storage && nodes.size() == 1 ? doubting(nodes, own()) : own();
  }
}

std::string Reasoner::peer_of(const Symptom& symptom) const {
  static const RE2 other_end(
      R"((?:peer|[cC]onnect(?:\(\)|ing)? to| to:|remote=|Read error|recv from|on node|to host|Peer host:) *\(?\[?)"
      R"((?:::ffff:)?([\w.-]*\d[\w.-]*))");
  std::string name;
  if (!RE2::PartialMatch(symptom.sign->text, other_end, &name)) return "?";
  auto node = places_.node_named(name);
  return !node.empty() ? node : address_in(name) == name ? name : "?";
}

/// The links to a rank fail once it has exited. If srun reports the end of every other node's tasks
/// and nothing of this node's, they may have exited with 0.
Reasoner::Answer Reasoner::by_early_exit(const std::string& node, const Symptoms& proof) const {
  const auto reported = nodes_of(select(deaths_, [](const Symptom&) { return true; }));
  if (reported.contains(node) || nodes_of(select(errors_, &Symptom::is_of_victim)).contains(node))
    return std::nullopt;
  const auto where = list_of({node});
  if (std::ranges::any_of(log_.leavers,
                          [&](const Printer& one) { return places_.node_of(one) == node; }))
    return answer("rank-late", proof, ": it had finished, on " + where);
  if (!notices_.empty() || nodes_of(own_deaths()).size() + 1 < places_.nodes().size())
    return std::nullopt;
  return doubting(
      {node},
      witnessed(*proof.front()->cause, proof,
                fmt::format(": {} was cut off, or its tasks had already exited with 0", where)));
}

/// Each line is a broken link from its printer to a peer. One link cannot tell its two ends apart.
Diagnosis Reasoner::by_links(const Symptom& first) const {
  static const RE2 at_connecting("[cC]onnect");
  if (auto own_failure = by_own_failure_beside(first)) return *std::move(own_failure);
  Symptoms proof{&first};
  std::set<Link> links;
  NodeSet ends;
  NodeSet printers;
  NodeSet named;
  for (const auto* error : select(errors_, [](const Symptom& e) { return e.is(Clue::link); })) {
    const auto peer = peer_of(*error);
    // The links to a victim fail once it has exited.
    if (first_death_ != nullptr && came_before(*first_death_, *error) && peer == first_death_->node)
      continue;
    proof.push_back(error);
    if (!error->node.empty()) printers.insert(error->node);
    if (peer != "?") named.insert(peer);
    if (!error->node.empty() && peer != "?" && peer != error->node)
      links.emplace(error->node, peer);
  }
  ends = printers;
  for (const auto& peer : named) {
    if (places_.nodes().contains(peer)) ends.insert(peer);
  }
  const auto centre = common_end_of(links);
  const bool at_start = log_.steps == 0;
  if (centre.empty() && at_start && log_.shows_start && printers.size() > 1 &&
      printers.size() == places_.nodes().size())
    return answer("fabric-setup", proof, ": no node reached its peers");
  // All ranks connect to rank 0's node, so a wrong address or a firewall looks like a fault of that
  // node. And a log may hold only one node's lines.
  const bool is_master =
      places_.nodes().contains(centre) && at_start && first.says(at_connecting) &&
      !printers.contains(centre) &&
      (places_.node_of_rank(0).empty() ? centre == places_.in_order(places_.nodes()).front()
                                       : centre == places_.node_of_rank(0));
  const bool is_one_sided = printers == NodeSet{centre} && !others_did_better(proof);
  if (places_.nodes().contains(centre) && !is_master && !is_one_sided && !log_.is_partial) {
    if (auto left = by_early_exit(centre, proof)) return *std::move(left);
    return accusing({centre}, witnessed(*first.cause, proof,
                                        fmt::format(": {} is at one end of every broken link",
                                                    list_of({centre}))));
  }
  return doubting(ends,
                  witnessed(*first.cause, proof, ends.empty() ? "" : ", at " + list_of(ends)));
}

/// Finds ranks that failed to connect at the start, because of the network that NCCL chose.
Reasoner::Answer Reasoner::by_nccl_setup() const {
  // Docker's and libvirt's bridges, loopback and link-local addresses lead to no other node.
  static const RE2 to_local_address(
      R"([cC]onnect(?:\(\))? to \(?(172\.(?:1[7-9]|2\d)\.0\.1|192\.168\.122\.1|127\.0\.1\.1|169\.254\.[\d.]{3,7})\b)");
  const auto errors = select(errors_, [](const Symptom& error) {
    return error.sign->steps_before == 0 && !error.sign->is_warning &&
           (error.is_of_victim() || error.is("library-error"));
  });
  for (const auto* error : errors) {
    if (std::string address; RE2::PartialMatch(error->sign->text, to_local_address, &address))
      return answer("fabric-setup", {error}, fmt::format(": {} leads to no other node", address));
  }
  NodeSet on_sockets;
  for (const auto& host : log_.hosts_on_sockets) {
    if (!log_.hosts_on_fabric.contains(host)) on_sockets.insert(places_.node_named(host));
  }
  on_sockets.erase("");
  if (errors.empty() || on_sockets.empty() || log_.hosts_on_fabric.empty()) return std::nullopt;
  const auto detail =
      fmt::format(": NCCL found no RDMA port on {}, and did on the others", list_of(on_sockets));
  // Blame the nodes on sockets only if they are the minority: an NCCL variable that reached only
  // the first node leaves all the others on sockets.
  return on_sockets.size() < log_.hosts_on_fabric.size()
             ? accusing(on_sockets, answer("port-down", errors, detail))
             : doubting(on_sockets, answer("fabric-setup", errors, detail));
}

/// For a failure that hpclaunch-workload reported. It has heard from all of its ranks, and its line
/// names the culprit first.
Reasoner::Answer Reasoner::by_workload() const {
  static const RE2 verdict(R"(hpclaunch-workload: (\w+): (.*))");
  static const RE2 culprit(R"(^(?:ranks? [\d, -]+ on )?([\w.\[\],-]+?)(?: is at one end|,? ))");
  static const RE2 of_a_rank(R"(^ranks? [\d, -]+ on )");
  const auto lines =
      select(errors_, [](const Symptom& e) { return e.sign->role == Role::workload; });
  std::string word;
  std::string reason;
  if (lines.empty() || !RE2::PartialMatch(lines.front()->sign->text, verdict, &word, &reason))
    return std::nullopt;
  const auto* cause = cause_in(Source::workload, reason);
  const bool names_node = text::contains(reason, " is at one end of every") ||
                          (RE2::PartialMatch(reason, of_a_rank) &&
                           (cause != nullptr ? cause->owner == Owner::node : word == "wrong"));
  NodeSet nodes;
  if (std::string name; names_node && RE2::PartialMatch(reason, culprit, &name))
    nodes.insert(places_.node_or_host(name));
  nodes.erase("");
  if (cause == nullptr && nodes.empty()) {
    // A workload runs none of the user's code.
    if (lines.front()->cause != nullptr || first_own_error() != nullptr) return std::nullopt;
    if (auto by_facts = by_node_facts()) return by_facts;
    return answer("workload-failed", lines);
  }
  auto diagnosis =
      answer(cause != nullptr ? *cause : *cause_named("workload-node"), lines, on(nodes));
  // A process that was killed or stopped is lost too, and its node then reports its end.
  const bool is_alive = cause != nullptr && cause->owner == Owner::node &&
                        std::ranges::any_of(deaths_, [&](const Symptom& death) {
                          return nodes.contains(death.node);
                        });
  return is_alive ? doubting(nodes, std::move(diagnosis)) : accusing(nodes, std::move(diagnosis));
}

}  // namespace hpclaunch::verdict
