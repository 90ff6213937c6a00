// A `NodeReport`'s own functions, and its JSON.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "hpclaunch/nodes.hpp"
#include "report/json.hpp"
#include "text/file.hpp"
#include "text/shell.hpp"
#include "text/time.hpp"
#include "text/unicode.hpp"

namespace hpclaunch {

std::string_view to_string(NodeVerdict verdict) {
  constexpr std::array names{"healthy", "slow",     "wrong",       "hung",
                             "failed",  "untested", "inconclusive"};
  return names.at(static_cast<std::size_t>(verdict));
}

bool is_bad(NodeVerdict verdict) {
  return verdict == NodeVerdict::slow || verdict == NodeVerdict::wrong ||
         verdict == NodeVerdict::hung || verdict == NodeVerdict::failed;
}

HostList NodeReport::bad_nodes() const {
  HostList bad;
  for (const auto& node : nodes) {
    if (is_bad(node.verdict)) bad.names.push_back(node.name);
  }
  return bad;
}

std::vector<std::string> NodeReport::drain_commands() const {
  constexpr std::size_t longest_reason = 160;
  std::vector<std::string> commands;
  for (const auto& node : nodes) {
    if (!is_bad(node.verdict) || !injected.empty()) continue;
    const auto verdict = to_string(node.verdict);
    const auto reason = node.reason.starts_with(verdict)
                            ? "hpclaunch: " + node.reason
                            : fmt::format("hpclaunch: {}: {}", verdict, node.reason);
    commands.push_back(
        fmt::format("scontrol update nodename={} state=drain reason={}",
                    text::shell_quote(text::one_line(node.name)),
                    text::shell_quote(text::shorten(text::one_line(reason), longest_reason))));
  }
  return commands;
}

int NodeReport::exit_code() const {
  if (!fabric.empty() || !bad_nodes().names.empty()) return 1;
  const auto is_healthy = [](const NodeResult& node) {
    return node.verdict == NodeVerdict::healthy;
  };
  return !nodes.empty() && std::all_of(nodes.begin(), nodes.end(), is_healthy) ? 0 : 3;
}

std::string to_json(const NodeReport& report) {
  Json json{{"schema", 1},
            {"run", report.run},
            {"cluster", report.cluster},
            {"created", text::utc_time(report.created)},
            {"exit_code", report.exit_code()},
            {"exclude", report.bad_nodes().to_string()},
            {"drain", report.drain_commands()},
            {"notes", report.notes},
            {"injected", report.injected}};
  const auto list = [&](const char* key, const auto& items, auto describe) {
    auto described = Json::array();
    for (const auto& item : items) described.push_back(describe(item));
    json[key] = std::move(described);
  };
  list("nodes", report.nodes, [](const NodeResult& node) {
    return Json{{"name", node.name},       {"verdict", to_string(node.verdict)},
                {"reason", node.reason},   {"gpu", node.gpu},
                {"type", node.type},       {"switch", node.leaf_switch},
                {"metrics", node.metrics}, {"tests", node.tests}};
  });
  list("fabric", report.fabric, [](const FabricFault& fault) {
    return Json{{"switches", fault.switches},
                {"nodes", fault.nodes},
                {"reason", fault.reason},
                {"tests", fault.tests}};
  });
  list("types", report.types, [](const NodeType& type) {
    return Json{{"name", type.name}, {"method", type.method}, {"metrics", type.metrics}};
  });
  list("rounds", report.rounds, [](const NodeRound& round) {
    return Json{
        {"run", round.run}, {"jobs", round.jobs}, {"elapsed_seconds", round.elapsed.count()}};
  });
  list("tests", report.tests, [](const NodeTest& test) {
    return Json{
        {"round", test.round},   {"nodes", test.nodes},     {"verdict", to_string(test.verdict)},
        {"reason", test.reason}, {"metrics", test.metrics}, {"suspect_gpus", test.suspect_gpus},
        {"log", test.log}};
  });
  return dump(json);
}

std::string to_json(const NodeCheckEstimate& estimate) {
  return dump({{"schema", 1},
               {"nodes", estimate.nodes.names},
               {"unavailable", estimate.unavailable},
               {"least_rounds", estimate.least_rounds},
               {"most_rounds", estimate.most_rounds},
               {"jobs_per_round", estimate.jobs_per_round},
               {"most_node_hours", estimate.most_node_hours}});
}

std::vector<NodeType> load_node_baseline(const std::filesystem::path& file) {
  const auto refuse = [&](std::string_view why) {
    return InputError(fmt::format("the baseline {} {}; give a file that check-nodes --json wrote",
                                  file.string(), why));
  };
  std::vector<NodeType> types;
  try {
    const auto json = Json::parse(text::read_text_file(file, 256));
    if (json.at("schema") != 1) throw refuse("is of a later release");
    for (const auto& type : json.at("types")) {
      types.push_back({type.at("name").get<std::string>(), type.at("method").get<std::string>(),
                       type.at("metrics").get<std::map<std::string, double>>()});
    }
  } catch (const Json::exception&) {
    throw refuse("is not a report on nodes");
  }
  std::erase_if(types, [](const NodeType& type) { return type.metrics.empty(); });
  if (types.empty()) throw refuse("holds no figure");
  return types;
}

}  // namespace hpclaunch
