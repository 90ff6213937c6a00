#include "slurm/nodes.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch {

bool SlurmNode::has_vanished() const {
  return text::contains(state, "*") ||
         (is_dead() && (reason == "Not responding" || reason == "Node unexpectedly rebooted"));
}

bool SlurmNode::is_dead() const {
  return state.starts_with("down") || state.starts_with("fail") || text::contains(state, "*");
}

bool SlurmNode::is_out_of_service() const { return is_dead() || state.starts_with("drain"); }

std::string SlurmNode::obstacle(bool has_reservation) const {
  const auto word = state.substr(0, state.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
  const auto suffix = state.substr(word.size());
  const auto why = reason.empty() ? "" : fmt::format(" ({})", reason);
  if (text::contains(suffix, "*")) return "not responding" + why;
  if (word == "allocated" || word == "mixed") return "busy with another job";
  if (suffix.find_first_of("~%!") != std::string::npos) return "powered down";
  if (suffix.find_first_of("#@^") != std::string::npos) return "starting, or about to reboot";
  if (word == "reserved" || word == "maint" || text::contains(suffix, "$"))
    return has_reservation ? "" : "in a reservation; name it to test there";
  // A node in the state `completing` is usually just finishing an earlier job.
  return word == "idle" || word == "completing" || word == "planned" ? "" : word + why;
}

bool SlurmNode::is_reserved() const {
  // `$` marks a node in a reservation for maintenance.
  static const RE2 reserved(
      R"((?:reserved|maint)[~#%!@^+$-]*|(?:idle|mixed|allocated|completing|planned)\$)");
  return RE2::FullMatch(state, reserved);
}

bool SlurmNode::is_usable() const {
  static const RE2 usable(
      R"((?:idle|mixed|allocated|completing|planned|blocked|perfctrs|power\w+)[~#%!@^+-]*)");
  return RE2::FullMatch(state, usable);
}

namespace slurm {
namespace {

/// Marks a row among whatever a site's wrapper prints. The reason's time stands before the mark,
/// because the rows that release 0.1.0 stored have none, and end with the reason.
constexpr std::string_view node_mark = "~node|";

/// The GPU entries of `gpu:h100:8(S:0-1),nic:4`, without what is in brackets.
std::vector<std::string> gpu_entries(std::string_view gres) {
  std::string plain;
  int depth = 0;
  for (const char letter : gres) {
    depth += letter == '(' ? 1 : 0;
    if (depth == 0) plain += letter;
    depth -= letter == ')' ? 1 : 0;
  }
  std::vector<std::string> entries;
  for (const auto entry : text::split(plain, ',')) {
    if (entry.starts_with("gpu:")) entries.emplace_back(entry);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

SlurmPartition partition_of(std::string_view name, std::string_view availability,
                            std::string_view time_limit, std::string_view job_sizes) {
  SlurmPartition partition{.name = std::string(name.substr(0, name.find('*'))),
                           .is_default = name.ends_with('*'),
                           .is_up = availability == "up",
                           .time_limit = text::parse_slurm_duration(time_limit),
                           .time_limit_text = std::string(time_limit)};
  if (const int most = leading_number(text::split(job_sizes, '-').back()); most > 0)
    partition.most_nodes = most;
  return partition;
}

}  // namespace

std::string_view field_in(std::string_view words, const std::string& key) {
  for (auto at = words.find(key + "="); at != std::string_view::npos;
       at = words.find(key + "=", at + 1)) {
    if (at > 0 && words[at - 1] != ' ' && words[at - 1] != '\n') continue;
    const auto rest = words.substr(at + key.size() + 1);
    const auto value = rest.substr(0, rest.find_first_of(" \n"));
    return value == "(null)" ? "" : value;
  }
  return {};
}

int leading_number(std::string_view text) {
  const auto digits =
      text.substr(0, std::min<std::size_t>(text.find_first_not_of("0123456789"), 9));
  return static_cast<int>(text::parse_digits(digits).value_or(0));
}

int gpu_count(std::string_view gres) {
  int count = 0;
  for (const auto& entry : gpu_entries(gres))
    count += leading_number(std::string_view(entry).substr(entry.rfind(':') + 1));
  return count;
}

std::vector<std::string> node_list_call(const std::string& states) {
  std::vector<std::string> words{
      "ask",
      "sinfo",
      "env",
      "SLURM_TIME_FORMAT=%s",
      "timeout",
      "30",
      "sinfo",
      "--all",
      "--Node",
      "--noheader",
      fmt::format("--format=|%H{}%N|%n|%T|%c|%m|%G|%f|%P|%a|%l|%s|%E", node_mark)};
  if (!states.empty()) words.push_back("--states=" + states);
  return words;
}

std::vector<SlurmNode> list_nodes(std::string_view sinfo_text) {
  constexpr std::size_t columns = 12;
  std::vector<SlurmNode> nodes;
  std::map<std::string_view, std::size_t> places;
  const auto clean = text::printable(sinfo_text);
  // A node has a row for each of its partitions.
  for (const auto line : text::lines(clean)) {
    const auto at = line.find(node_mark);
    if (at == std::string_view::npos) continue;
    const auto row = text::split(line.substr(at + node_mark.size()), '|', columns);
    if (row.size() < columns) continue;
    const auto [place, is_new] = places.try_emplace(row[0], nodes.size());
    if (is_new) {
      auto& node =
          nodes.emplace_back(SlurmNode{.name = std::string(row[0]),
                                       .host = std::string(row[1]),
                                       .state = text::lower(row[2]),
                                       .reason = std::string(row[11] == "none" ? "" : row[11]),
                                       .cpus = leading_number(row[3]),
                                       .mebibytes = leading_number(row[4]),
                                       .gpus = gpu_count(row[5]),
                                       .gpu_names = text::join(gpu_entries(row[5]), ",")});
      for (const auto feature : text::split(row[6], ',')) {
        if (feature != "(null)" && !feature.empty()) node.features.emplace_back(feature);
      }
      const auto time = text::parse_digits(text::split(line.substr(0, at), '|').back());
      if (time && *time < std::int64_t{1} << 40) node.reason_time.emplace(*time);
    }
    nodes[place->second].partitions.push_back(partition_of(row[7], row[8], row[9], row[10]));
  }
  return nodes;
}

std::map<std::string, NodeTrouble> troubles_of(const std::vector<SlurmNode>& nodes) {
  std::map<std::string, NodeTrouble> troubles;
  for (const auto& node : nodes) {
    const bool is_silent = text::contains(node.state, "*");
    if (is_silent && (node.reason.empty() || node.state.starts_with("draining"))) {
      // Slurm has not yet marked it down, so any reason and time are those of an earlier drain.
      troubles[node.name] = {"Not responding"};
    } else {
      troubles[node.name] = {node.reason.empty() ? "no reason given" : node.reason,
                             is_silent || !node.state.starts_with("drain"), node.reason_time};
    }
  }
  return troubles;
}

}  // namespace slurm
}  // namespace hpclaunch
