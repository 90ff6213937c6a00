// The workload's inspection of one node around one step (docs/inspect.md), as a check keeps it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hpclaunch::verdict {

struct Inspection {
  struct Part {
    /// `host`, `gpu`, `rdma`, `net` or `mount`.
    std::string kind{};
    /// Empty for the host.
    std::string name{};
    /// Numbers too, as their digits.
    std::map<std::string, std::string> values{};
    std::map<std::string, std::int64_t> rises{};
    /// Without those that are 0. No value for a part that has none.
    std::optional<std::map<std::string, std::int64_t>> counters{};
  };

  /// What the node's state shows with no peers to compare it with.
  struct Finding {
    /// `fault`, `warning` or `unknown`.
    std::string severity{};
    std::string part{};
    std::string id{};
    std::string what{};
    std::string next_step{};
  };

  std::string node{};
  double seconds = 0;
  /// Empty, with no findings either, for a step that passed and left no inspection.
  std::vector<Part> parts{};
  std::vector<Finding> findings{};
};

}  // namespace hpclaunch::verdict
