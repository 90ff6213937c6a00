#include "verdict/diagnosis/places.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "base/layout.hpp"
#include "base/strings.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/evidence.hpp"

namespace hpclaunch::verdict {
namespace {

constexpr std::size_t most_tasks = 100'000;

std::string short_name_of(const std::string& name) {
  return address_in(name) == name ? name : name.substr(0, name.find('.'));
}

template <class Map>
typename Map::mapped_type value_or_empty(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type{} : found->second;
}

}  // namespace

std::optional<std::pair<std::string, std::string>> ends_named_in(const std::string& line) {
  static const RE2 ends(R"(\] from ([A-Za-z][\w.-]{0,99}) to: ([A-Za-z][\w.-]{0,99}))");
  std::pair<std::string, std::string> names;
  if (!text::contains(line, " to: ") || !RE2::PartialMatch(line, ends, &names.first, &names.second))
    return std::nullopt;
  return names;
}

Places::Places(const LogSigns& log, const JobFacts& facts)
    : log_(log), facts_(facts), nodes_(facts.nodes.begin(), facts.nodes.end()) {
  for (const auto& node : nodes_) by_short_name_.emplace(short_name_of(node), node);
  read_srun_lines();
  if (facts.nodes.empty()) {
    auto hosts = node_names(log.node_list);
    const bool lists_one = hosts.size() == 1;
    hosts.insert(hosts.end(), log.hosts.begin(), log.hosts.end());
    for (const auto& host : hosts) {
      const auto name = short_name_of(host);
      if (by_short_name_.emplace(name, name).second) nodes_.insert(name);
    }
    if (lists_one && nodes_.size() == 1) only_node_ = *nodes_.begin();
  } else if (facts.nodes.size() == 1) {
    only_node_ = facts.nodes.front();
  }
  read_steps();
}

void Places::read_srun_lines() {
  static const RE2 names_node(
      R"((?:srun: error: ([\w.-]+): tasks? ([\d,-]+):|(?:\d ON|TERMINATED ON|on node|failure on) ([\w.-]+)(?:[\s:]|$)))");
  for (const auto& sign : log_.signs) {
    if (const auto ends = sign.cause != nullptr && facts_.nodes.empty() ? ends_named_in(sign.text)
                                                                        : std::nullopt) {
      for (const auto& end : {ends->first, ends->second}) {
        if (by_short_name_.emplace(short_name_of(end), end).second) nodes_.insert(end);
      }
    }
    const bool is_launchers = sign.role == Role::srun || sign.role == Role::notice ||
                              (sign.cause != nullptr && (sign.cause->source == Source::slurm_line ||
                                                         sign.cause->id == "daemon-lost"));
    std::string host;
    std::string tasks;
    std::string other;
    if (!is_launchers || sign.was_survived() ||
        !RE2::PartialMatch(sign.text, names_node, &host, &tasks, &other))
      continue;
    host += other;
    if (facts_.nodes.empty() && host.size() <= 100 && address_in(host) != host &&
        !text::parse_digits(host) && by_short_name_.emplace(short_name_of(host), host).second)
      nodes_.insert(host);
    for (const auto range : text::split(tasks, ',')) {
      const auto ends = text::split(range, '-');
      const auto first = text::parse_digits(ends.front()).value_or(0);
      const auto last = text::parse_digits(ends.back()).value_or(-1);
      for (auto task = first; task <= last && task - first < 1024 && task < INT32_MAX; ++task) {
        if (host_of_task_.size() >= most_tasks) return;
        const auto [place, is_new] = host_of_task_.emplace(task, host);
        if (!is_new && place->second != host) place->second.clear();
      }
    }
  }
}

/// With one task on each node, the tasks follow the nodes' order under any distribution.
void Places::read_steps() {
  const StepFacts* only = nullptr;
  for (const auto& step : facts_.steps) {
    if (!text::parse_digits(step.id)) continue;
    if (only != nullptr && (only->nodes != step.nodes || only->tasks != step.tasks)) return;
    only = &step;
  }
  if (only == nullptr || only->tasks != std::ssize(only->nodes)) return;
  for (std::size_t i = 0; i < only->nodes.size(); ++i) {
    const auto task = static_cast<std::int64_t>(i);
    if (!log_.host_of_task.contains(task)) host_of_task_.emplace(task, only->nodes[i]);
  }
}

std::vector<std::string> Places::in_order(const NodeSet& nodes) const {
  auto ordered = facts_.nodes;
  std::erase_if(ordered, [&](const std::string& node) { return !nodes.contains(node); });
  if (!facts_.nodes.empty()) return ordered;
  ordered.assign(nodes.begin(), nodes.end());
  std::ranges::sort(ordered, text::NaturalOrder{});
  return ordered;
}

std::string Places::node_named(const std::string& name) const {
  if (name.empty() || nodes_.contains(name)) return name;
  const auto short_name = short_name_of(name);
  for (const auto& alias : {name, short_name}) {
    if (auto node = value_or_empty(facts_.aliases, alias); nodes_.contains(node)) return node;
  }
  if (address_in(name) != name) return value_or_empty(by_short_name_, short_name);
  // A cloud names its hosts after their addresses.
  if (auto node = value_or_empty(by_short_name_, "ip-" + text::replace_all(name, ".", "-"));
      !node.empty())
    return node;
  auto owner = value_or_empty(log_.owner_of_address, name);
  if (address_in(owner.host) == owner.host) owner.host.clear();
  return node_of(owner);
}

std::string Places::node_or_host(const std::string& name) const {
  static const RE2 host_name(R"([A-Za-z][\w.-]{0,99})");
  const auto node = node_named(name);
  return node.empty() && facts_.nodes.empty() && RE2::FullMatch(name, host_name) ? name : node;
}

std::string Places::node_of(const Printer& printer) const {
  for (const auto& name : {printer.host, printer.maybe_host}) {
    if (auto node = address_in(name).empty() ? node_named(name) : ""; !node.empty()) return node;
  }
  if (auto node = node_of_task(printer.task); !node.empty()) return node;
  return node_of_rank(printer.rank);
}

std::string Places::node_of_task(std::int64_t task) const {
  auto host = value_or_empty(host_of_task_, task);
  if (host.empty()) host = value_or_empty(log_.host_of_task, task);
  return address_in(host).empty() ? node_named(host) : "";
}

std::string Places::node_of_rank(std::int64_t rank) const {
  const auto host = value_or_empty(log_.host_of_rank, rank);
  if (auto node = address_in(host).empty() ? node_named(host) : ""; !node.empty()) return node;
  return node_of_task(text::parse_digits(value_or_empty(log_.task_of_rank, rank)).value_or(-1));
}

NodeSet Places::nodes_in(std::string_view text) const {
  static const RE2 word(R"(([A-Za-z][\w-]*))");
  NodeSet found;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string name; RE2::FindAndConsume(&rest, word, &name);) found.insert(node_named(name));
  found.erase("");
  return found;
}

NodeSet Places::nodes_listed(const std::string& list) const {
  NodeSet found;
  for (const auto& name : node_names(list)) found.insert(node_or_host(name));
  found.erase("");
  return found;
}

std::map<std::string, std::size_t> Places::rank_counts() const {
  std::set<std::int64_t> ranks;
  for (const auto* places : {&log_.host_of_rank, &log_.task_of_rank}) {
    for (const auto& place : *places) ranks.insert(place.first);
  }
  std::map<std::string, std::size_t> counts;
  for (const auto rank : ranks) ++counts[node_of_rank(rank)];
  counts.erase("");
  return counts;
}

}  // namespace hpclaunch::verdict
