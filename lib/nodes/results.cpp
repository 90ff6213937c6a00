#include "nodes/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "nodes/yardstick.hpp"
#include "report/json.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::nodes {
namespace {

/// The exit status of `timeout` when it had to act.
constexpr int timed_out = 124;
/// A rank's lookup stands out when it takes this many times as long as the median rank's.
constexpr double straggling = 1.08;

std::string gpu_name(const Json& gpu) {
  return text::one_line(
      fmt::format("GPU {} ({})", gpu.at("index").get<int>(), gpu.at("bus_id").get<std::string>()));
}

/// The first line that is the program's own complaint says more than srun's last ones.
std::string complaint_in(const std::string& log_tail) {
  const auto lines = text::lines(log_tail);
  const auto telling = std::find_if(lines.begin(), lines.end(), [](std::string_view line) {
    return text::contains(text::lower(line), "error") ||
           text::contains(line, "hpclaunch-workload:");
  });
  if (lines.empty()) return {};
  return ": " +
         text::shorten(text::one_line(telling == lines.end() ? lines.back() : *telling), 300);
}

class TestReader {
 public:
  TestReader(const Fleet& fleet, const Method& method, const Trial& trial, const JobFiles& files)
      : fleet_(fleet), method_(method), files_(files), read_{{trial}} {}

  ReadTest read() {
    if (test().is_pair()) {
      read_step("allreduce", method_.ranks, main_figure(fleet_, test()));
    } else {
      if (method_.ranks_within > 1) read_step("allreduce", method_.ranks_within, node_busbw);
      if (test().verdict == Verdict::passed) read_step("embedding", method_.ranks, lookup_bw);
    }
    if (test().verdict != Verdict::passed) test().figures = {};
    return std::move(read_);
  }

 private:
  Test& test() { return read_.test; }

  void rule(Verdict verdict, const std::string& reason) {
    test().verdict = verdict;
    test().reason = text::shorten(text::one_line(reason), 600);
  }

  void read_step(const std::string& workload, int ranks_per_node, Figure figure) {
    const auto found = files_.find(label_of(fleet_, test()) + "." + workload);
    const auto step = found == files_.end() ? StepFiles{} : found->second;
    const int status = step.status.value_or(0);
    read_.lacks_status = !step.status;
    read_.lacks_result = step.status == 0 && step.result.empty();
    if (step.result.empty()) {
      if (status == 0) return rule(Verdict::error, "");
      if (status == timed_out)
        return rule(Verdict::hung, workload + " did not end in time, and left no result");
      return rule(Verdict::failed, fmt::format("{} exited with code {} and left no result{}",
                                               workload, status, complaint_in(step.log_tail)));
    }
    try {
      const auto result = Json::parse(step.result);
      read_.is_emulated |= result.value("emulated", false);
      const auto verdict = verdict_named(result.at("verdict").get<std::string>());
      // Ranks that are killed with their job report each other as dead.
      if (!step.status && verdict != Verdict::passed && verdict != Verdict::wrong)
        return rule(Verdict::error, "");
      note_suspect_gpus(result);
      if (verdict != Verdict::passed) {
        return rule(
            verdict == Verdict::wrong || verdict == Verdict::hung ? *verdict : Verdict::failed,
            result.at("reason").get<std::string>());
      }
      if (status != 0) {
        return rule(status == timed_out ? Verdict::hung : Verdict::failed,
                    fmt::format("{} passed, but srun exited with code {}{}", workload, status,
                                complaint_in(step.log_tail)));
      }
      if (const auto mismatch = find_mismatch(result, workload, ranks_per_node); !mismatch.empty())
        return rule(Verdict::failed, mismatch);
      const double value = figure == lookup_bw ? lookup_figure(result) : bus_figure(result);
      if (!std::isfinite(value) || value <= 0)
        return rule(Verdict::error, workload + " measured nothing");
      test().figures[figure] = value;
    } catch (const Json::exception&) {
      rule(Verdict::error, "the result of " + workload + " cannot be read");
    }
  }

  /// A pass counts only for the test that was asked for, with a GPU for each rank.
  std::string find_mismatch(const Json& result, const std::string& workload, int ranks_per_node) {
    if (result.at("workload") != workload || result.at("backend") != method_.backend ||
        result.at("checked") != true)
      return fmt::format("the result is not that of a checked {} over {}", workload,
                         method_.backend);
    const auto& hosts = result.at("hosts");
    for (const int node : test().members()) {
      const auto& name = fleet_.nodes[node].name;
      if (const auto ranks = std::count(hosts.begin(), hosts.end(), name); ranks != ranks_per_node)
        return fmt::format("{} ran {}, and not {}", name, text::count_of(ranks, "rank"),
                           ranks_per_node);
      if (method_.backend != "nccl") continue;
      std::set<std::string> gpus;
      for (const auto& gpu : result.at("gpus")) {
        if (gpu.at("node") == name) gpus.insert(gpu.at("bus_id").get<std::string>());
      }
      if (std::ssize(gpus) != ranks_per_node)
        return fmt::format("{} showed {}, and not {}", name,
                           text::count_of(std::ssize(gpus), "GPU"), ranks_per_node);
    }
    return {};
  }

  void note_suspect_gpus(const Json& result) {
    std::map<std::string, std::set<std::string>> by_node;
    for (const auto& suspect : result.at("suspects")) {
      if (suspect.contains("gpu"))
        by_node[suspect.at("node").get<std::string>()].insert(gpu_name(suspect.at("gpu")));
    }
    for (const auto& [node, gpus] : by_node) {
      if (gpus.size() == 1) test().suspect_gpus[node] = *gpus.begin();
    }
  }

  /// At the largest size, and by the median iteration, which one stall does not move.
  [[nodiscard]] double bus_figure(const Json& result) const {
    const auto& sizes = result.at("sizes");
    const auto& largest = sizes.at(sizes.size() - 1);
    return largest.at("busbw").get<double>() * largest.at("time_us").get<double>() /
           largest.at(method_.takes_fastest_iteration ? "min_us" : "median_us").get<double>();
  }

  /// By the median step and the slowest rank, since the mean of eight would hide one slow GPU.
  double lookup_figure(const Json& result) {
    const auto& phase = result.at("phases").at("lookup");
    auto ranks = phase.at("rank_ms").get<std::vector<double>>();
    if (ranks.empty()) return 0;
    const auto slowest = std::max_element(ranks.begin(), ranks.end());
    if (method_.backend == "nccl" && ranks.size() > 2 &&
        *slowest > straggling * quantile(ranks, 0.5)) {
      test().suspect_gpus[fleet_.nodes[test().first].name] =
          gpu_name(result.at("gpus").at(slowest - ranks.begin()));
    }
    const double mean = phase.at("mean_ms");
    return result.at("metrics").at("lookup_bw").get<double>() *
           (mean / phase.at("median_ms").get<double>()) * (mean / *slowest);
  }

  const Fleet& fleet_;
  const Method& method_;
  const JobFiles& files_;
  ReadTest read_;
};

}  // namespace

ReadTest read_test(const Fleet& fleet, const Method& method, const Trial& trial,
                   const JobFiles& files) {
  return TestReader(fleet, method, trial, files).read();
}

}  // namespace hpclaunch::nodes
