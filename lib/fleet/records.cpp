#include "fleet/records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <set>

#include "base/containers.hpp"
#include "base/format.hpp"
#include "base/layout.hpp"
#include "base/strings.hpp"
#include "fleet/shares.hpp"

namespace hpclaunch {
namespace fleet {
namespace {

/// Slurm ends a job as soon as it sets one of its nodes down.
constexpr std::int64_t outage_margin_seconds = 60;
/// More nodes than this that go down together point to a rack, a switch or maintenance.
constexpr std::ptrdiff_t most_lost_together = 2;
/// Two sources may give times this far apart for one failure.
constexpr std::chrono::minutes same_failure_margin(10);

/// The jobs that ended as NODE_FAIL when one of their nodes, and hardly any other, went down.
std::vector<TracedFailure> lost_with_their_nodes(const Accounting& accounting) {
  auto downs = accounting.outages;
  std::erase_if(downs, [](const auto& outage) { return !outage.is_down; });
  std::vector<TracedFailure> failures;
  for (const auto& job : accounting.table.jobs) {
    if (job.how != JobEnd::lost_node) continue;
    const auto first_from = [&](std::int64_t time) {
      return std::ranges::lower_bound(downs, unix_time(time), {}, &Accounting::Outage::start);
    };
    const std::span nearby(first_from(job.end - outage_margin_seconds),
                           first_from(job.end + outage_margin_seconds));
    std::set<NodeId> lost;
    for (const auto& outage : nearby) lost.insert(outage.node);
    if (std::ssize(lost) > most_lost_together) continue;
    TracedFailure failure{std::to_string(job.id), time_point(job.end), "node-failure"};
    for (const auto& outage : nearby) {
      if (lost.erase(outage.node) == 0 || !accounting.table.ran_on(job, outage.node)) continue;
      failure.suspect_nodes.push_back(accounting.table.nodes[outage.node]);
      failure.summary = "the node went down: " + outage.reason;
    }
    std::ranges::sort(failure.suspect_nodes);
    if (!failure.suspect_nodes.empty()) failures.push_back(std::move(failure));
  }
  return failures;
}

bool has_name(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

bool points_at(const TracedFailure& failure, const std::string& node) {
  return has_name(failure.suspect_nodes, node) || has_name(failure.nodes_to_test, node);
}

std::string words_for(const Share& share) {
  return fmt::format("{} in {}, where a good node would have {}",
                     text::count_of(share.failures, "failure"), text::count_of(share.days, "day"),
                     text::rounded(share.expected));
}

/// The latest failure of the last four weeks that points at the node, or null.
const TracedFailure* recent_failure(const NodeRecord& node, UnixTime now) {
  for (const auto& failure : node.traced) {
    if (unix_time(failure.time) + four_weeks >= now && points_at(failure, node.name))
      return &failure;
  }
  return nullptr;
}

/// The first of `items` that passes the test, or null.
template <class Item>
const Item* first_of(const std::vector<Item>& items, auto test) {
  const auto found = std::ranges::find_if(items, test);
  return found == items.end() ? nullptr : &*found;
}

/// Only a judgement of this node changes its status, and only a pass clears it.
void set_status(NodeRecord& node, const Share& share, UnixTime now) {
  const auto* check =
      first_of(node.checks, [](const auto& one) { return one.verdict != NodeVerdict::untested; });
  const auto* decided = first_of(node.checks, [](const auto& one) {
    return one.verdict == NodeVerdict::healthy || is_bad(one.verdict);
  });
  const UnixTime checked = decided == nullptr ? 0 : unix_time(decided->time);
  const auto is_open = [&](const TracedFailure& one) {
    return unix_time(one.time) > checked && unix_time(one.time) + four_weeks >= now;
  };
  const auto* failure = first_of(node.traced, [&](const TracedFailure& one) {
    return is_open(one) && has_name(one.suspect_nodes, node.name);
  });
  const auto* hint = first_of(node.traced, [&](const TracedFailure& one) {
    return is_open(one) && points_at(one, node.name);
  });
  const bool stands_out = share.is_beyond_share || !share.shared_with.empty();
  const bool was_in_doubt = check != nullptr && check->verdict != NodeVerdict::healthy;
  node.needs_check =
      was_in_doubt || hint != nullptr || (stands_out && share.last_failure > checked);
  node.status = NodeStatus::suspected;
  if (decided != nullptr && is_bad(decided->verdict)) {
    node.status = NodeStatus::bad;
    node.reason = decided->reason;
  } else if (share.is_beyond_share) {
    node.status = NodeStatus::kills_jobs;
    node.reason = words_for(share);
  } else if (failure != nullptr) {
    node.reason = fmt::format("job {} failed because of it: {}", failure->job_id,
                              failure->summary.empty() ? failure->cause : failure->summary);
  } else if (stands_out) {
    node.reason = fmt::format("{}; {} had the same jobs, so the fault may be there",
                              words_for(share), HostList{share.shared_with}.to_string());
  } else if (was_in_doubt) {
    node.reason = "its last check was inconclusive: " + check->reason;
  } else {
    node.status = check == nullptr ? NodeStatus::unchecked : NodeStatus::ok;
  }
}

void rank(std::vector<NodeRecord>& nodes, UnixTime now) {
  const auto key = [&](const NodeRecord& node) {
    const auto* failure = recent_failure(node, now);
    const bool is_certain = failure != nullptr && has_name(failure->suspect_nodes, node.name);
    return std::tuple(node.status, node.share.chance < notable_chance ? node.share.chance : 1,
                      !is_certain,
                      failure == nullptr ? 0 : -std::int64_t{unix_time(failure->time)});
  };
  std::ranges::sort(nodes, [&](const NodeRecord& a, const NodeRecord& b) {
    return key(a) != key(b) ? key(a) < key(b) : text::NaturalOrder()(a.name, b.name);
  });
}

class RecordMaker {
 public:
  explicit RecordMaker(Sources& sources) : sources_(sources), table_(sources.jobs.table) {
    for (auto& failure : lost_with_their_nodes(sources.jobs))
      sources.traced.push_back(std::move(failure));
    std::erase_if(sources.traced, [&](const auto& one) { return unix_time(one.time) < from(); });
    // Each node that any source names gets an id, which the lists below go by.
    for (const auto& node : sources.nodes) table_.id_of(node.name);
    for (const auto& entry : sources.checks.nodes) table_.id_of(entry.first);
    for (const auto& failure : sources.traced) {
      for (const auto& node : named_by(failure)) add_traced(table_.id_of(node), failure);
    }
  }

  /// Also sets `usual`.
  std::vector<NodeRecord> make(std::vector<UsualValues>& usual,
                               const std::set<std::string>& wanted) {
    // Another thread weighs the jobs while this one goes through the checks.
    auto weighed = std::async([input = share_input()] { return failure_shares(input); });
    usual = sources_.checks.usual_values();
    std::map<std::string, NodeRecord> records;
    const auto add = [&](const std::string& name) {
      return wanted.empty() || wanted.contains(name) ? &records[name] : nullptr;
    };
    for (const auto& node : sources_.nodes) {
      if (auto* record = add(node.name))
        *record = {.slurm_state = node.state,
                   .slurm_reason = node.reason == "none" ? "" : node.reason};
    }
    for (const auto& entry : sources_.checks.nodes) {
      if (sources_.nodes.empty() || !wanted.empty()) add(entry.first);
    }
    for (auto& [name, record] : records) {
      record.name = name;
      sources_.checks.fill(record, usual);
    }
    // Free the checks while the other thread is still busy, since that takes a while.
    sources_.checks.nodes.clear();
    const auto shares = weighed.get();
    for (NodeId id = 0; id < table_.nodes.size(); ++id) {
      const auto& name = table_.nodes[id];
      const bool is_known = shares[id].jobs > 0 || traced_.contains(id);
      if (is_known && (sources_.nodes.empty() || !wanted.empty())) add(name);
    }
    for (auto& [name, record] : records) {
      const auto id = table_.id_of(name);
      record.name = name;
      record.traced = map_each(traced_[id], [](const auto* failure) { return *failure; });
      std::ranges::stable_sort(record.traced, std::greater(), &TracedFailure::time);
      record.share = static_cast<const FailureShare&>(shares[id]);
      set_status(record, shares[id], sources_.now);
    }
    add_outages_and_counters(records);
    std::vector<NodeRecord> all;
    all.reserve(records.size());
    for (auto& entry : records) all.push_back(std::move(entry.second));
    rank(all, sources_.now);
    return all;
  }

  [[nodiscard]] UnixTime from() const { return unix_time(sources_.now - sources_.period_seconds); }

 private:
  static std::set<std::string> named_by(const TracedFailure& failure) {
    std::set names(failure.suspect_nodes.begin(), failure.suspect_nodes.end());
    names.insert(failure.nodes_to_test.begin(), failure.nodes_to_test.end());
    if (!failure.first_error_node.empty()) names.insert(failure.first_error_node);
    return names;
  }

  /// Where several sources have one failure, the one that says most against the node is kept.
  void add_traced(NodeId node, const TracedFailure& failure) {
    const auto weight = [&](const TracedFailure& one) {
      const auto& name = table_.nodes[node];
      return std::pair(has_name(one.suspect_nodes, name), points_at(one, name));
    };
    auto& own = traced_[node];
    const auto same = std::ranges::find_if(own, [&](const TracedFailure* other) {
      return other->job_id == failure.job_id &&
             std::chrono::abs(other->time - failure.time) <= same_failure_margin;
    });
    if (same == own.end()) {
      own.push_back(&failure);
    } else if (weight(failure) > weight(**same)) {
      *same = &failure;
    }
  }

  ShareInput share_input() {
    ShareInput input{table_, sources_.now, sources_.period_seconds, sources_.nodes.size()};
    input.hardware.resize(table_.nodes.size());
    input.last_swap.resize(table_.nodes.size());
    std::map<std::pair<std::string, int>, std::size_t> kinds;
    for (const auto& node : sources_.nodes) {
      const auto kind = kinds.try_emplace({node.gpu_names, node.cpus}, kinds.size() + 1).first;
      input.hardware[table_.id_of(node.name)] = static_cast<std::uint32_t>(kind->second);
    }
    for (const auto& [name, node] : sources_.checks.nodes) {
      if (const auto swaps = swaps_of(node); !swaps.empty())
        input.last_swap[table_.id_of(name)] = unix_time(swaps.front().time);
    }
    for (const auto& failure : sources_.traced) {
      if (failure.suspect_nodes.empty()) continue;
      input.faults.push_back(
          {static_cast<std::uint32_t>(text::parse_digits(failure.job_id).value_or(0)),
           unix_time(failure.time),
           map_each(failure.suspect_nodes, [&](const auto& name) { return table_.id_of(name); })});
    }
    return input;
  }

  void add_outages_and_counters(std::map<std::string, NodeRecord>& records) const {
    const auto& outages = sources_.jobs.outages;
    // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot compile views of libstdc++ 12.
    for (auto outage = outages.rbegin(); outage != outages.rend(); ++outage) {
      const auto record = records.find(table_.nodes[outage->node]);
      if (record == records.end() || (outage->end != 0 && outage->end < from())) continue;
      record->second.outages.push_back(
          {time_point(outage->start),
           outage->end == 0 ? std::nullopt : std::optional(time_point(outage->end)),
           outage->reason});
    }
    for (const auto& counters : sources_.counters) {
      const auto record = records.find(counters.node);
      if (record == records.end()) continue;
      auto& known = record->second.counters;
      if (!known || known->time < counters.time) known = counters;
    }
  }

  Sources& sources_;
  JobTable& table_;
  std::map<NodeId, std::vector<const TracedFailure*>> traced_;
};

}  // namespace

NodeRecords make_records(Sources sources, const std::vector<std::string>& wanted) {
  NodeRecords records{.created = time_point(sources.now)};
  RecordMaker maker(sources);
  records.nodes = maker.make(records.types, {wanted.begin(), wanted.end()});
  for (const auto& entry : sources.checks.sources) records.checks += entry.second.counts ? 1 : 0;
  records.jobs = std::ranges::count_if(sources.jobs.table.jobs,
                                       [&](const PastJob& job) { return job.end >= maker.from(); });
  return records;
}

}  // namespace fleet

std::string_view to_string(NodeStatus status) {
  constexpr std::array names{"bad", "kills-jobs", "suspected", "unchecked", "ok"};
  return names.at(static_cast<std::size_t>(status));
}

const NodeRecord* NodeRecords::find(std::string_view node) const {
  const auto found = std::ranges::find(nodes, node, &NodeRecord::name);
  return found == nodes.end() ? nullptr : &*found;
}

HostList NodeRecords::nodes_to_avoid() const {
  HostList list;
  for (const auto& node : nodes) {
    if (node.status <= NodeStatus::kills_jobs) list.names.push_back(node.name);
  }
  std::ranges::sort(list.names, text::NaturalOrder());
  return list;
}

int NodeRecords::exit_code() const {
  const auto is_marked = [](const NodeRecord& node) {
    return node.status <= NodeStatus::suspected;
  };
  return std::ranges::any_of(nodes, is_marked) ? 1 : 0;
}

}  // namespace hpclaunch
