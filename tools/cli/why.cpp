#include "hpclaunch/why.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "base/duration.hpp"
#include "base/layout.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/setup/events.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {
namespace {

/// Slurm's record of the job, in one line.
std::string describe_explained(const ExplainedJob& job) {
  auto line = fmt::format("{} ({}, of {}) {}", job.id, job.name, job.user, job.state);
  if (job.signal != 0) {
    line += fmt::format(" by signal {}", job.signal);
  } else if (job.exit_code != 0) {
    line += fmt::format(" with exit code {}", job.exit_code);
  }
  if (!job.nodes.empty()) line += " on " + HostList{job.nodes}.to_string();
  if (job.started && job.ended) {
    line += fmt::format(
        " at {}, after {}", text::local_time("%F %T", *job.ended),
        text::format_duration(std::chrono::floor<std::chrono::seconds>(*job.ended - *job.started)));
  }
  return line;
}

/// `FILE:LINE: [NODE] TEXT`, less what is unknown or already in the text.
std::string describe_evidence(const EvidenceLine& line) {
  std::string place;
  if (line.line != 0)
    place = fmt::format("{}:{}: ", std::filesystem::path(line.file).filename().string(), line.line);
  if (!line.node.empty() && !text::contains(line.text, line.node)) place += "[" + line.node + "] ";
  return place + line.text;
}

std::string describe_owner(const Explanation& answer) {
  const auto nodes = HostList{answer.suspect_nodes}.to_string();
  return fmt::format("{}{}", to_string(answer.owner), nodes.empty() ? "" : ", at " + nodes);
}

/// Another command of this program, for the same cluster.
std::string own_command(std::vector<std::string> words, const Arguments& arguments) {
  words.insert(words.begin(), program_name());
  if (!arguments.has_default_clusters && arguments.has("cluster"))
    words.insert(words.end(), {"--cluster", arguments.value("cluster")});
  for (const auto& variable : arguments.values("var"))
    words.insert(words.end(), {"--var", variable.substr(0, variable.find('='))});
  return text::shell_join(words);
}

/// Whether the nodes' counters could still tell which node it was.
bool is_worth_inspecting(const Explanation& answer) {
  return answer.job && !answer.job->nodes.empty() && !answer.cause.empty() &&
         answer.suspect_nodes.empty() &&
         (answer.owner == Owner::unknown || answer.owner == Owner::network ||
          answer.owner == Owner::node);
}

/// The nodes in doubt, with enough others of the job that each link is tested against good ones.
std::string nodes_for_check(const Explanation& answer) {
  constexpr std::size_t partners = 3;
  std::set<std::string, text::NaturalOrder> nodes(answer.suspect_nodes.begin(),
                                                  answer.suspect_nodes.end());
  nodes.insert(answer.nodes_to_test.begin(), answer.nodes_to_test.end());
  if (nodes.empty()) return {};
  const auto wanted = nodes.size() + partners;
  const auto job = answer.job.value_or(ExplainedJob{});
  for (const auto& node : job.nodes) {
    if (nodes.size() < wanted) nodes.insert(node);
  }
  return HostList{{nodes.begin(), nodes.end()}}.to_string();
}

std::string format_explanation(const Explanation& answer, const Arguments& arguments) {
  std::string page;
  const auto add = [&](const char* label, const std::vector<std::string>& lines) {
    for (const auto& line : lines) {
      if (!line.empty()) page += report::format_row({{std::exchange(label, ""), line}}, {8});
    }
  };
  if (answer.job) add("Job", {describe_explained(*answer.job)});
  if (answer.cause.empty()) {
    add("Result", {answer.summary});
  } else {
    add("Fault", {describe_owner(answer)});
    add("Cause", {fmt::format("{} ({})", answer.summary, answer.cause)});
  }
  std::vector<std::string> evidence;
  evidence.reserve(answer.evidence.size());
  for (const auto& line : answer.evidence) evidence.push_back(describe_evidence(line));
  if (answer.first_error && (answer.owner == Owner::unknown || evidence.empty())) {
    const auto first = describe_evidence(*answer.first_error);
    std::erase(evidence, first);
    add("Error", {first});
  }
  add("Evidence", evidence);
  add("Next", {answer.next_step});
  add("Resubmit", {answer.resubmit});
  if (is_worth_inspecting(answer) && !arguments.has("inspect"))
    add("Inspect", {own_command({"why", answer.job->id, "--inspect"}, arguments)});
  if (const auto tested = nodes_for_check(answer); !tested.empty())
    add("Test", {own_command({"check-nodes", "--nodelist", tested}, arguments)});
  if (answer.job && !answer.logs.empty()) {
    const auto more = std::ssize(answer.logs) - 1;
    add("Log", {answer.logs.front() + (more > 0 ? fmt::format(", and {} more", more) : "")});
  }
  add("Note", answer.notes);
  add("Not read", answer.unread);
  return page;
}

void add_site_causes(std::vector<SiteCause>& causes, const Arguments& arguments) {
  std::vector<SiteCause> given;
  for (const auto& file : arguments.values("causes")) {
    const auto more = load_causes(file);
    given.insert(given.end(), more.begin(), more.end());
  }
  causes.insert(causes.begin(), given.begin(), given.end());
}

Explanation explain_on_cluster(const std::string& job_id, const std::vector<std::string>& logs,
                               const Arguments& arguments, Session& session) {
  ExplainOptions options{
      .logs = logs, .inspect = arguments.has("inspect"), .on_event = event_printer(session)};
  options.max_pending = arguments.duration("max-pending").value_or(options.max_pending);
  auto cluster = only_cluster_from(arguments, session);
  print_diagnostics(cluster.warnings);
  add_site_causes(cluster.causes, arguments);
  cluster.defaults = job_from_flags(arguments, cluster);
  if (options.inspect) {
    std::error_code ignored;
    const auto beside = own_path().parent_path();
    if (cluster.workload_dir.empty() && cluster.ssh.destination.empty() &&
        std::filesystem::exists(beside / "hpclaunch-workload", ignored))
      cluster.workload_dir = beside;
    // Signals are caught only with --inspect, whose jobs must be cancelled before this process
    // ends.
    options.stop = session.catch_signals();
  }
  return explain_job(cluster, job_id, options);
}

int run_why(const Arguments& arguments, Session& session) {
  auto logs = arguments.values("log");
  std::string job_id;
  // After --log, a shell's glob gives further files.
  for (const auto& word : arguments.positional) {
    if (!logs.empty() && word.find_first_not_of("0123456789_+") != std::string::npos) {
      logs.push_back(word);
    } else if (!std::exchange(job_id, word).empty()) {
      throw InputError("why takes one job id");
    }
  }
  if (job_id.empty() && logs.empty()) throw InputError("give a job's id, or its log with --log");
  if (job_id.empty() && arguments.has("inspect"))
    throw InputError("--inspect needs the job's id, to find its nodes");
  std::error_code ignored;
  for (const auto& log : logs) {
    if (arguments.value("json") != "-" &&
        std::filesystem::equivalent(log, arguments.value("json"), ignored))
      throw InputError("--json names the log itself; name another file, or - for standard output");
  }

  Explanation answer;
  if (job_id.empty()) {
    auto causes = only_cluster_from(arguments, session).causes;
    add_site_causes(causes, arguments);
    answer = explain_logs(logs, causes);
  } else {
    answer = explain_on_cluster(job_id, logs, arguments, session);
  }
  if (const auto code = session.signal_exit_code()) return *code;
  const bool is_written = write_to(text_stream(arguments), format_explanation(answer, arguments));
  if (arguments.has("json")) write_output(arguments.value("json"), to_json(answer));
  return is_written ? answer.exit_code() : 3;
}

}  // namespace

Subcommand why_command() {
  const OptionGroup options{
      "Options",
      {{"log", "FILE", "read this log; - is standard input", true},
       {"inspect", nullptr, "also read the counters of the job's nodes, in a small job"},
       {"max-pending", "TIME", "how long that job may queue; 1m by default"},
       {"causes", "FILE", "a site's own causes of failure", true},
       {"json", "FILE", "write the answer as JSON; - is standard output"}}};
  return {"why",
          "Say whose fault a Slurm job's failure was",
          {"why JOB_ID [options]", "why --log FILE... [options]"},
          {"why 4711", "why 4711 --inspect --cluster east", "why --log slurm-4711.out --json -"},
          {cluster_options(), options,
           job_options("The keys of --inspect's job, over the cluster's defaults",
                       {"account", "partition", "qos", "reservation", "workload-dir"})},
          SIZE_MAX,
          run_why};
}

}  // namespace hpclaunch::cli
