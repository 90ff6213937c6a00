// Which way NCCL carries the data on each node, and whether the job may pass that way. NCCL falls
// back to a slower way without a warning.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags/kinds.hpp"
#include "run/nccl_log.hpp"
#include "run/outcome.hpp"

namespace hpclaunch::workload {

/// Of one rank, or of all the ranks of a node. The first five are as in `NcclFacts`.
struct NcclPath {
  std::string network;
  bool uses_network = false;
  std::optional<bool> gpudirect;
  std::optional<bool> nvls;
  std::optional<bool> p2p;
  /// An active RDMA port of the node, such as `mlx5_0:1`. Empty when it has none.
  std::string rdma_port;
  bool asked_for_sockets = false;
};

/// Call it once NCCL has started, and so has added its configuration files to the environment.
NcclPath own_path(const NcclFacts& facts, const std::string& sysfs);

std::string path_text(const NcclPath& path);
NcclPath read_path_text(const std::string& text);

/// Whether a value of NCCL_ALGO lets an allreduce use NVLS.
bool allows_nvls(const std::string& algorithms);

class NodePaths {
 public:
  /// Both are by rank.
  NodePaths(const std::vector<NcclPath>& paths, const Hosts& hosts);

  /// The result's `paths`.
  [[nodiscard]] Json json() const;
  /// For people: a line for each path that some node takes.
  [[nodiscard]] std::vector<std::string> lines() const;
  [[nodiscard]] std::optional<std::string> warning() const;

  /// NCCL connects as it goes, so until `is_final` a requirement that has not shown yet is no
  /// failure. Nodes are suspects only when they lack what others have.
  [[nodiscard]] std::optional<Outcome> failure(const std::vector<Requirement>& required,
                                               bool is_final) const;

 private:
  struct Node {
    std::string name;
    int first_rank;
    NcclPath path;
  };

  [[nodiscard]] std::optional<Outcome> fallback_to_sockets() const;
  [[nodiscard]] std::optional<Outcome> unmet(Requirement requirement, bool is_final) const;
  static std::string names(const std::vector<const Node*>& nodes);
  static Outcome fail(const char* cause, const std::vector<const Node*>& nodes, bool are_suspects,
                      const std::string& what, const std::string& fix);

  std::vector<Node> nodes_;
};

}  // namespace hpclaunch::workload
