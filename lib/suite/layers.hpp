// How a job's keys are stacked: the suite's defaults, its bases, the job, its entry for the
// cluster, and the flags.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "hpclaunch/suite.hpp"
#include "model/variables.hpp"
#include "suite/tree.hpp"

namespace hpclaunch::suite {

/// Merges two layers of a job, as `merge` does, and numbers each key's `Entry::layer`. The upper
/// layer's workload, command or script replaces any of the three in the lower.
NodePtr stack(const NodePtr& under, const NodePtr& over);

class Layers {
 public:
  /// Checks the keys of every layer, whether or not a selected job uses it.
  Layers(const Node& root, std::string cluster, const std::vector<Override>& overrides,
         Diagnostics& diagnostics);

  /// All of the job's layers, merged. Throws `InputError` for a missing base or a circle.
  NodePtr merged(const Entry& job);

  /// Every name that any layer lists under `secrets`.
  [[nodiscard]] const std::set<std::string>& secrets() const { return secrets_; }
  /// The variables and matrix values of every layer that can refer to others.
  [[nodiscard]] const AllDefinitions& definitions() const { return definitions_; }
  /// Every cluster that any layer has an entry for.
  [[nodiscard]] const std::set<std::string>& clusters() const { return clusters_; }

 private:
  void check(const NodePtr& layer, const std::string& what, const std::vector<std::string>& keys);
  void note_definitions(const NodePtr& node, const std::string& name);
  NodePtr with_bases(const Entry& job);

  std::string cluster_;
  Diagnostics& diagnostics_;
  NodePtr defaults_;
  NodePtr overrides_;
  std::map<std::string, const Entry*> jobs_;
  std::map<std::string, NodePtr> with_bases_;
  std::vector<std::string> in_progress_;
  std::set<std::string> secrets_;
  AllDefinitions definitions_;
  std::set<std::string> clusters_;
};

}  // namespace hpclaunch::suite
