#include "fleet/stored_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "flags/quantiles.hpp"
#include "fleet/check_names.hpp"
#include "fleet/check_report.hpp"
#include "slurm/nodes.hpp"

namespace hpclaunch::fleet {
namespace {

/// In a check of 0.1.0, a node below this share of its peers' speed is not taken for healthy.
constexpr double least_share_of_peers = 0.92;

std::string short_line(std::string_view words) { return text::shorten(text::one_line(words), 500); }

void add_part(CheckFacts::Node& node, const NodePart& part, const NodeType& type) {
  const auto serial = part.serial.empty() ? value_in(part.facts, "GUID").value_or("") : part.serial;
  if (!serial.empty()) node.serials[short_line(part.name)] = short_line(serial);
  for (const auto& [metric, value] : part.metrics) {
    // The type has only speeds, of which the lowest is the worst. A part may also have a latency.
    if (!type.metrics.contains(metric)) continue;
    auto& slowest = node.metrics.try_emplace(text::one_line(metric), value).first->second;
    slowest = std::min(slowest, value);
  }
}

/// Whether a bad node was bad only in tests that level `quick` does not have.
bool is_bad_only_beyond_quick(const NodeResult& node) {
  bool is_bad_beyond = false;
  for (const auto& [test, verdict] : node.by_test) {
    if (!is_bad(verdict)) continue;
    if (test == "alone" || test == "pairs" || test == "inspect") return false;
    is_bad_beyond = true;
  }
  return is_bad_beyond;
}

CheckFacts facts_of_report(StoredReport stored, const std::string& cluster) {
  auto& report = stored.report;
  CheckFacts check{short_line(report.run), unix_time(report.created)};
  if (report.cluster != cluster || !report.injected.empty()) return check;
  std::map<std::string, NodeType> types;
  for (const auto& type : report.types) types[short_line(type.name)] = type;
  for (auto& result : report.nodes) {
    const auto verdict = result.verdict;
    if (verdict == NodeVerdict::untested) continue;
    CheckFacts::Node node{verdict, short_line(result.reason), short_line(result.type)};
    if (stored.unjudged.contains(result.name)) {
      node.verdict = NodeVerdict::untested;
      if (verdict == NodeVerdict::healthy) node.reason = "the check ended before all its passes";
    } else if (report.level != CheckLevel::quick) {
      node.is_beyond_quick = verdict == NodeVerdict::healthy
                                 ? stored.is_finished
                                 : is_bad(verdict) && is_bad_only_beyond_quick(result);
    }
    if (const auto* type = find_in(types, node.type)) node.method = type->method;
    for (const auto& [metric, value] : result.metrics) node.metrics[text::one_line(metric)] = value;
    node.counters = std::move(result.counters);
    check.nodes[short_line(result.name)] = std::move(node);
  }
  for (const auto& part : report.parts) {
    const auto node = check.nodes.find(short_line(part.node));
    if (node == check.nodes.end()) continue;
    if (const auto* type = find_in(types, node->second.type)) add_part(node->second, part, *type);
  }
  return check;
}

/// One node's tests in a check of 0.1.0.
struct OldTests {
  /// By whether it was alone or in a pair.
  std::array<int, 2> passes{};
  std::array<int, 2> failures{};
  CheckFacts::Node facts{};

  void add(const Json& test, bool is_pair) {
    const auto verdict = line_at(test, "verdict");
    if (verdict == "passed") {
      ++passes.at(is_pair ? 1 : 0);
      constexpr std::array names{"node_busbw", "lookup_bw", "pair_busbw", "cross_busbw"};
      for (std::size_t i = 0; i < names.size(); ++i) {
        // The best value, since a bad partner spoils the others.
        if (const double value = test.at("figures").at(i); value > 0)
          facts.metrics[names.at(i)] = std::max(facts.metrics[names.at(i)], value);
      }
    } else if (is_bad(node_verdict_named(verdict))) {
      ++failures.at(is_pair ? 1 : 0);
      if (is_pair && failures[0] > 0) return;
      facts.verdict = node_verdict_named(verdict);
      facts.reason = line_at(test, "reason");
    }
  }

  /// Bad if it failed twice alone. A failed pair may be the partner's fault.
  void judge() {
    if (failures[0] >= 2) return;
    const bool has_passed = failures[0] == 0 && (failures[1] == 0 || passes[1] > 0);
    facts.verdict = has_passed ? NodeVerdict::healthy : NodeVerdict::inconclusive;
  }
};

void doubt_slow_nodes(CheckFacts& check, std::string_view sinfo_text) {
  std::map<std::string, std::string> hardware;
  for (const auto& node : slurm::list_nodes(sinfo_text))
    hardware[node.name] = fmt::format("{} {}", node.gpu_names, node.cpus);
  std::map<std::pair<std::string, std::string>, std::vector<double>> values;
  for (const auto& [name, node] : check.nodes) {
    for (const auto& [metric, value] : node.metrics)
      values[{hardware[name], metric}].push_back(value);
  }
  for (auto& [key, of_peers] : values) of_peers = {quantile(of_peers, 0.5)};
  for (auto& [name, node] : check.nodes) {
    for (const auto& [metric, value] : node.metrics) {
      const double usual = values[{hardware[name], metric}].front();
      if (node.verdict != NodeVerdict::healthy || value >= least_share_of_peers * usual) continue;
      node.verdict = NodeVerdict::inconclusive;
      node.reason = fmt::format("{} {} GB/s, peers {}; release 0.1.0 stored no verdict", metric,
                                text::rounded(value), text::rounded(usual));
    }
  }
}

CheckFacts read_old_check(const std::string& folder, const Json& header,
                          std::span<const std::string_view> rounds) {
  CheckFacts check{text::one_line(folder), unix_time(count_at(header, "created", UINT32_MAX))};
  std::map<std::string, OldTests> tests;
  for (const auto round : rounds) {
    const auto results = Json::parse(round);
    for (const auto& test : results.at("tests")) {
      // A test's nodes are stored only as indexes, so take their names from its log, `A+B.log`.
      const auto log = text::one_line(test.at("log").get<std::string>());
      if (!log.ends_with(".log")) continue;
      const auto label = log.substr(log.rfind('/') + 1);
      const auto names = text::split(std::string_view(label).substr(0, label.size() - 4), '+');
      if (names.size() != test.at("nodes").size()) continue;
      for (const auto name : names) tests[std::string(name)].add(test, names.size() > 1);
    }
  }
  // Where nothing passed, the cause is something that the nodes share.
  const bool has_a_pass =
      std::ranges::any_of(tests, [](const auto& entry) { return entry.second.passes[0] > 0; });
  for (auto& [name, own] : tests) {
    if (own.passes[0] + own.passes[1] + own.failures[0] + own.failures[1] == 0) continue;
    own.judge();
    if (!has_a_pass) own.facts.verdict = NodeVerdict::untested;
    check.nodes[name] = std::move(own.facts);
  }
  doubt_slow_nodes(check, header.at("nodes").get<std::string>());
  return check;
}

}  // namespace

std::map<std::string, CheckFiles> choose_check_files(std::string_view listing) {
  std::map<std::string, std::map<std::string, std::vector<std::string_view>>> folders;
  for (const auto line : text::lines(listing)) {
    const auto fields = text::split(line, ' ', 3);
    const auto path = text::split(fields.back(), '/');
    if (fields.size() == 3 && path.size() == 2)
      folders[std::string(path[0])][std::string(path[1])] = fields;
  }
  std::map<std::string, CheckFiles> checks;
  for (const auto& [folder, files] : folders) {
    std::vector<std::string> chosen{header_file};
    std::string report;
    for (int round = 1; files.contains(results_file(round)); ++round) {
      chosen.push_back(results_file(round));
      if (auto name = report_file(round); files.contains(name)) report = std::move(name);
    }
    if (files.contains(final_report_file)) report = final_report_file;
    if (!files.contains(header_file) || (report.empty() && !files.contains(finished_file)))
      continue;
    if (!report.empty()) chosen = {report};
    auto& check = checks[folder];
    for (const auto& name : chosen) {
      const auto& fields = files.at(name);
      check.paths.push_back(fmt::format(".checks/{}/{}", folder, name));
      check.stamp += fmt::format("{} {};", fields[0], fields[1]);
      check.bytes += std::min<std::int64_t>(text::parse_digits(fields[0]).value_or(0), UINT32_MAX);
    }
  }
  return checks;
}

std::optional<CheckFacts> read_check(const std::string& folder, const std::string& cluster,
                                     std::span<const std::string_view> texts) {
  try {
    const auto first = Json::parse(texts.front());
    if (first.at("schema") != 1) return std::nullopt;
    return first.contains("token") ? read_old_check(folder, first, texts.subspan(1))
                                   : facts_of_report(stored_report_from(first), cluster);
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string line_at(const Json& object, const char* key) {
  return short_line(object.at(key).get_ref<const std::string&>());
}

}  // namespace hpclaunch::fleet
