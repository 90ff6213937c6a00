#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

bool Fleet::is_below(int node, int top) const {
  int above = nodes[node].leaf;
  while (above != none && above != top) above = switches[above].parent;
  return above != none;
}

std::vector<int> Fleet::uplinks(int node, int partner) const {
  std::vector<int> left;
  for (int above = nodes[node].leaf; above != none && !is_below(partner, above);
       above = switches[above].parent) {
    left.push_back(above);
  }
  return left;
}

std::vector<int> Fleet::places_in_pools() const {
  std::map<int, int> sizes;
  std::vector<int> places;
  places.reserve(nodes.size());
  for (const auto& node : nodes) places.push_back(sizes[node.pool]++);
  return places;
}

MetricId main_metric(const Fleet& fleet, const TestTarget& target) {
  if (!target.is_pair()) return alone_metric;
  return fleet.nodes[target.first].leaf == fleet.nodes[target.second].leaf ? pair_metric
                                                                           : cross_metric;
}

}  // namespace hpclaunch::nodes
