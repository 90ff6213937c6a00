// The cluster's nodes, as sinfo lists them.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/records.hpp"

namespace hpclaunch {

struct SlurmPartition {
  std::string name{};
  bool is_default = false;
  bool is_up = true;
  /// No value when there is no limit.
  std::optional<std::chrono::seconds> time_limit{};
  std::optional<int> most_nodes{};
  /// The time limit in sinfo's words, such as `4:00:00` or `infinite`.
  std::string time_limit_text{};
};

struct SlurmNode {
  std::string name{};
  std::string host{};
  /// In lower case, with any suffix, such as the `*` of a node that does not answer.
  std::string state{};
  std::string reason{};
  int cpus = 0;
  std::int64_t mebibytes = 0;
  int gpus = 0;
  /// Such as `gpu:h100:8`.
  std::string gpu_names{};
  std::vector<std::string> features{};
  std::vector<SlurmPartition> partitions{};
  /// When `reason` was set, by the controller's clock.
  std::optional<std::chrono::seconds> reason_time{};

  /// Down, failed or not responding.
  [[nodiscard]] bool is_dead() const;
  /// Dead because it stopped answering or rebooted, and not by someone's order.
  [[nodiscard]] bool has_vanished() const;
  /// Dead, drained or draining.
  [[nodiscard]] bool is_out_of_service() const;
  /// Up, but held by a reservation, as for maintenance.
  [[nodiscard]] bool is_reserved() const;
  /// It runs jobs, or would start one outside any reservation.
  [[nodiscard]] bool is_usable() const;
  /// Why a new job could not have it now; empty when it could.
  [[nodiscard]] std::string obstacle(bool has_reservation) const;
};

namespace slurm {

/// The call that replies with the record `sinfo`: its exit status, and the text for `list_nodes`.
/// `states` is a value for sinfo's `--states`; empty means all. Needs `prepare`.
std::vector<std::string> node_list_call(const std::string& states = {});

/// In Slurm's order. Also reads the text that a node check of any release stored in `check.json`.
std::vector<SlurmNode> list_nodes(std::string_view sinfo_text);

/// The states to ask for before calling `troubles_of`.
inline constexpr const char* troubled_states = "down,drain,fail,no_respond";
/// Why each of these nodes is out of service, by its name.
std::map<std::string, NodeTrouble> troubles_of(const std::vector<SlurmNode>& nodes);

/// The number that `text` starts with, as in `8+`; 0 when there is none.
int leading_number(std::string_view text);
/// The GPUs among generic resources such as `gpu:h100:8(S:0-1),nic:4`.
int gpu_count(std::string_view gres);

/// The value of the first `key=` among scontrol's words; empty when there is none.
std::string_view field_in(std::string_view words, const std::string& key);

}  // namespace slurm
}  // namespace hpclaunch
