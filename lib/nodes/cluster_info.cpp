#include "nodes/cluster_info.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "slurm/client.hpp"

namespace hpclaunch::nodes {
namespace {

using slurm::field_in;

/// Expands a host list. Slurm's ways to say that there are none, such as `None assigned`, give an
/// empty list.
std::vector<std::string> host_names(std::string_view list) {
  if (list.starts_with("None") || list.starts_with('(')) return {};
  try {
    return HostList::parse(list).names;
  } catch (const InputError& error) {
    throw ClusterError(fmt::format("Slurm's answer cannot be read: {}", error.what()));
  }
}

/// How many CPUs a list such as `0-3,8` names.
int cpu_count(std::string_view ranges) {
  int count = 0;
  for (const auto range : text::split(ranges, ',')) {
    const auto ends = text::split(range, '-');
    count += slurm::leading_number(ends.back()) - slurm::leading_number(ends.front()) + 1;
  }
  return count;
}

/// Splits what follows `mark` in each line at `|`. Lines without it, or with too few fields, are
/// skipped.
std::vector<std::vector<std::string_view>> marked_rows(std::string_view output,
                                                       std::string_view mark, std::size_t fields) {
  std::vector<std::vector<std::string_view>> rows;
  for (const auto line : text::lines(output)) {
    const auto at = line.find(mark);
    if (at == std::string_view::npos) continue;
    auto row = text::split(line.substr(at + mark.size()), '|', fields);
    if (row.size() == fields) rows.push_back(std::move(row));
  }
  return rows;
}

/// The output of one query. Empty when Slurm has no such object; throws when it could not be
/// reached.
std::string answer_in(const shell::Reply& reply, const char* kind, const Cluster& cluster) {
  const auto* record = reply.find(kind);
  if (record == nullptr) return {};
  auto said = text::printable(record->at(2));
  if (record->at(1) == "0") return said;
  if (std::string_view(kind) == "sinfo" || text::contains(said, "Unable to contact") ||
      text::contains(said, "timed out")) {
    throw shell::LostContact(fmt::format("cluster {}: {} failed: {}", cluster.name, kind,
                                         text::shorten(text::one_line(said), 400)));
  }
  return {};
}

}  // namespace

ClusterInfo query_cluster(shell::Remote& remote, const Cluster& cluster, const ClusterQuery& query,
                          const std::stop_token& stop) {
  const auto ask = [&](const std::vector<std::vector<std::string>>& calls) {
    shell::Program program;
    slurm::prepare(program, cluster);
    for (const auto& call : calls) program.call(call);
    return remote.run(program, stop);
  };
  std::vector<std::vector<std::string>> calls{slurm::node_list_call()};
  if (query.wants_topology) {
    calls.push_back({"ask", "topology", "scontrol", "show", "topology"});
    calls.push_back({"ask", "version", "sinfo", "--version"});
    calls.push_back({"ask", "partitions", "scontrol", "--all", "--oneliner", "show", "partition"});
  }
  if (!query.job_id.empty())
    calls.push_back({"ask", "job", "scontrol", "--details", "show", "job", query.job_id});
  if (!query.reservation.empty()) {
    calls.push_back({"ask", "reservation", "scontrol", "--oneliner", "show",
                     "reservation=" + query.reservation});
  }
  const auto reply = ask(calls);
  ClusterInfo info{answer_in(reply, "sinfo", cluster), answer_in(reply, "topology", cluster),
                   answer_in(reply, "job", cluster), answer_in(reply, "reservation", cluster),
                   answer_in(reply, "version", cluster)};
  const auto partitions = answer_in(reply, "partitions", cluster);
  std::map<std::string, std::string> topologies;
  for (const auto line : text::lines(partitions)) {
    const std::string name(field_in(line, "Topology"));
    if (name.empty()) continue;
    if (!topologies.contains(name)) {
      topologies[name] = answer_in(ask({{"ask", "topology", "scontrol", "show", "topology", name}}),
                                   "topology", cluster);
    }
    info.partition_topologies.emplace(field_in(line, "PartitionName"), topologies[name]);
  }
  // The controller forgets a job within minutes of its end.
  if (!query.job_id.empty() && info.job.empty()) {
    info.job = answer_in(
        ask({{"ask", "sacct", "sacct", "--allusers", "--allocations", "--noheader", "--parsable2",
              "--jobs=" + query.job_id, "--format=User,JobIDRaw,State,Partition,NodeList"}}),
        "sacct", cluster);
  }
  return info;
}

std::map<std::string, SlurmNode> nodes_by_name(const ClusterInfo& info) {
  std::map<std::string, SlurmNode> by_name;
  for (const auto& node : slurm::list_nodes(info.nodes)) by_name[node.name] = node;
  return by_name;
}

std::optional<int> read_release(const ClusterInfo& info) {
  static const RE2 release(R"(slurm\S* (\d\d)\.(\d\d?)\b)");
  int year = 0;
  int month = 0;
  if (!RE2::PartialMatch(info.version, release, &year, &month)) return std::nullopt;
  return year * 100 + month;
}

std::vector<SlurmSwitch> read_topology(std::string_view topology) {
  std::vector<SlurmSwitch> switches;
  for (const auto line : text::lines(topology)) {
    const auto block = field_in(line, "BlockName");
    SlurmSwitch found{.name = std::string(block.empty() ? field_in(line, "SwitchName") : block),
                      .is_block = !block.empty()};
    if (found.name.empty()) continue;
    found.switches = host_names(field_in(line, "Switches"));
    if (found.switches.empty()) found.nodes = host_names(field_in(line, "Nodes"));
    switches.push_back(std::move(found));
  }
  return switches;
}

std::optional<Allocation> read_job(const ClusterInfo& info) {
  std::string_view words = info.job;
  if (field_in(words, "JobState").empty()) {
    const auto rows = marked_rows(words, "|", 4);
    if (rows.empty()) return std::nullopt;
    const auto& row = rows.back();
    return Allocation{std::string(row[0]), std::string(row[1].substr(0, row[1].find(' '))),
                      std::string(row[2]), host_names(row[3])};
  }
  // The id of an array or a heterogeneous job shows several jobs. Take the first.
  words = words.substr(words.find("JobId="));
  words = words.substr(0, words.find("\nJobId="));
  Allocation job{std::string(field_in(words, "JobId")), std::string(field_in(words, "JobState")),
                 std::string(field_in(words, "Partition")),
                 host_names(field_in(words, "NodeList"))};
  for (const auto line : text::lines(words)) {
    if (!line.starts_with("Nodes=")) continue;
    for (const auto& name : host_names(field_in(line, "Nodes")))
      job.shares[name] = {cpu_count(field_in(line, "CPU_IDs")),
                          slurm::gpu_count(field_in(line, "GRES"))};
  }
  return job;
}

std::vector<std::string> read_reserved_nodes(const ClusterInfo& info) {
  return host_names(field_in(info.reservation, "Nodes"));
}

}  // namespace hpclaunch::nodes
