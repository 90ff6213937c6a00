// What `hpclaunch-workload` read of one node's state, alone or around a step (docs/inspect.md).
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
    /// By counter: how much it rose during the step.
    std::map<std::string, std::int64_t> rises{};
    /// No value for a part that has none.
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
  std::vector<Part> parts{};
  std::vector<Finding> findings{};
  /// The document's verdict is `unknown`: something could not be read, or it is not yet complete.
  bool is_unknown = false;
};

}  // namespace hpclaunch::verdict
