#include "fleet/check_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ctime>
#include <set>

#include "base/containers.hpp"
#include "base/file.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "fleet/unix_time.hpp"
#include "hpclaunch/nodes.hpp"
#include "model/json.hpp"

namespace hpclaunch {
namespace {

constexpr std::array node_verdict_names{"healthy", "slow",     "wrong",        "hung",
                                        "failed",  "untested", "inconclusive", "intermittent"};
constexpr std::array check_level_names{"quick", "standard", "soak"};
constexpr std::array drain_outcome_names{"drained", "already_out", "held_back", "failed"};

/// The value whose place in `names` has `name`, or `unknown`.
template <class Enum>
Enum enum_named(const auto& names, std::string_view name, Enum unknown) {
  const auto found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? unknown : static_cast<Enum>(found - names.begin());
}

/// A member that early reports lack, or else null, which iterates as empty. Unlike `Json::value`,
/// this copies nothing.
const Json& optional_at(const Json& object, const char* key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

/// Leaves out the values that were not finite, which JSON stores as null.
std::map<std::string, double> metrics_in(const Json& object) {
  std::map<std::string, double> metrics;
  for (const auto& metric : object.items()) {
    if (!metric.value().is_null()) metrics[metric.key()] = metric.value();
  }
  return metrics;
}

NodeType node_type_from(const Json& entry) {
  return {entry.at("name"), entry.at("method"), metrics_in(entry.at("metrics"))};
}

NodeResult node_result_from(const Json& entry) {
  NodeResult node{.name = entry.at("name"),
                  .verdict = fleet::node_verdict_named(entry.at("verdict").get<std::string>()),
                  .reason = entry.at("reason"),
                  .type = entry.at("type"),
                  .leaf_switch = entry.at("switch"),
                  .gpu = entry.at("gpu"),
                  .metrics = metrics_in(entry.at("metrics")),
                  .counters = fleet::counters_in(optional_at(entry, "counters"))};
  entry.at("tests").get_to(node.tests);
  for (const auto& test : optional_at(entry, "by_test").items())
    node.by_test[test.key()] = fleet::node_verdict_named(test.value().get<std::string>());
  return node;
}

NodeTest node_test_from(const Json& entry, std::int64_t rounds) {
  NodeTest test{
      .round = static_cast<int>(count_at(entry, "round", rounds)),
      .verdict = verdict_named(entry.at("verdict").get<std::string>()).value_or(Verdict::error),
      .reason = entry.at("reason"),
      .metrics = metrics_in(entry.at("metrics")),
      .log = entry.at("log"),
      .means = metrics_in(optional_at(entry, "means")),
      .tails = metrics_in(optional_at(entry, "tails")),
      .is_one_way = entry.value("one_way", false),
      .name = entry.value("name", ""),
      .nic = entry.value("nic", "")};
  entry.at("nodes").get_to(test.nodes);
  entry.at("suspect_gpus").get_to(test.suspect_gpus);
  return test;
}

void read_parts_and_drains(const Json& json, NodeReport& report) {
  for (const auto& entry : optional_at(json, "findings")) {
    report.findings.push_back({entry.at("node"), entry.at("part"), entry.at("serial"),
                               entry.at("bus_id"), entry.at("test"),
                               fleet::node_verdict_named(entry.at("verdict").get<std::string>()),
                               entry.at("words"), entry.at("next_step")});
  }
  for (const auto& entry : optional_at(json, "parts")) {
    report.parts.push_back({entry.at("node"), entry.at("name"), entry.at("serial"),
                            entry.at("bus_id"), metrics_in(entry.at("metrics"))});
    entry.at("facts").get_to(report.parts.back().facts);
  }
  for (const auto& entry : optional_at(json, "drains")) {
    const auto outcome = enum_named(drain_outcome_names, entry.at("outcome").get<std::string>(),
                                    NodeDrain::Outcome::held_back);
    report.drains.push_back({entry.at("node"), outcome, entry.at("words")});
  }
  json.value("repaired", Json::array()).get_to(report.repaired.names);
}

std::chrono::system_clock::time_point creation_time_in(const Json& json) {
  std::tm utc{};
  if (strptime(json.at("created").get<std::string>().c_str(), "%FT%TZ", &utc) == nullptr)
    throw Json::out_of_range::create(0, "created is no time", &json);
  return fleet::time_point(fleet::unix_time(timegm(&utc)));
}

}  // namespace

std::string_view to_string(NodeDrain::Outcome outcome) {
  return drain_outcome_names.at(static_cast<std::size_t>(outcome));
}

std::string_view to_string(NodeVerdict verdict) {
  return node_verdict_names.at(static_cast<std::size_t>(verdict));
}

NodeVerdict fleet::node_verdict_named(std::string_view name) {
  return enum_named(node_verdict_names, name, NodeVerdict::untested);
}

std::string_view to_string(CheckLevel level) {
  return check_level_names.at(static_cast<std::size_t>(level));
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
  json["nodes"] = map_each(report.nodes, [](const NodeResult& node) {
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
  json["drains"] = map_each(report.drains, [](const NodeDrain& drain) {
    return Json{
        {"node", drain.node}, {"outcome", to_string(drain.outcome)}, {"words", drain.words}};
  });
  json["findings"] = map_each(report.findings, [](const PartFinding& finding) {
    return Json{{"node", finding.node},     {"part", finding.part},
                {"serial", finding.serial}, {"bus_id", finding.bus_id},
                {"test", finding.test},     {"verdict", to_string(finding.verdict)},
                {"words", finding.words},   {"next_step", finding.next_step}};
  });
  json["parts"] = map_each(report.parts, [](const NodePart& part) {
    return Json{{"node", part.node},     {"name", part.name},       {"serial", part.serial},
                {"bus_id", part.bus_id}, {"metrics", part.metrics}, {"facts", part.facts}};
  });
  json["fabric"] = map_each(report.fabric, [](const FabricFault& fault) {
    return Json{{"switches", fault.switches},
                {"nodes", fault.nodes},
                {"reason", fault.reason},
                {"tests", fault.tests}};
  });
  json["types"] = map_each(report.types, [](const NodeType& type) {
    return Json{{"name", type.name}, {"method", type.method}, {"metrics", type.metrics}};
  });
  json["rounds"] = map_each(report.rounds, [](const NodeRound& round) {
    return Json{
        {"run", round.run}, {"jobs", round.jobs}, {"elapsed_seconds", round.elapsed.count()}};
  });
  json["tests"] = map_each(report.tests, [](const NodeTest& test) {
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

Json fleet::stored_report_json(const NodeReport& report, const std::vector<std::string>& unjudged,
                               bool is_finished) {
  auto json = report_json(report);
  json["unjudged"] = unjudged;
  json["finished"] = is_finished;
  return json;
}

fleet::StoredReport fleet::stored_report_from(const Json& json) {
  NodeReport report{
      .run = json.at("run"),
      .cluster = json.at("cluster"),
      .created = creation_time_in(json),
      .nodes = map_each(json.at("nodes"), node_result_from),
      .types = map_each(json.at("types"), node_type_from),
      // A level of a later release tests more than `quick` does.
      .level = enum_named(check_level_names, json.value("level", "quick"), CheckLevel::standard)};
  json.at("injected").get_to(report.injected);
  json.at("notes").get_to(report.notes);
  read_parts_and_drains(json, report);
  for (const auto& entry : json.at("fabric")) {
    auto& fault = report.fabric.emplace_back(FabricFault{.reason = entry.at("reason")});
    entry.at("switches").get_to(fault.switches);
    entry.at("nodes").get_to(fault.nodes);
    entry.at("tests").get_to(fault.tests);
  }
  for (const auto& entry : json.at("rounds")) {
    report.rounds.push_back({entry.at("run"), static_cast<int>(count_at(entry, "jobs", INT_MAX)),
                             std::chrono::seconds(count_at(entry, "elapsed_seconds", INT_MAX))});
  }
  for (const auto& entry : json.at("tests"))
    report.tests.push_back(node_test_from(entry, std::ssize(report.rounds)));
  // The places in `tests` that a damaged file names may not be there.
  const auto is_past_end = [&](std::size_t place) { return place >= report.tests.size(); };
  for (auto& node : report.nodes) std::erase_if(node.tests, is_past_end);
  for (auto& fault : report.fabric) std::erase_if(fault.tests, is_past_end);
  return {std::move(report), json.value("unjudged", std::set<std::string>()),
          json.value("finished", true)};
}

decltype(NodeResult::counters) fleet::counters_in(const Json& json) {
  decltype(NodeResult::counters) counters;
  for (const auto& part : json.items()) {
    auto& own = counters[text::one_line(part.key())];
    for (const auto& counter : part.value().items()) {
      if (counter.value().is_number_unsigned())
        own[text::one_line(counter.key())] = counter.value().get<std::int64_t>();
    }
  }
  return counters;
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
    types = map_each(json.at("types"), node_type_from);
  } catch (const Json::exception&) {
    throw refuse("is not a report on nodes");
  }
  std::erase_if(types, [](const NodeType& type) { return type.metrics.empty(); });
  if (types.empty()) throw refuse("holds no metrics");
  return types;
}

}  // namespace hpclaunch
