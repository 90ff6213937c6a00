#include "fleet/documents.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <span>
#include <unordered_map>

#include "base/containers.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "fleet/check_report.hpp"
#include "fleet/stored_checks.hpp"
#include "model/json.hpp"

namespace hpclaunch {
namespace fleet {
namespace {

std::string one_line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Decode>
auto decode_line(std::string_view line, const std::string& cluster, Decode decode) {
  std::optional<decltype(decode(Json()))> value;
  try {
    const auto json = Json::parse(line);
    if (json.at("schema") == 1 && json.at("cluster") == cluster) value = decode(json);
  } catch (const Json::exception&) {
    value.reset();
  } catch (const InputError&) {
    value.reset();
  }
  return value;
}

class RecordWriter {
 public:
  /// The trends' points are most of a document, and building them as `Json` doubles its time.
  void append(std::string& document, const NodeRecord& node) {
    document += one_line_of(all_but_trends(node));
    document.pop_back();
    document += R"(,"trends":{)";
    for (const auto& [metric, trend] : node.trends) {
      if (document.back() != '{') document += ',';
      fmt::format_to(std::back_inserter(document), R"({}:{{"change":{},"usual":{},"times":[)",
                     one_line_of(metric), one_line_of(or_null(trend.change)),
                     one_line_of(or_null(trend.usual)));
      fmt::memory_buffer values;
      for (const auto& [time, value] : trend.points) {
        const char* comma = values.size() == 0 ? "" : ",";
        document.append(comma).append("\"").append(time_of(time)).append("\"");
        fmt::format_to(fmt::appender(values), FMT_COMPILE("{}{}"), comma,
                       std::isfinite(value) ? value : 0);
      }
      document.append(R"(],"values":[)").append(values.data(), values.size()).append("]}");
    }
    document += "}}";
  }

 private:
  Json all_but_trends(const NodeRecord& node) {
    auto json = Json::object();
    json["name"] = node.name;
    json["status"] = to_string(node.status);
    json["reason"] = node.reason;
    json["needs_check"] = node.needs_check;
    json["slurm_state"] = node.slurm_state;
    json["slurm_reason"] = node.slurm_reason;
    json["type"] = node.type;
    json["checks"] = map_each(node.checks, [&](const PastCheck& check) {
      return Json{{"run", check.run},
                  {"time", time_of(check.time)},
                  {"verdict", to_string(check.verdict)},
                  {"reason", check.reason}};
    });
    json["serials"] = node.serials;
    json["counters"] = nullptr;
    if (node.counters)
      json["counters"] = {{"time", time_of(node.counters->time)}, {"parts", node.counters->parts}};
    json["swaps"] = map_each(node.swaps, [&](const PartSwap& swap) {
      return Json{{"part", swap.part},
                  {"old_serial", swap.old_serial},
                  {"new_serial", swap.new_serial},
                  {"time", time_of(swap.time)}};
    });
    json["traced"] = map_each(node.traced, [&](const TracedFailure& failure) {
      return Json{{"job_id", failure.job_id},
                  {"time", time_of(failure.time)},
                  {"cause", failure.cause},
                  {"summary", failure.summary},
                  {"suspect_nodes", failure.suspect_nodes},
                  {"nodes_to_test", failure.nodes_to_test},
                  {"first_error_node", failure.first_error_node}};
    });
    json["outages"] = map_each(node.outages, [&](const NodeOutage& outage) {
      return Json{{"start", time_of(outage.start)},
                  {"end", outage.end ? Json(time_of(*outage.end)) : Json()},
                  {"reason", outage.reason}};
    });
    json["share"] = share_json(node.share);
    return json;
  }

  static Json share_json(const FailureShare& share) {
    return {{"days", share.days},
            {"jobs", share.jobs},
            {"failed_jobs", share.failed_jobs},
            {"failures", share.failures},
            {"expected", share.expected},
            {"chance", share.chance},
            {"beyond_share", share.is_beyond_share},
            {"shared_with", share.shared_with},
            {"job_ids", share.job_ids}};
  }

  /// Formats a time, and remembers the text: all nodes of a check share one time.
  const std::string& time_of(std::chrono::system_clock::time_point time) {
    auto& words = times_[unix_time(time)];
    if (words.empty()) words = text::utc_time(time);
    return words;
  }

  std::unordered_map<UnixTime, std::string> times_;
};

/// Room for a year's record. Growing a document by steps would copy tens of megabytes.
constexpr std::size_t usual_record_bytes = 12'000;

/// A line for each node, each followed by a comma.
std::string lines_of_records(std::span<const NodeRecord> nodes) {
  std::string lines;
  lines.reserve(nodes.size() * usual_record_bytes);
  RecordWriter writer;
  for (const auto& node : nodes) {
    writer.append(lines += "\n    ", node);
    lines += ',';
  }
  return lines;
}

}  // namespace

std::string encode_traced(const TracedFailure& failure, const std::string& cluster) {
  return one_line_of({{"schema", 1},
                      {"cluster", cluster},
                      {"job_id", failure.job_id},
                      {"time", unix_time(failure.time)},
                      {"cause", failure.cause},
                      {"summary", failure.summary},
                      {"suspect_nodes", HostList{failure.suspect_nodes}.to_string()},
                      {"nodes_to_test", HostList{failure.nodes_to_test}.to_string()},
                      {"first_error_node", failure.first_error_node}});
}

std::optional<TracedFailure> decode_traced(std::string_view line, const std::string& cluster) {
  return decode_line(line, cluster, [](const Json& json) {
    const auto nodes_at = [&](const char* key) {
      return HostList::parse(json.at(key).get<std::string>()).names;
    };
    return TracedFailure{
        line_at(json, "job_id"),          time_point(unix_time(count_at(json, "time", UINT32_MAX))),
        line_at(json, "cause"),           line_at(json, "summary"),
        nodes_at("suspect_nodes"),        nodes_at("nodes_to_test"),
        line_at(json, "first_error_node")};
  });
}

std::string encode_counters(const NodeCounters& counters, const std::string& cluster) {
  return one_line_of({{"schema", 1},
                      {"cluster", cluster},
                      {"node", counters.node},
                      {"time", unix_time(counters.time)},
                      {"parts", counters.parts}});
}

std::optional<NodeCounters> decode_counters(std::string_view line, const std::string& cluster) {
  return decode_line(line, cluster, [](const Json& json) {
    return NodeCounters{line_at(json, "node"),
                        time_point(unix_time(count_at(json, "time", UINT32_MAX))),
                        counters_in(json.at("parts"))};
  });
}

}  // namespace fleet

// A node takes one line. With a line for each value, a large cluster's document would have
// millions.
std::string to_json(const NodeRecords& records) {
  auto types = Json::array();
  for (const auto& usual : records.types) {
    types.push_back({{"name", usual.type.name},
                     {"method", usual.type.method},
                     {"metrics", usual.type.metrics},
                     {"nodes", usual.nodes},
                     {"lowest", usual.lowest}});
  }
  auto document = dump({{"schema", 1},
                        {"cluster", records.cluster},
                        {"created", text::utc_time(records.created)},
                        {"exit_code", records.exit_code()},
                        {"exclude", records.nodes_to_avoid().to_string()},
                        {"checks", records.checks},
                        {"jobs", records.jobs},
                        {"accounting", records.has_accounting},
                        {"notes", records.notes},
                        {"types", std::move(types)},
                        {"nodes", Json::array()}});
  document.erase(document.rfind(']'));
  constexpr std::size_t nodes_per_thread = 1024;
  std::vector<std::future<std::string>> pieces;
  for (std::span rest(records.nodes); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), nodes_per_thread));
    pieces.push_back(std::async(fleet::lines_of_records, some));
    rest = rest.subspan(some.size());
  }
  document.reserve(document.size() + records.nodes.size() * fleet::usual_record_bytes);
  for (auto& piece : pieces) document += piece.get();
  if (!pieces.empty()) document.pop_back();
  document += "\n  ]\n}\n";
  return document;
}

}  // namespace hpclaunch
