#include "faults/stragglers.hpp"

#include <map>

#include "run/session.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// A rank stands out when its `measure` is `ratio` times the typical rank's, and above it by both
/// `seconds` and `share` of its wall time.
struct Threshold {
  double Pace::*measure;
  double ratio;
  double seconds;
  double share;
  const char* reason;
};

constexpr Threshold thresholds[] = {
    {&Pace::stalled, 4, 0.04, 0.05, "was asleep or stopped for"},
    {&Pace::starved, 4, 1, 0.3, "waited for a CPU for"},
    {&Pace::alone, 2.5, 10e-6, 0, "computes slowly: a fixed piece of work took"},
};

std::vector<Suspect> outliers(const std::vector<Pace>& paces, const Threshold& threshold) {
  std::vector<double> values;
  values.reserve(paces.size());
  for (const Pace& pace : paces) values.push_back(pace.*threshold.measure);
  const double typical = percentile(values, 0.5);
  std::vector<Suspect> suspects;
  for (size_t rank = 0; rank < paces.size(); ++rank) {
    const double excess = values[rank] - typical;
    if (values[rank] < threshold.ratio * typical || excess < threshold.seconds ||
        excess < threshold.share * paces[rank].wall) {
      continue;
    }
    suspects.push_back({static_cast<int>(rank), "slow",
                        format("is the straggler: it %s %.3f ms, against %.3f ms on a typical rank",
                               threshold.reason, values[rank] * 1e3, typical * 1e3)});
  }
  return suspects;
}

/// Adds each rank that is slow with both of its neighbours, while other pairs are fast.
void add_slow_links(const std::vector<Pace>& paces, const std::vector<int>& ring,
                    std::vector<Suspect>& suspects) {
  std::vector<double> links;
  bool crowded = false;
  for (const int rank : ring) {
    links.push_back(paces[rank].with_next);
    crowded |= paces[rank].crowded;
  }
  const double fast = percentile(links, 0.25);
  // A ring across nodes is a rail. On one that is known to be slow, a NIC at half speed is enough.
  const double ratio = paces[ring.front()].on_slow_rail ? 1.4 : 3;
  const double threshold = ratio * fast + (crowded ? 50e-3 : 50e-6);
  const size_t length = ring.size();
  const auto between_slow_links = [&](size_t i) {
    return links[i % length] > threshold && links[(i + length - 1) % length] > threshold;
  };
  for (size_t i = 0; i < length; ++i) {
    // A rank between two slow ranks has two slow links through no fault of its own.
    if (!between_slow_links(i) ||
        (between_slow_links(i + 1) && between_slow_links(i + length - 1))) {
      continue;
    }
    suspects.push_back(
        {ring[i], "slow",
         format("is the straggler: with either neighbour, an exchange took %.2f ms "
                "or more, against %.2f ms between other ranks",
                std::min(links[i], links[(i + length - 1) % length]) * 1e3, fast * 1e3)});
  }
}

}  // namespace

std::vector<std::vector<int>> probe_rings(const Hosts& hosts) {
  std::map<std::string, std::vector<int>> by_node;
  std::vector<std::vector<int>> across_nodes;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    std::vector<int>& neighbours = by_node[hosts[rank]];
    if (across_nodes.size() == neighbours.size()) across_nodes.emplace_back();
    across_nodes[neighbours.size()].push_back(static_cast<int>(rank));
    neighbours.push_back(static_cast<int>(rank));
  }
  std::vector<std::vector<int>> rings;
  const auto keep = [&](const std::vector<int>& ring) {
    if (ring.size() >= 3) rings.push_back(ring);
  };
  for (const std::vector<int>& ring : across_nodes) keep(ring);
  if (!rings.empty()) return rings;
  for (const auto& node : by_node) keep(node.second);
  return rings;
}

std::vector<Suspect> find_stragglers(const std::vector<Pace>& paces, const Hosts& hosts) {
  // The first evidence that names anyone decides, since a stalled rank slows its links too.
  for (const Threshold& threshold : thresholds) {
    std::vector<Suspect> suspects = outliers(paces, threshold);
    if (!suspects.empty()) return suspects;
  }
  std::vector<Suspect> suspects;
  for (const std::vector<int>& ring : probe_rings(hosts)) add_slow_links(paces, ring, suspects);
  return suspects;
}

}  // namespace hpclaunch::workload
