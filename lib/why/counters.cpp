#include "why/counters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "verdict/causes.hpp"
#include "verdict/inspection_json.hpp"

namespace hpclaunch::why {
namespace {

using TimePoint = std::chrono::system_clock::time_point;

struct FatalCounter {
  const char* name;
  const char* words;
  bool is_of_link;
  /// The counter is the kernel's for a network interface, and not an RDMA port's.
  bool is_of_interface = false;
};

/// The counters of which a single rise can end a job, and that count faults of the node's own
/// parts.
constexpr std::array<FatalCounter, 4> fatal_counters{{
    {"link_downed", link_went_down, true},
    {"carrier_down_count", link_went_down, true, true},
    {"ecc_uncorrected", "it had an uncorrectable memory error", false},
    {"pcie_fatal_errors", "it had a fatal PCIe error", false},
}};

/// No value when the node lacks the part.
std::optional<std::int64_t> counted(const NodeCounters& counters, const std::string& part,
                                    const char* counter) {
  const auto* counts = find_in(counters.parts, part);
  if (counts == nullptr) return std::nullopt;
  return value_in(*counts, counter).value_or(0);
}

/// One counter of one part, on all the nodes that were read.
struct PeerCounts {
  /// The count that most nodes have, and at least two.
  std::optional<std::int64_t> usual{};
  /// A port that is down on most nodes is a spare, and a virtual one that few have is a
  /// container's.
  bool is_in_use = false;
};

PeerCounts peer_counts(const std::vector<NodeReading>& readings, const std::string& part,
                       const char* counter) {
  std::map<std::int64_t, std::size_t> nodes_by_count;
  std::size_t holders = 0;
  std::size_t up = 0;
  bool is_virtual = false;
  for (const auto& reading : readings) {
    const auto count = counted(reading.counters, part, counter);
    if (!count) continue;
    ++nodes_by_count[*count];
    ++holders;
    up += reading.down_parts.contains(part) ? 0 : 1;
    is_virtual = is_virtual || reading.virtual_parts.contains(part);
  }
  PeerCounts peers{.is_in_use = is_virtual ? 2 * up > readings.size() : 2 * up >= holders};
  for (const auto& [count, nodes] : nodes_by_count) {
    if (nodes >= 2 && 2 * nodes > holders) peers.usual = count;
  }
  return peers;
}

struct CounterRise {
  std::int64_t by = 0;
  std::string words{};
  /// The rise cannot have come much before or after the job.
  bool is_timely = false;
  /// The node was out of service in that time.
  bool spans_outage = false;
};

CounterRise rise_of(const NodeReading& reading, const NodePast& past, const std::string& part,
                    const char* counter, const PeerCounts& peers, const verdict::JobFacts& facts) {
  const TimePoint started(facts.started.value_or(std::chrono::seconds(0)));
  const auto now = reading.counters.time;
  const auto ended = facts.ended ? TimePoint(*facts.ended) : now;
  const auto is_timely = [&](TimePoint since) {
    return (started - since) + (now - ended) <= longest_unwatched;
  };
  const auto count = counted(reading.counters, part, counter).value_or(0);
  // Booting sets the counters back.
  if (past.booted > ended) return {};
  if (const auto& last = past.counters;
      last && last->time <= started && past.booted <= last->time) {
    if (const auto before = counted(*last, part, counter); before && *before <= count) {
      return {count - *before,
              fmt::format("since {} ({} rose from {} to {})", text::utc_time(last->time), counter,
                          *before, count),
              is_timely(last->time), past.taken_out > last->time};
    }
  }
  if (!peers.usual) return {};
  return {count - *peers.usual,
          fmt::format("since the node booted ({} is {}, and {} on its peers)", counter, count,
                      *peers.usual),
          past.booted && is_timely(*past.booted) && !past.was_suspected,
          past.taken_out > past.booted};
}

/// Whether TCP may have lost packets on any of the job's nodes. A link that goes down under a job
/// makes the senders time out, and ranks that only wait for each other do not.
bool has_tcp_timed_out(const std::vector<NodeReading>& readings,
                       const std::map<std::string, NodePast>& past, const verdict::JobFacts& facts,
                       const std::set<std::string>& own) {
  const TimePoint started(facts.started.value_or(std::chrono::seconds(0)));
  const auto timeouts_in = [](const NodeCounters& counters) {
    return counted(counters, "", "tcp_timeouts").value_or(0);
  };
  return std::ranges::any_of(readings, [&](const NodeReading& reading) {
    if (!own.contains(reading.counters.node)) return false;
    const auto* known = find_in(past, reading.counters.node);
    const bool has_baseline = known != nullptr && known->counters &&
                              known->counters->time <= started &&
                              known->booted <= known->counters->time;
    return timeouts_in(reading.counters) > (has_baseline ? timeouts_in(*known->counters) : 0);
  });
}

/// Whether the job's ranks waited for each other or lost each other, for no reason that the log
/// shows. A deadlock looks like that too.
bool was_left_waiting(const verdict::Diagnosis& from_log) {
  const auto* cause = verdict::cause_named(from_log.cause);
  if (cause == nullptr || (cause->owner != Owner::unknown && cause->owner != Owner::node))
    return false;
  constexpr std::array others{"hang", "library-error", "node-silent", "workload-failed"};
  return cause->clue == verdict::Clue::consequence || cause->source == verdict::Source::workload ||
         std::ranges::find(others, cause->id) != others.end() ||
         (cause->id == "unexplained" && from_log.first_error);
}

/// Why a link that went down and came back is not taken for the cause; null if it is.
const char* misfit_of_link(const CounterRise& rise, bool carries_tcp, bool has_lost_packets,
                           const verdict::JobFacts& facts, const verdict::Diagnosis& from_log) {
  if (facts.nodes.size() < 2) return "the job ran on one node";
  if (from_log.owner == Owner::network) return nullptr;
  // RDMA gives up on a dead link with an error of its own.
  if (!was_left_waiting(from_log) || !carries_tcp) return "the log shows no sign of that";
  if (rise.spans_outage) return "the node was out of service in that time";
  return has_lost_packets ? nullptr : "TCP lost no packets on the job's nodes";
}

}  // namespace

std::optional<NodeReading> read_node_reading(const std::string& document, TimePoint now) {
  const auto inspection = verdict::read_inspection(document);
  if (!inspection) return std::nullopt;
  NodeReading reading{{inspection->node, now}};
  for (const auto& part : inspection->parts) {
    if (part.counters) reading.counters.parts[part.name] = *part.counters;
    if (value_in(part.values, "link") == "down") reading.down_parts.insert(part.name);
    if (value_in(part.values, "physical") == "no") reading.virtual_parts.insert(part.name);
  }
  for (const auto& finding : inspection->findings) {
    if (finding.severity == "fault")
      reading.faults.push_back(finding.part + (finding.part.empty() ? "" : ": ") + finding.what);
  }
  return reading;
}

CounterFindings compare_counters(const std::vector<NodeReading>& readings,
                                 const std::map<std::string, NodePast>& past,
                                 const verdict::JobFacts& facts,
                                 const verdict::Diagnosis& from_log) {
  const std::set<std::string> own(facts.nodes.begin(), facts.nodes.end());
  const bool has_lost_packets = has_tcp_timed_out(readings, past, facts, own);
  CounterFindings findings;
  std::map<std::pair<std::string, std::string>, PeerCounts> peers;
  // The nodes on which a link went down (under true), or another part failed (under false).
  std::map<bool, std::set<std::string>> hit_nodes;
  for (const auto& reading : readings) {
    const auto& node = reading.counters.node;
    const auto known = value_in(past, node).value_or(NodePast{});
    std::vector<std::pair<verdict::NodeFault, bool>> found;
    found.reserve(reading.faults.size());
    if (!reading.faults.empty()) hit_nodes[false].insert(node);
    for (const auto& words : reading.faults) found.push_back({{node, words, false}, true});
    for (const auto& [part, counts] : reading.counters.parts) {
      for (const auto& counter : fatal_counters) {
        if (!counts.contains(counter.name)) continue;
        const auto [peer, is_new] = peers.try_emplace({part, counter.name});
        if (is_new) peer->second = peer_counts(readings, part, counter.name);
        const auto rise = rise_of(reading, known, part, counter.name, peer->second, facts);
        if (rise.by <= 0 || !peer->second.is_in_use) continue;
        auto words =
            fmt::format("{}: {} {} {}", part, counter.words,
                        rise.by == 1 ? "once" : text::count_of(rise.by, "time"), rise.words);
        const char* misfit = nullptr;
        if (reading.down_parts.contains(part)) {
          words += ", and is still down";
        } else if (counter.is_of_link) {
          misfit = misfit_of_link(rise, counter.is_of_interface, has_lost_packets, facts, from_log);
        }
        if (misfit != nullptr) words += fmt::format(", but {}", misfit);
        if (rise.is_timely) hit_nodes[counter.is_of_link].insert(node);
        found.push_back({{node, words, counter.is_of_link}, rise.is_timely && misfit == nullptr});
      }
    }
    for (auto& [fault, is_sure] : found) {
      if (own.contains(node))
        (is_sure ? findings.faults : findings.doubts).push_back(std::move(fault));
    }
  }

  // What several nodes have may be the fault of a switch, or of a job other than this one.
  const auto most_hit = std::max<std::size_t>(1, readings.size() / 100);
  for (auto& fault : std::exchange(findings.faults, {})) {
    const bool is_rare = hit_nodes[fault.is_of_link].size() <= most_hit;
    (is_rare ? findings.faults : findings.doubts).push_back(std::move(fault));
  }
  return findings;
}

std::vector<NodeReading> readings_to_store(std::vector<NodeReading> readings,
                                           const std::map<std::string, NodePast>& past,
                                           const std::vector<verdict::NodeFault>& faults) {
  std::erase_if(readings, [&](const NodeReading& reading) {
    const auto& now = reading.counters;
    const auto known = value_in(past, now.node).value_or(NodePast{});
    if (!known.counters || known.booted > known.counters->time ||
        std::ranges::count(faults, now.node, &verdict::NodeFault::node) > 0)
      return false;
    for (const auto& [part, counts] : known.counters->parts) {
      for (const auto& counter : fatal_counters) {
        if (counted(now, part, counter.name) > value_in(counts, counter.name).value_or(0))
          return true;
      }
    }
    return false;
  });
  return readings;
}

}  // namespace hpclaunch::why
