// A `NodeReport`'s own functions, and its JSON.
#include "fleet/check_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "base/containers.hpp"
#include "base/file.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "hpclaunch/nodes.hpp"
#include "model/json.hpp"

namespace hpclaunch {
namespace {

/// `untested` for a verdict of a later release.
NodeVerdict node_verdict_from(const Json& name) {
  for (int i = 0; i <= static_cast<int>(NodeVerdict::intermittent); ++i) {
    const auto verdict = static_cast<NodeVerdict>(i);
    if (name.get<std::string>() == to_string(verdict)) return verdict;
  }
  return NodeVerdict::untested;
}

void read_parts_and_findings(const Json& json, NodeReport& report) {
  for (const auto level : {CheckLevel::standard, CheckLevel::soak}) {
    if (json.value("level", "") == to_string(level)) report.level = level;
  }
  for (const auto& entry : json.value("findings", Json::array())) {
    report.findings.push_back({entry.at("node"), entry.at("part"), entry.at("serial"),
                               entry.at("bus_id"), entry.at("test"),
                               node_verdict_from(entry.at("verdict")), entry.at("words"),
                               entry.at("next_step")});
  }
  for (const auto& entry : json.value("parts", Json::array())) {
    auto& part = report.parts.emplace_back(
        NodePart{entry.at("node"), entry.at("name"), entry.at("serial"), entry.at("bus_id")});
    entry.at("metrics").get_to(part.metrics);
    entry.at("facts").get_to(part.facts);
  }
}

constexpr std::array drain_outcome_names{"drained", "already_out", "held_back", "failed"};

void read_drains(const Json& json, NodeReport& report) {
  for (const auto& entry : json.value("drains", Json::array())) {
    auto& drain =
        report.drains.emplace_back(NodeDrain{.node = entry.at("node"), .words = entry.at("words")});
    for (std::size_t i = 0; i < drain_outcome_names.size(); ++i) {
      if (entry.at("outcome") == drain_outcome_names.at(i))
        drain.outcome = static_cast<NodeDrain::Outcome>(i);
    }
  }
  json.value("repaired", Json::array()).get_to(report.repaired.names);
}

}  // namespace

std::string_view to_string(NodeDrain::Outcome outcome) {
  return drain_outcome_names.at(static_cast<std::size_t>(outcome));
}

std::string_view to_string(NodeVerdict verdict) {
  constexpr std::array names{"healthy", "slow",     "wrong",        "hung",
                             "failed",  "untested", "inconclusive", "intermittent"};
  return names.at(static_cast<std::size_t>(verdict));
}

std::string_view to_string(CheckLevel level) {
  constexpr std::array names{"quick", "standard", "soak"};
  return names.at(static_cast<std::size_t>(level));
}

bool is_bad(NodeVerdict verdict) {
  return verdict == NodeVerdict::slow || verdict == NodeVerdict::wrong ||
         verdict == NodeVerdict::hung || verdict == NodeVerdict::failed ||
         verdict == NodeVerdict::intermittent;
}

HostList NodeReport::bad_nodes() const {
  HostList bad;
  for (const auto& node : nodes) {
    if (is_bad(node.verdict)) bad.names.push_back(node.name);
  }
  return bad;
}

std::string fleet::drain_reason_of(const NodeResult& node) {
  // Room for a test's whole reason, whose end often holds the cause.
  constexpr std::size_t longest_reason = 1000;
  const auto verdict = to_string(node.verdict);
  const auto cause =
      node.reason.starts_with(verdict) ? node.reason : fmt::format("{}: {}", verdict, node.reason);
  return text::shorten(text::one_line(std::string(drain_prefix) + cause), longest_reason);
}

std::vector<std::string> NodeReport::drain_commands() const {
  std::set<std::string_view> out_of_service;
  for (const auto& [node, outcome, words] : drains) {
    if (outcome == NodeDrain::Outcome::drained || outcome == NodeDrain::Outcome::already_out)
      out_of_service.insert(node);
  }
  std::vector<std::string> commands;
  for (const auto& node : nodes) {
    if (!is_bad(node.verdict) || !injected.empty() || out_of_service.contains(node.name)) continue;
    commands.push_back(fmt::format("scontrol update nodename={} state=drain reason={}",
                                   text::shell_quote(text::one_line(node.name)),
                                   text::shell_quote(fleet::drain_reason_of(node))));
  }
  return commands;
}

std::vector<std::string> NodeReport::resume_commands() const {
  return map_each(repaired.names, [](const std::string& node) {
    return fmt::format("scontrol update nodename={} state=resume",
                       text::shell_quote(text::one_line(node)));
  });
}

int NodeReport::exit_code() const {
  if (!fabric.empty() || !bad_nodes().names.empty()) return 1;
  if (std::ranges::count(drains, NodeDrain::Outcome::failed, &NodeDrain::outcome) > 0) return 3;
  const auto is_healthy = [](const NodeResult& node) {
    return node.verdict == NodeVerdict::healthy;
  };
  return !nodes.empty() && std::all_of(nodes.begin(), nodes.end(), is_healthy) ? 0 : 3;
}

Report as_run_report(const NodeReport& report) {
  Report run{.run = report.run,
             .suite = fleet::check_suite,
             .cluster = report.cluster,
             .created = report.created};
  const auto add = [&](const std::string& name, Outcome outcome) {
    outcome.drill = !report.injected.empty();
    run.jobs.push_back({.name = name, .attempts = {std::move(outcome)}});
  };
  for (const auto& node : report.nodes) {
    Outcome outcome{.verdict = Verdict::passed, .nodes = {node.name}, .metrics = node.metrics};
    if (node.verdict != NodeVerdict::healthy) {
      outcome.verdict = verdict_named(to_string(node.verdict))
                            .value_or(is_bad(node.verdict) ? Verdict::failed : Verdict::error);
      outcome.reason = node.reason;
    }
    if (is_bad(node.verdict)) {
      outcome.suspect_nodes = {node.name};
      outcome.owner = Owner::node;
    }
    add(node.name, std::move(outcome));
  }
  for (const auto& fault : report.fabric) {
    add("fabric " + (fault.switches.empty() ? HostList{fault.nodes}.to_string()
                                            : text::join(fault.switches, ",")),
        {.verdict = Verdict::failed, .reason = fault.reason, .nodes = fault.nodes});
  }
  if (report.nodes.empty())
    add(run.suite, {.verdict = Verdict::error, .reason = text::join(report.notes, "; ")});
  return run;
}

std::string to_json(const NodeReport& report) { return dump(fleet::report_json(report)); }

Json fleet::report_json(const NodeReport& report) {
  Json json{{"schema", 1},
            {"run", report.run},
            {"cluster", report.cluster},
            {"created", text::utc_time(report.created)},
            {"exit_code", report.exit_code()},
            {"exclude", report.bad_nodes().to_string()},
            {"drain", report.drain_commands()},
            {"repaired", report.repaired.names},
            {"resume", report.resume_commands()},
            {"notes", report.notes},
            {"injected", report.injected},
            {"level", to_string(report.level)}};
  const auto list = [&](const char* key, const auto& items, auto describe) {
    auto described = Json::array();
    for (const auto& item : items) described.push_back(describe(item));
    json[key] = std::move(described);
  };
  list("nodes", report.nodes, [](const NodeResult& node) {
    auto by_test = Json::object();
    for (const auto& [test, verdict] : node.by_test) by_test[test] = to_string(verdict);
    return Json{{"name", node.name},
                {"verdict", to_string(node.verdict)},
                {"reason", node.reason},
                {"gpu", node.gpu},
                {"type", node.type},
                {"switch", node.leaf_switch},
                {"metrics", node.metrics},
                {"tests", node.tests},
                {"by_test", std::move(by_test)},
                {"counters", node.counters}};
  });
  list("drains", report.drains, [](const NodeDrain& drain) {
    return Json{
        {"node", drain.node}, {"outcome", to_string(drain.outcome)}, {"words", drain.words}};
  });
  list("findings", report.findings, [](const PartFinding& finding) {
    return Json{{"node", finding.node},     {"part", finding.part},
                {"serial", finding.serial}, {"bus_id", finding.bus_id},
                {"test", finding.test},     {"verdict", to_string(finding.verdict)},
                {"words", finding.words},   {"next_step", finding.next_step}};
  });
  list("parts", report.parts, [](const NodePart& part) {
    return Json{{"node", part.node},     {"name", part.name},       {"serial", part.serial},
                {"bus_id", part.bus_id}, {"metrics", part.metrics}, {"facts", part.facts}};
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
    return Json{{"round", test.round},
                {"nodes", test.nodes},
                {"verdict", to_string(test.verdict)},
                {"reason", test.reason},
                {"metrics", test.metrics},
                {"suspect_gpus", test.suspect_gpus},
                {"log", test.log},
                {"means", test.means},
                {"tails", test.tails},
                {"one_way", test.is_one_way},
                {"nic", test.nic},
                {"name", test.name}};
  });
  return json;
}

NodeReport fleet::report_from(const Json& json) {
  NodeReport report{.run = json.at("run"), .cluster = json.at("cluster")};
  json.at("injected").get_to(report.injected);
  json.at("notes").get_to(report.notes);
  read_parts_and_findings(json, report);
  read_drains(json, report);
  for (const auto& entry : json.at("nodes")) {
    NodeResult node{.name = entry.at("name"),
                    .verdict = node_verdict_from(entry.at("verdict")),
                    .reason = entry.at("reason"),
                    .type = entry.at("type"),
                    .leaf_switch = entry.at("switch"),
                    .gpu = entry.at("gpu")};
    const auto by_test = entry.value("by_test", Json::object());
    for (const auto& test : by_test.items())
      node.by_test[test.key()] = node_verdict_from(test.value());
    entry.at("metrics").get_to(node.metrics);
    entry.at("tests").get_to(node.tests);
    entry.value("counters", Json::object()).get_to(node.counters);
    report.nodes.push_back(std::move(node));
  }
  for (const auto& entry : json.at("fabric")) {
    auto& fault = report.fabric.emplace_back(FabricFault{.reason = entry.at("reason")});
    entry.at("switches").get_to(fault.switches);
    entry.at("nodes").get_to(fault.nodes);
    entry.at("tests").get_to(fault.tests);
  }
  for (const auto& entry : json.at("types")) {
    auto& type = report.types.emplace_back(NodeType{entry.at("name"), entry.at("method")});
    entry.at("metrics").get_to(type.metrics);
  }
  for (const auto& entry : json.at("rounds")) {
    report.rounds.push_back({entry.at("run"), static_cast<int>(count_at(entry, "jobs", INT_MAX)),
                             std::chrono::seconds(count_at(entry, "elapsed_seconds", INT_MAX))});
  }
  for (const auto& entry : json.at("tests")) {
    NodeTest test{
        .round = static_cast<int>(count_at(entry, "round", std::ssize(report.rounds))),
        .verdict = verdict_named(entry.at("verdict").get<std::string>()).value_or(Verdict::error),
        .reason = entry.at("reason"),
        .log = entry.at("log"),
        .is_one_way = entry.value("one_way", false),
        .name = entry.value("name", "")};
    test.nic = entry.value("nic", "");
    entry.value("means", Json::object()).get_to(test.means);
    entry.value("tails", Json::object()).get_to(test.tails);
    entry.at("nodes").get_to(test.nodes);
    entry.at("metrics").get_to(test.metrics);
    entry.at("suspect_gpus").get_to(test.suspect_gpus);
    report.tests.push_back(std::move(test));
  }
  // The places in `tests` that a damaged file names may not be there.
  const auto is_past_end = [&](std::size_t place) { return place >= report.tests.size(); };
  for (auto& node : report.nodes) std::erase_if(node.tests, is_past_end);
  for (auto& fault : report.fabric) std::erase_if(fault.tests, is_past_end);
  return report;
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
  if (types.empty()) throw refuse("holds no metrics");
  return types;
}

}  // namespace hpclaunch
