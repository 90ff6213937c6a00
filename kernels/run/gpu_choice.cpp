#include "run/gpu_choice.hpp"

#include <map>
#include <set>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

constexpr size_t offer_fields = 8;

/// A largest matching of one node's ranks to its GPUs.
class Matching {
 public:
  Matching(const std::vector<GpuOffer>& offers, std::vector<int>& ordinals)
      : offers_(offers), ordinals_(ordinals) {}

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
          ordinals_[rank] = static_cast<int>(ordinal);
          return true;
        }
      }
    }
    return false;
  }

  const std::vector<GpuOffer>& offers_;
  std::vector<int>& ordinals_;
  std::map<std::string, int> owners_;
};

void choose_on_node(const std::vector<GpuOffer>& offers, const std::vector<int>& ranks,
                    GpuChoice& choice) {
  std::set<std::string> known;
  for (const int rank : ranks) {
    for (const VisibleGpu& gpu : offers[rank].visible) known.insert(gpu.bus_id);
  }
  const size_t seen = known.size();
  const char* fix = seen < ranks.size() ? "ask for a GPU for each task, or for fewer tasks"
                                        : "they are bound to the same ones, so change --gpu-bind";
  Matching matching(offers, choice.ordinals);
  for (const int rank : ranks) {
    known.insert(offers[rank].installed.begin(), offers[rank].installed.end());
    if (matching.add(rank)) continue;
    choice.suspects.push_back({rank, "failed",
                               format("has no GPU of its own: the %zu ranks on that node see %zu "
                                      "GPU%s; %s",
                                      ranks.size(), seen, seen == 1 ? "" : "s", fix)});
  }
  if (!choice.suspects.empty()) return;
  for (const int rank : ranks) {
    const VisibleGpu& gpu = offers[rank].visible[choice.ordinals[rank]];
    const auto index = static_cast<int>(std::distance(known.begin(), known.find(gpu.bus_id)));
    choice.names[rank] = {index, gpu.bus_id, gpu.model};
  }
}

}  // namespace

std::string offer_text(const GpuOffer& offer) {
  std::vector<std::string> visible;
  for (const VisibleGpu& gpu : offer.visible)
    visible.insert(visible.end(), {gpu.bus_id, gpu.model});
  return pack_texts({offer.node, offer.problem, offer.cuda_version, offer.driver_version,
                     offer.nccl_version, offer.nccl_id, pack_texts(visible),
                     pack_texts(offer.installed)});
}

GpuOffer read_offer(const std::string& text) {
  std::vector<std::string> fields = unpack_texts(text);
  if (fields.size() != offer_fields) {
    fields.assign(offer_fields, "");
    fields[1] = "does not speak of GPUs; give all ranks the same program and --backend";
  }
  GpuOffer offer{fields[0], fields[1], fields[2], fields[3],
                 fields[4], fields[5], {},        unpack_texts(fields[7])};
  const std::vector<std::string> visible = unpack_texts(fields[6]);
  for (size_t i = 0; i + 1 < visible.size(); i += 2) {
    offer.visible.push_back({visible[i], visible[i + 1]});
  }
  return offer;
}

std::string GpuName::text() const {
  return format("GPU %d (%s, %s)", index, bus_id.c_str(), model.c_str());
}

GpuChoice choose_gpus(const std::vector<GpuOffer>& offers) {
  GpuChoice choice{{}, std::vector<int>(offers.size()), std::vector<GpuName>(offers.size())};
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
  return choice.suspects.empty() ? choice : GpuChoice{choice.suspects, {}, {}};
}

}  // namespace hpclaunch::workload
