#include "run/gpu_choice.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

constexpr size_t offer_fields = 9;

/// A GPU's MIG instances all have its bus id, by which ranks and results tell GPUs apart.
constexpr const char* shares_a_gpu_through_mig =
    "has a MIG instance of a GPU that another rank uses, which the workload does not support; run "
    "one rank for each physical GPU, or turn MIG off";

bool is_mig_instance(const VisibleGpu& gpu) { return gpu.model.find(" MIG ") != std::string::npos; }

/// A largest matching of one node's ranks to its GPUs.
class Matching {
 public:
  Matching(const std::vector<GpuOffer>& offers, std::vector<GpuAssignment>& assignments)
      : offers_(offers), assignments_(assignments) {}

  bool add(int rank) {
    std::set<std::string> tried;
    return place(rank, tried);
  }

 private:
  /// Takes a free GPU, or else one whose rank can move to another.
  bool place(int rank, std::set<std::string>& tried) {
    const std::vector<VisibleGpu>& visible = offers_[rank].visible;
    for (const bool displacing : {false, true}) {
      for (size_t ordinal = 0; ordinal < visible.size(); ++ordinal) {
        const std::string& gpu = visible[ordinal].bus_id;
        const auto owner = owners_.find(gpu);
        if (owner == owners_.end() ||
            (displacing && tried.insert(gpu).second && place(owner->second, tried))) {
          owners_[gpu] = rank;
          assignments_[rank].ordinal = static_cast<int>(ordinal);
          return true;
        }
      }
    }
    return false;
  }

  const std::vector<GpuOffer>& offers_;
  std::vector<GpuAssignment>& assignments_;
  std::map<std::string, int> owners_;
};

int whole_number(const std::string& text) {
  return static_cast<int>(std::min<uint64_t>(number_after(text, "").value_or(0), INT32_MAX));
}

void note_what_ranks_share(const std::vector<GpuOffer>& offers, const std::vector<int>& ranks,
                           std::vector<GpuAssignment>& assignments) {
  std::set<int> cpus;
  std::set<std::string> taken;
  for (const int rank : ranks) {
    cpus.insert(offers[rank].cpus.begin(), offers[rank].cpus.end());
    taken.insert(assignments[rank].name.bus_id);
  }
  const size_t share = std::max<size_t>(cpus.size() / ranks.size(), 1);
  for (const int rank : ranks) {
    size_t seen = 0;
    for (const VisibleGpu& gpu : offers[rank].visible) seen += taken.count(gpu.bus_id);
    assignments[rank].misses_peers = seen < taken.size();
    assignments[rank].cpus = static_cast<int>(std::min(offers[rank].cpus.size(), share));
  }
}

void choose_on_node(const std::vector<GpuOffer>& offers, const std::vector<int>& ranks,
                    GpuChoice& choice) {
  std::set<std::string> known;
  for (const int rank : ranks) {
    for (const VisibleGpu& gpu : offers[rank].visible) known.insert(gpu.bus_id);
  }
  const size_t seen = known.size();
  const char* fix = seen < ranks.size() ? "ask for a GPU for each task, or for fewer tasks"
                                        : "they are bound to the same ones, so change --gpu-bind";
  Matching matching(offers, choice.assignments);
  for (const int rank : ranks) {
    known.insert(offers[rank].installed.begin(), offers[rank].installed.end());
    if (matching.add(rank)) continue;
    if (std::any_of(offers[rank].visible.begin(), offers[rank].visible.end(), is_mig_instance)) {
      choice.suspects.push_back({rank, "failed", shares_a_gpu_through_mig});
      continue;
    }
    choice.suspects.push_back({rank, "failed",
                               format("has no GPU of its own: the %zu ranks on that node see %zu "
                                      "GPU%s; %s",
                                      ranks.size(), seen, seen == 1 ? "" : "s", fix)});
  }
  if (!choice.suspects.empty()) return;
  for (const int rank : ranks) {
    const VisibleGpu& gpu = offers[rank].visible[choice.assignments[rank].ordinal];
    const auto index = static_cast<int>(std::distance(known.begin(), known.find(gpu.bus_id)));
    choice.assignments[rank].name = {index, gpu.bus_id, gpu.model};
    choice.assignments[rank].nccl_id = offers.front().nccl_id;
  }
  note_what_ranks_share(offers, ranks, choice.assignments);
}

}  // namespace

std::string offer_text(const GpuOffer& offer) {
  std::vector<std::string> visible;
  for (const VisibleGpu& gpu : offer.visible)
    visible.insert(visible.end(), {gpu.bus_id, gpu.model});
  std::vector<std::string> cpus;
  cpus.reserve(offer.cpus.size());
  for (const int cpu : offer.cpus) cpus.push_back(std::to_string(cpu));
  return pack_texts({offer.node, offer.problem, offer.cuda_version, offer.driver_version,
                     offer.nccl_version, offer.nccl_id, pack_texts(visible),
                     pack_texts(offer.installed), pack_texts(cpus)});
}

GpuOffer read_offer(const std::string& text) {
  std::vector<std::string> fields = unpack_texts(text);
  if (fields.size() != offer_fields) {
    fields.assign(offer_fields, "");
    fields[1] = "did not say which GPU it has; give all ranks the same program and --backend";
  }
  GpuOffer offer{fields[0], fields[1], fields[2], fields[3],
                 fields[4], fields[5], {},        unpack_texts(fields[7])};
  const std::vector<std::string> visible = unpack_texts(fields[6]);
  for (size_t i = 0; i + 1 < visible.size(); i += 2) {
    offer.visible.push_back({visible[i], visible[i + 1]});
  }
  for (const std::string& cpu : unpack_texts(fields[8])) offer.cpus.push_back(whole_number(cpu));
  return offer;
}

std::string pack_gpu(const GpuName& gpu) {
  return pack_texts({std::to_string(gpu.index), gpu.bus_id, gpu.model});
}

std::optional<GpuName> unpack_gpu(const std::string& text) {
  const std::vector<std::string> fields = unpack_texts(text);
  if (fields.size() != 3) return std::nullopt;
  return GpuName{whole_number(fields[0]), fields[1], fields[2]};
}

std::string assignment_text(const GpuAssignment& assignment) {
  return pack_texts({std::to_string(assignment.ordinal), pack_gpu(assignment.name),
                     std::to_string(assignment.cpus), assignment.misses_peers ? "1" : "0",
                     assignment.nccl_id});
}

std::optional<GpuAssignment> read_assignment(const std::string& text) {
  const std::vector<std::string> fields = unpack_texts(text);
  const std::optional<GpuName> name = fields.size() == 5 ? unpack_gpu(fields[1]) : std::nullopt;
  if (!name) return std::nullopt;
  return GpuAssignment{whole_number(fields[0]), *name, whole_number(fields[2]), fields[3] == "1",
                       fields[4]};
}

Outcome GpuChoice::refusal(const Hosts& hosts) const {
  const std::string reason = describe_suspects(hosts, suspects);
  const auto is_for_mig = [](const Suspect& rank) {
    return rank.reason == shares_a_gpu_through_mig;
  };
  if (std::all_of(suspects.begin(), suspects.end(), is_for_mig)) return failure_of("setup", reason);
  return {Verdict::failed, reason, suspects};
}

std::vector<std::string> GpuChoice::warnings(const Hosts& hosts) const {
  std::vector<std::string> found;
  const auto warn_of = [&](bool (*applies)(const GpuAssignment&), const std::string& text) {
    const auto first = std::find_if(assignments.begin(), assignments.end(), applies);
    if (first == assignments.end()) return;
    std::string who = rank_name(hosts, static_cast<int>(first - assignments.begin()));
    if (const auto others = std::count_if(first + 1, assignments.end(), applies)) {
      who += format(" (and %td more)", others);
    }
    found.push_back(who + " " + text);
  };
  if (assignments.size() == 1) return found;
  warn_of([](const GpuAssignment& rank) { return rank.cpus > 0 && rank.cpus < least_cpus_for_gpu; },
          "has one CPU or less for itself and NCCL's threads, which makes times longer and "
          "unsteady; ask for 4 CPUs for each task");
  warn_of(
      [](const GpuAssignment& rank) { return rank.misses_peers; },
      std::string("cannot see the GPUs of its node's other ranks, so NCCL may be slow or fail; ") +
          fix_for_hidden_gpus);
  return found;
}

std::string GpuName::text() const {
  return format("GPU %d (%s, %s)", index, bus_id.c_str(), model.c_str());
}

GpuChoice choose_gpus(const std::vector<GpuOffer>& offers) {
  GpuChoice choice{{}, std::vector<GpuAssignment>(offers.size())};
  std::map<std::string, std::vector<int>> by_node;
  for (int rank = 0; rank < static_cast<int>(offers.size()); ++rank) {
    const GpuOffer& offer = offers[rank];
    if (offer.problem.empty()) {
      by_node[offer.node].push_back(rank);
    } else {
      choice.suspects.push_back({rank, "failed", offer.problem});
    }
  }
  for (const auto& node : by_node) choose_on_node(offers, node.second, choice);
  return choice.suspects.empty() ? choice : GpuChoice{choice.suspects, {}};
}

}  // namespace hpclaunch::workload
