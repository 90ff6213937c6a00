#include "verdict/workload_result.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "report/json.hpp"
#include "text/strings.hpp"

namespace hpclaunch::verdict {
namespace {

/// Empty when the document describes the job that was asked for.
std::string mismatch_in(const Json& result, const Criteria& criteria, const Outcome& outcome) {
  if (const std::string workload = result.at("workload"); workload != criteria.workload) {
    return fmt::format("the result is of {}, not {}", workload, criteria.workload);
  }
  if (const auto ranks = count_at(result, "ranks", INT64_MAX); ranks != criteria.ranks) {
    return fmt::format(
        "the result is from {}, not {}; check the cluster file's mpi against srun "
        "--mpi=list",
        text::count_of(ranks, "rank"), criteria.ranks);
  }
  if (!criteria.backend.empty() && outcome.backend != criteria.backend) {
    return fmt::format("the {} back end ran, not {}", outcome.backend, criteria.backend);
  }
  return outcome.metrics.empty() ? "the result holds no measurement" : "";
}

Outcome read_result(const Json& result, const Criteria& criteria) {
  Outcome outcome{.reason = result.value("reason", ""), .backend = result.value("backend", "")};
  const auto metrics = result.value("metrics", Json::object());
  for (const auto& metric : metrics.items()) {
    if (metric.value().is_number()) outcome.metrics[metric.key()] = metric.value();
  }
  std::string first_suspect;
  for (const auto& suspect : result.value("suspects", Json::array())) {
    const std::string node = suspect.value("node", "");
    auto& nodes = outcome.suspect_nodes;
    if (!node.empty() && std::find(nodes.begin(), nodes.end(), node) == nodes.end())
      nodes.push_back(node);
    if (first_suspect.empty()) {
      first_suspect = fmt::format("rank {} on {}: {}", suspect.value("rank", Json()).dump(), node,
                                  suspect.value("reason", ""));
    }
  }

  const std::string said = result.at("verdict");
  if (said != "passed") {
    outcome.verdict = said == "wrong"  ? Verdict::wrong
                      : said == "hung" ? Verdict::hung
                                       : Verdict::failed;
    if (outcome.reason.empty()) outcome.reason = first_suspect;
    if (outcome.reason.empty()) outcome.reason = "the workload's verdict is " + said;
  } else if (outcome.reason = mismatch_in(result, criteria, outcome); !outcome.reason.empty()) {
    outcome.verdict = Verdict::failed;
  } else {
    outcome.verdict = Verdict::passed;
    if (!result.value("checked", true)) outcome.reason = "values were not checked";

    if (!first_suspect.empty())
      outcome.reason += (outcome.reason.empty() ? "" : "; ") + first_suspect;
  }
  if (result.contains("injected")) {
    outcome.reason += fmt::format("{}(drill: {})", outcome.reason.empty() ? "" : " ",
                                  result.at("injected").get<std::string>());
  }
  return outcome;
}

}  // namespace

std::optional<Outcome> judge_result(const Criteria& criteria,
                                    const std::optional<std::string>& document,
                                    std::string& problem) {
  problem = "the workload wrote no result";
  if (!document) return std::nullopt;
  try {
    const auto result = Json::parse(*document);
    if (result.at("schema") == 1) return read_result(result, criteria);
    problem = fmt::format(
        "the result has schema {}, not 1; put this release's hpclaunch-workload on "
        "the cluster",
        result.at("schema").dump());
  } catch (const Json::exception&) {
    problem = "the workload's result is incomplete or damaged";
  }
  return std::nullopt;
}

}  // namespace hpclaunch::verdict
