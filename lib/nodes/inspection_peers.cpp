// The values in which an inspected node differs from its peers.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "nodes/inspections.hpp"

namespace hpclaunch::nodes {
namespace {

/// A node is called bad only against at least this many peers.
constexpr std::size_t least_peers_to_blame = 3;
constexpr const char* missing_part = "missing";

/// When a value counts as worse than the peers': whenever it differs, when it is lower, or when it
/// is not `up`.
enum class Worse { any, lower, not_up };

struct ComparedValue {
  const char* kind;
  const char* key;
  const char* label;
  /// How a value is written, with `{}` for it.
  const char* form;
  Worse worse;
  /// The verdict of a node with a worse value. `healthy` gives only a remark: boards come back from
  /// repair with other firmware, and work.
  NodeVerdict verdict;
  const char* next_step;
};

constexpr auto compared_values = [] {
  using enum NodeVerdict;
  using enum Worse;
  constexpr const char* same_version = "install its peers' version";
  constexpr const char* same_setting = "set it as on its peers";
  constexpr const char* check_cable = "check its cable and its switch port";
  return std::to_array<ComparedValue>({
      {"host", "gpu_driver", "GPU driver", "{}", any, inconclusive, same_version},
      {"host", "mlx5_driver", "mlx5 driver", "{}", any, inconclusive, same_version},
      {"host", "nvidia_peermem", "nvidia_peermem", "{}", any, inconclusive, same_setting},
      {"host", "gpus_on_bus", "GPUs on the PCI bus", "{}", lower, inconclusive,
       "reboot, and reseat any that lspci still lacks"},
      {"host", "memlock_limit", "memlock limit", "{}", any, inconclusive,
       "set slurmd's LimitMEMLOCK as on its peers"},
      {"host", "open_files_limit", "limit of open files", "{}", any, healthy, same_setting},
      {"host", "kernel", "kernel", "{}", any, healthy, same_version},
      {"host", "os", "system", "{}", any, healthy, same_version},
      {"host", "firmware", "BIOS", "{}", any, healthy, same_version},
      {"gpu", "pcie_width", "PCIe", "x{}", lower, slow, "reseat"},
      {"gpu", "pcie_generation", "PCIe under load", "gen {}", lower, inconclusive,
       "reseat, and check the BIOS"},
      {"gpu", "nvlinks", "NVLinks up", "{}", lower, slow,
       "reset the GPUs, and have the board checked if this stays"},
      {"gpu", "ecc", "ECC", "{}", any, inconclusive, same_setting},
      {"gpu", "power_limit_w", "power limit", "{} W", lower, inconclusive, same_setting},
      {"gpu", "firmware", "VBIOS", "{}", any, healthy, same_version},
      {"rdma", "link", "link", "{}", not_up, failed, check_cable},
      {"rdma", "speed_mbps", "link speed", "{} Mb/s", lower, slow, check_cable},
      {"rdma", "link_layer", "link layer", "{}", any, inconclusive, same_setting},
      {"rdma", "pcie_width", "PCIe", "x{}", lower, slow, "reseat"},
      {"rdma", "pcie_generation", "PCIe", "gen {}", lower, inconclusive,
       "reseat, and check the BIOS"},
      {"rdma", "firmware", "firmware", "{}", any, healthy, same_version},
      // An Ethernet port may carry no job's traffic, so it never makes a node bad.
      {"net", "link", "link", "{}", not_up, inconclusive, check_cable},
      {"net", "speed_mbps", "link speed", "{} Mb/s", lower, inconclusive, check_cable},
      {"net", "mtu", "MTU", "{}", any, inconclusive, same_setting},
      {"net", "pcie_width", "PCIe", "x{}", lower, inconclusive, "reseat"},
      {"mount", "link", "mount", "{}", not_up, inconclusive, "mount it"},
      {"mount", "access", "mount", "{}", any, inconclusive,
       "read the kernel's log, and remount it"},
  });
}();

/// Whether the part is a cabled port or a mounted network file system.
bool is_connected(const InspectedNode::Part& part) {
  if (part.kind == "mount") return part.value("network") == "yes";
  return part.value("link") == "up" && part.value("physical") != "no";
}

class ValueComparison {
 public:
  explicit ValueComparison(const PeerGroup& group) : group_(group) {}

  std::set<FindingKey> report() {
    std::map<std::pair<std::string, std::string>, Holders> holders;
    for (const int node : group_.members) {
      for (const auto& [name, part] : group_.nodes[node].parts) {
        holders[{part.kind, name}].emplace_back(node, &part);
        if (is_connected(part)) ++connected_[{node, part.kind}];
      }
    }
    for (const auto& rule : compared_values) {
      for (const auto& [id, some] : holders) {
        if (id.first != rule.kind) continue;
        rule.worse == Worse::not_up ? compare_links(rule, id.second, some)
                                    : compare_values(rule, id.second, some);
      }
    }
    for (const auto& [split, parts] : splits_) {
      group_.add_note(fmt::format("differ in {}{}{}: {}", split.first,
                                  parts.front().empty() ? "" : " of ",
                                  text::shorten(text::join(parts, ", "), 80), split.second));
    }
    return std::move(reported_);
  }

 private:
  /// By value: the nodes that have it.
  using NodesWith = std::map<std::string, std::set<int>>;
  /// The nodes that have a part of one name, each with that part.
  using Holders = std::vector<std::pair<int, const InspectedNode::Part*>>;

  /// Only parts of one model compare, and only ports that are up.
  void compare_values(const ComparedValue& rule, const std::string& name, const Holders& holders) {
    std::map<std::string, NodesWith> by_model;
    for (const auto& [node, part] : holders) {
      if (part->values.contains(rule.key) && part->value("link") != "down")
        by_model[part->value("model")][part->value(rule.key)].insert(node);
    }
    for (const auto& entry : by_model) judge(rule, name, entry.second);
  }

  void compare_links(const ComparedValue& rule, const std::string& name, const Holders& holders) {
    const std::string kind = rule.kind;
    NodesWith nodes_with;
    std::vector<int> ports_up;
    for (const auto& [node, part] : holders) {
      if (!is_connected(*part)) continue;
      nodes_with["up"].insert(node);
      ports_up.push_back(connected_[{node, kind}]);
    }
    // A node does not lack this port if it has as many up as the nodes that use it. Its cable is
    // just in another socket, or the port has another name.
    std::ranges::sort(ports_up);
    const auto lacks_it = [&](int node, const InspectedNode::Part* part) {
      return (part == nullptr || !is_connected(*part)) &&
             (kind == "mount" || ports_up.empty() ||
              connected_[{node, kind}] < ports_up[(ports_up.size() - 1) / 2]);
    };
    if (2 * ports_up.size() >= group_.members.size()) {
      for (const int node : group_.members) {
        const auto* part = group_.part_of(node, name);
        if (lacks_it(node, part))
          nodes_with[part == nullptr || kind == "mount" ? missing_part : "down"].insert(node);
      }
      judge(rule, name, nodes_with);
    } else if (kind == "rdma") {
      for (const auto& [node, part] : holders) {
        if (lacks_it(node, part) && part->value("link") == "down") nodes_with["down"].insert(node);
      }
      judge_port_down_on_most(rule, name, nodes_with);
    }
  }

  /// Judges a port that is down on most nodes, and blames none of them. It is unused, or else its
  /// switch is dead. It counts as in use if tests use it where it is up, or if it shows a cable on
  /// several of the nodes where it is down.
  void judge_port_down_on_most(const ComparedValue& rule, const std::string& name,
                               NodesWith nodes_with) {
    const auto& up = nodes_with["up"];
    const auto& down = nodes_with["down"];
    // A test names a card's first port by the card alone.
    const auto nic = name.ends_with(":1") ? name.substr(0, name.size() - 2) : name;
    const bool is_used = std::ranges::any_of(
        up, [&](int node) { return group_.nodes[node].used_nics.contains(nic); });
    const auto cabled = std::ranges::count_if(
        down, [&](int node) { return group_.part_of(node, name)->value("cabled") == "yes"; });
    if (is_used || 10 * cabled > std::ssize(down)) {
      for (const int node : down) {
        group_.add_finding(
            node, name, NodeVerdict::inconclusive,
            fmt::format("link down ({}){}, though {}", group_.part_of(node, name)->value("state"),
                        down.size() > 1 ? ", as on most of its peers" : "",
                        is_used ? "jobs use it where it is up" : "it has been cabled"),
            "check that rail's switches and subnet manager");
      }
    }
    if (!up.empty() && !down.empty()) note_split(rule, name, nodes_with);
  }

  static std::string written(const ComparedValue& rule, const std::string& value) {
    return text::replace_all(rule.form, "{}", value);
  }

  [[nodiscard]] std::string words_for(const ComparedValue& rule, const InspectedNode::Part* part,
                                      const std::string& value, const std::string& usual) const {
    if (value == missing_part) return "it is missing, and its peers have it";
    std::string detail;
    if (std::string_view(rule.key) == "pcie_width" &&
        text::parse_digits(part->value("pcie_max_width")) >= text::parse_digits(usual))
      return fmt::format("PCIe x{} of x{}", value, part->value("pcie_max_width"));
    if (rule.worse == Worse::not_up && part->values.contains("state"))
      detail = " (" + part->value("state") + ")";
    return fmt::format("{} {}{}, peers {}", rule.label, written(rule, value), detail,
                       written(rule, usual));
  }

  static bool is_better(const ComparedValue& rule, const std::string& one,
                        const std::string& other) {
    return rule.worse == Worse::lower ? text::parse_digits(one) > text::parse_digits(other)
                                      : rule.worse == Worse::not_up && one == "up" && other != "up";
  }

  /// Whether so many of the `known` nodes share a value that it may be a second configuration, as
  /// during an upgrade.
  static bool is_configuration(std::size_t count, std::size_t known) {
    return count > std::max<std::size_t>(1, known / 10);
  }

  /// The value that the others are held to: that of most nodes. But a link is held to the best
  /// that several have, since a slow one is not right for being common.
  static const NodesWith::value_type& standard_in(const ComparedValue& rule,
                                                  const NodesWith& nodes_with, std::size_t known) {
    const auto* standard =
        &*std::ranges::max_element(nodes_with, [&](const auto& one, const auto& other) {
          return one.second.size() == other.second.size() ? is_better(rule, other.first, one.first)
                                                          : one.second.size() < other.second.size();
        });
    for (const auto& entry : nodes_with) {
      if (is_bad(rule.verdict) && is_configuration(entry.second.size(), known) &&
          is_better(rule, entry.first, standard->first))
        standard = &entry;
    }
    return *standard;
  }

  void judge(const ComparedValue& rule, const std::string& name, const NodesWith& nodes_with) {
    if (nodes_with.size() < 2) return;
    std::size_t known = 0;
    for (const auto& entry : nodes_with) known += entry.second.size();
    const auto& [usual, most] = standard_in(rule, nodes_with, known);
    bool is_split = false;
    for (const auto& [value, some] : nodes_with) {
      if (value == usual) continue;
      const bool is_common = 2 * most.size() <= known || is_configuration(some.size(), known);
      for (const int node : some) {
        const auto* part = group_.part_of(node, name);
        // A missing part or a narrower slot may be how the node was built.
        const bool is_as_built = part == nullptr || (std::string_view(rule.key) == "pcie_width" &&
                                                     part->value("pcie_max_width") == value);
        // A common difference is taken for a second configuration. A dead or slow link never is,
        // however many nodes have one.
        if (is_better(rule, value, usual) ||
            (is_common && (is_as_built || !is_bad(rule.verdict)))) {
          is_split = true;
          continue;
        }
        const bool is_sure = most.size() >= least_peers_to_blame && group_.is_rare(some.size()) &&
                             !is_as_built && !is_common;
        group_.add_finding(
            node, name, is_bad(rule.verdict) && !is_sure ? NodeVerdict::inconclusive : rule.verdict,
            words_for(rule, part, value, usual),
            part == nullptr && std::string_view(rule.kind) != "mount"
                ? "look for it with lspci, and reseat it"
                : rule.next_step);
        reported_.insert({node, name, rule.key});
      }
    }
    if (is_split) note_split(rule, name, nodes_with);
  }

  void note_split(const ComparedValue& rule, const std::string& name, const NodesWith& nodes_with) {
    std::vector<std::string> sides;
    for (const auto& [value, some] : nodes_with)
      sides.push_back(fmt::format("{} on {}", written(rule, value), group_.names_of(some)));
    splits_[{fmt::format("the {}", rule.label), text::shorten(text::join(sides, ", "), 400)}]
        .push_back(name);
  }

  const PeerGroup& group_;
  /// By node and kind: how many of its parts are connected.
  std::map<std::pair<int, std::string>, int> connected_;
  /// The parts that get one note, by the value's label and the text of which nodes have what.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> splits_;
  std::set<FindingKey> reported_;
};

}  // namespace

std::set<FindingKey> report_differences(const PeerGroup& group) {
  return ValueComparison(group).report();
}

}  // namespace hpclaunch::nodes
