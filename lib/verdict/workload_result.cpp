#include "verdict/workload_result.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "hpclaunch/version.hpp"
#include "model/json.hpp"

namespace hpclaunch::verdict {
namespace {

/// Empty when the document describes the job that was asked for.
std::string mismatch_in(const Json& result, const Criteria& criteria, const Outcome& outcome) {
  if (const std::string workload = result.at("workload"); workload != criteria.workload) {
    return fmt::format("the result is of {}, not {}", workload, criteria.workload);
  }
  if (const auto ranks = count_at(result, "ranks", INT64_MAX);
      criteria.ranks != 0 && ranks != criteria.ranks) {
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

void read_figures(const Json& result, Outcome& outcome) {
  const auto metrics = result.value("metrics", Json::object());
  for (const auto& metric : metrics.items()) {
    if (metric.value().is_number()) outcome.metrics[metric.key()] = metric.value();
  }
  outcome.sizes = sizes_in(result.value("sizes", Json::array()));
  const auto phases = result.value("phases", Json::object());
  for (const auto& phase : phases.items()) {
    const auto& name = phase.key();
    const bool is_sum = name == "forward" || name == "backward" || name == "step";
    if (const auto ms = number_at(phase.value(), "mean_ms"); ms && !is_sum)
      outcome.phases.push_back({name, *ms});
  }
  const auto versions = result.value("versions", Json::object());
  for (const auto& library : versions.items()) {
    if (!library.value().is_string()) continue;
    outcome.versions[library.key() == "hpclaunch-workload" ? "workload" : library.key()] =
        text::one_line(library.value().get<std::string>());
  }
}

std::vector<std::string> read_remarks(const Json& result, Outcome& outcome) {
  std::vector<std::string> remarks;
  outcome.drill = result.contains("injected");
  if (outcome.drill) remarks.push_back("drill: " + result.at("injected").get<std::string>());
  outcome.emulated = result.value("emulated", false);
  if (outcome.emulated) remarks.emplace_back("emulated: its times are not a GPU's");
  for (const auto& warning : result.value("warnings", Json::array()))
    remarks.push_back(text::one_line(warning.get<std::string>()));
  if (const auto theirs = text::one_line(result.value("version", "")); !theirs.empty()) {
    outcome.versions["workload"] = theirs;
    if (theirs != version()) {
      outcome.versions["launcher"] = version();
      remarks.push_back(
          fmt::format("the workload is version {}, and the launcher {}", theirs, version()));
    }
  }
  return remarks;
}

Outcome read_result(const Json& result, const Criteria& criteria) {
  Outcome outcome{.reason = result.value("reason", ""), .backend = result.value("backend", "")};
  read_figures(result, outcome);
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
    // The launcher has checked every flag, so the workload that was deployed is an older one.
    if (text::contains(outcome.reason, " has no flag --"))
      outcome.reason =
          "the workload on the cluster is too old for this job; run hpclaunch deploy (" +
          outcome.reason.substr(0, outcome.reason.find(';')) + ")";
  } else if (outcome.reason = mismatch_in(result, criteria, outcome); !outcome.reason.empty()) {
    outcome.verdict = Verdict::failed;
  } else {
    outcome.verdict = Verdict::passed;
    if (!result.value("checked", true)) outcome.reason = "values were not checked";

    if (!first_suspect.empty())
      outcome.reason += (outcome.reason.empty() ? "" : "; ") + first_suspect;
  }
  return outcome;
}

}  // namespace

std::optional<Outcome> judge_result(const Criteria& criteria,
                                    const std::optional<std::string>& document,
                                    std::string& problem, std::vector<std::string>& remarks) {
  problem = "the workload wrote no result";
  if (!document) return std::nullopt;
  try {
    const auto result = Json::parse(*document);
    if (result.at("schema") == 1) {
      auto outcome = read_result(result, criteria);
      remarks = read_remarks(result, outcome);
      return outcome;
    }
    problem = "the workload's result cannot be read";
    remarks.push_back(
        fmt::format("the result has schema {}, not 1, so the workload is of another release; run "
                    "hpclaunch deploy",
                    result.at("schema").dump()));
  } catch (const Json::exception&) {
    problem = "the workload's result is incomplete or damaged";
  }
  return std::nullopt;
}

}  // namespace hpclaunch::verdict
