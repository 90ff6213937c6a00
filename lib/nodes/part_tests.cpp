#include "nodes/part_tests.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "flags/values.hpp"
#include "flags/workloads.hpp"
#include "model/check_job.hpp"
#include "model/diagnostics.hpp"
#include "nodes/network_tests.hpp"
#include "plan/script/command_list.hpp"

namespace hpclaunch::nodes {
namespace {

/// A soak is cut into passes, so that a job that is lost costs no more than this.
constexpr std::chrono::seconds longest_pass = std::chrono::minutes(30);
constexpr std::chrono::seconds time_for_a_command = std::chrono::minutes(10);
/// The fewest passes in which the good ones can outnumber a bad one.
constexpr int standard_passes = 3;

int soak_passes(const NodeCheckOptions& options, std::optional<std::chrono::seconds> longest_job) {
  // Half of a job is left for start-up and for the other tests of its round.
  const auto pass = std::clamp<std::chrono::seconds>(longest_job.value_or(2 * longest_pass) / 2,
                                                     std::chrono::seconds(30), longest_pass);
  const auto whole = options.duration.value_or(default_soak);
  return std::max(options.min_passes,
                  static_cast<int>((whole.count() + pass.count() - 1) / pass.count()));
}

/// Makes each line of a site's command an entry of a command list, so that the first to fail ends
/// it.
std::string script_of_command(const char* flag, const std::string& command) {
  try {
    if (pipes_to_quiet_grep(command, false)) throw InputError(quiet_grep_advice);
    const auto lines = text::split(text::trim(command), '\n');
    return script::join_commands({lines.begin(), lines.end()});
  } catch (const InputError& error) {
    throw InputError(fmt::format("--{} {}: {}", flag, in_quotes(command), error.what()));
  }
}

void add_commands(const std::vector<std::string>& commands, PartTest::Kind kind, const char* name,
                  PartSettings& settings) {
  for (std::size_t i = 0; i < commands.size(); ++i) {
    settings.tests.push_back({.name = i == 0 ? name : fmt::format("{}-{}", name, i + 1),
                              .kind = kind,
                              .time = time_for_a_command,
                              .command = commands[i],
                              .script = script_of_command(name, commands[i])});
  }
}

/// The workload's flags, without those that the check sets itself.
std::vector<std::string> open_flags_of(const std::string& name) {
  auto flags = workload::flag_names(name);
  for (const char* own : {"backend", "inject", "json", "ranks", "require", "timeout"})
    std::erase(flags, own);
  return flags;
}

bool is_among(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

/// Filling memory and checking values may come on top of the timed part.
std::chrono::seconds time_for_load(std::chrono::duration<double> timed) {
  return std::chrono::ceil<std::chrono::seconds>(timed * 1.5);
}

std::string refusal_at_level_quick(const std::string& name) {
  return fmt::format("--level quick does not run {}; give --level standard", name);
}

std::string refusal_of_plain_option(const PartSettings& settings, const std::string& flag) {
  std::vector<std::string> known;
  const auto learn = [&](const std::vector<std::string>& flags) {
    for (const auto& one : flags) {
      if (!is_among(known, one)) known.push_back(one);
    }
  };
  for (const auto& name : tested_workloads()) learn(workload::flag_names(name));
  for (const auto& test : settings.tests) learn(open_flags_of(test.name));
  if (is_among(known, flag)) return {};
  for (const auto& row : part_workloads) {
    if (is_among(open_flags_of(row.name), flag))
      return fmt::format("{} is an option of {}, and {}", in_quotes(flag), row.name,
                         refusal_at_level_quick("it"));
  }
  return fmt::format("no workload of this check has the option {}; {}", in_quotes(flag),
                     text::suggest(flag, known));
}

}  // namespace

std::string PartTest::label() const {
  return command.empty() ? name : name + " " + in_quotes(command);
}

const PartTest* PartSettings::find(const std::string& name) const {
  const auto found = std::ranges::find(tests, name, &PartTest::name);
  return found == tests.end() ? nullptr : &*found;
}

PartSettings part_settings_for(const NodeCheckOptions& options, bool on_gpus, int ranks,
                               std::optional<std::chrono::seconds> longest_job) {
  PartSettings settings{
      .on_gpus = on_gpus, .is_soak = options.level == CheckLevel::soak, .floors = options.floors};
  std::int64_t standard_seconds = 0;
  for (const auto& row : part_workloads) standard_seconds += row.seconds;
  const int passes = settings.is_soak ? soak_passes(options, longest_job)
                                      : std::min(options.min_passes, standard_passes);
  for (const auto& row : part_workloads) {
    if (options.level == CheckLevel::quick) break;
    std::chrono::milliseconds time = std::chrono::seconds(row.seconds);
    if (settings.is_soak) {
      time = time * options.duration.value_or(default_soak).count() / (standard_seconds * passes) +
             std::chrono::milliseconds(1);
    }
    PartTest test{.name = row.name,
                  .passes = passes,
                  .time = time_for_load(time),
                  .ranks = on_gpus ? ranks : 1,
                  .flags = {{"duration", fmt::format("{}ms", time.count())}}};
    for (const auto& metric : row.metrics) {
      if ((on_gpus ? metric.gpu_step : metric.cpu_step) != nullptr) test.metrics.push_back(metric);
    }
    settings.tests.push_back(std::move(test));
  }
  add_commands(options.votes, PartTest::Kind::vote, "vote", settings);
  add_commands(options.site_tests, PartTest::Kind::site_test, "test", settings);
  return settings;
}

std::string refusal_of_option(const PartSettings& settings, const std::string& option) {
  const auto dot = option.find('.');
  const auto flag = dot == std::string::npos ? option : option.substr(dot + 1);
  if (flag == "inject") return "check-nodes sets inject itself; use its --inject";
  if (flag == "json" || flag == "ranks" || flag == "pairs")
    return fmt::format("check-nodes sets {} itself; leave it out", flag);
  if (flag == "duration" && settings.is_soak)
    return "a soak shares its time out among the workloads; give --duration instead";
  if (dot == std::string::npos) return refusal_of_plain_option(settings, flag);

  const auto name = option.substr(0, dot);
  std::vector<std::string> names(part_workloads.size());
  std::ranges::transform(part_workloads, names.begin(), &PartWorkload::name);
  if (!is_among(names, name) && !is_among(tested_workloads(), name))
    return fmt::format("check-nodes has no workload {}; {}", in_quotes(name),
                       text::suggest(name, names));
  if (!is_among(workload::flag_names(name), flag)) {
    return fmt::format("{} has no option {}; {}", name, in_quotes(flag),
                       text::suggest(flag, open_flags_of(name)));
  }
  if (!is_among(names, name) || !is_among(open_flags_of(name), flag))
    return fmt::format("{} cannot be set for {} alone; write {}=", flag, name, flag);
  return settings.find(name) == nullptr ? refusal_at_level_quick(name) : "";
}

void check_pass_fits(const PartSettings& settings, std::chrono::seconds longest_job) {
  std::chrono::seconds pass{0};
  for (const auto& test : settings.tests) {
    if (test.kind == PartTest::Kind::workload) pass += test.time;
  }
  if (pass <= longest_job) return;
  throw InputError(fmt::format(
      "one pass of the tests of each part may take {}, but a job may last only {}; raise --time, "
      "use a partition with a longer limit, or lower --option gemm.duration=",
      text::format_duration(pass), text::format_duration(longest_job)));
}

workload::FlagProblems apply_flags(PartSettings& settings, const Flags& common, const Flags& own) {
  workload::FlagProblems problems;
  // A flag that the search's workload has too stays out of `own_flags`: it does not affect speed,
  // or a baseline is already matched on it.
  const auto is_shared = [](const std::string& flag) {
    return std::ranges::count(workload::flag_names(node_tests[alone_metric].workload), flag) > 0;
  };
  for (auto& test : settings.tests) {
    if (test.kind != PartTest::Kind::workload) continue;
    for (const char* flag : {"backend", "timeout"}) test.flags[flag] = common.at(flag);
    for (const auto& flag : open_flags_of(test.name)) {
      auto given = own.find(test.name + "." + flag);
      const bool is_for_all = given == own.end();
      if (is_for_all) given = own.find(flag);
      if (given == own.end()) continue;
      test.flags[flag] = given->second;
      if (flag != "duration" && (!is_for_all || !is_shared(flag)))
        settings.own_flags += fmt::format(" {}.{}={}", test.name, flag, given->second);
    }
    for (const auto& [flag, message] : workload::check_flags(test.name, test.flags)) {
      const auto alone = test.name + "." + flag;
      problems.push_back(
          own.contains(alone)
              ? workload::FlagProblem{alone, message}
              : workload::FlagProblem{
                    flag, fmt::format("for {}, {}; to set it for one workload, write {}", test.name,
                                      message, alone)});
    }
    if (problems.empty()) {
      test.time = time_for_load(
          std::chrono::duration<double>(workload::read_seconds(test.flags.at("duration"))));
    }
  }
  return problems;
}

std::vector<std::string> part_metric_names() {
  std::vector<std::string> names;
  for (const auto& row : part_workloads) {
    for (const auto& metric : row.metrics) {
      if (metric.name != nullptr) names.emplace_back(metric.name);
    }
  }
  return names;
}

std::string test_measuring(const std::string& metric) {
  for (const auto& row : part_workloads) {
    for (const auto& own : row.metrics) {
      if (own.name != nullptr && metric == own.name) return row.name;
    }
  }
  for (const auto* row : network_tests) {
    if (metric == row->metric) return row->name;
  }
  const auto is_it = [&](MetricId one) { return metric == name_of(one); };
  return std::ranges::any_of(metrics_alone(), is_it) ? "alone" : "pairs";
}

}  // namespace hpclaunch::nodes
