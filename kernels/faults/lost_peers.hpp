// NCCL reports a dead link to the ranks that can no longer reach a peer, and names the peer. Either
// end may be at fault, or the network between them, so one such report blames nobody.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "faults/roll_call.hpp"

namespace hpclaunch::workload {

class LostPeers {
 public:
  explicit LostPeers(const RollCall& roll);

  /// Whether no rank has named a peer.
  [[nodiscard]] bool empty() const { return losses_.empty(); }
  /// The one node that is at an end of every lost link, where there are several links.
  [[nodiscard]] std::vector<Suspect> suspects(const char* kind) const;
  /// The run's reason: `account` of the failure, with who lost whom and what follows from that.
  [[nodiscard]] std::string explain(const std::string& account) const;

 private:
  [[nodiscard]] std::string common_node() const;

  const Hosts& hosts_;
  /// The node that reported a loss, and the peer's node. The peer is given by its address when that
  /// does not identify one node.
  std::set<std::pair<std::string, std::string>> losses_;
};

}  // namespace hpclaunch::workload
