#include "slurm/one_job.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/containers.hpp"
#include "base/layout.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/slurm_job_functions.hpp"
#include "slurm/components.hpp"
#include "slurm/nodes.hpp"
#include "slurm/rows.hpp"

namespace hpclaunch::slurm {
namespace {

using std::chrono::seconds;

/// A requeued job's next start is submitted as the last one ends, or a little later by hand.
constexpr std::chrono::hours longest_requeue_gap(1);

/// A row of squeue or sacct, with its id as Slurm shows it: `7`, `7_2`, `7_[3-9]` or `7+1`.
struct ShownStart {
  std::string shown_id;
  JobStart start;
};

/// Both commands give the columns of `job_of`, then user, submit, start, end and working folder.
std::vector<ShownStart> starts_in(std::string_view output, std::size_t fields) {
  static const RE2 shown(R"((\d+(?:_\d+|_\[[^\]]*\]?|\+\d+)?)$)");
  std::vector<ShownStart> starts;
  for (const auto& row : rows_of(output, fields)) {
    std::string id;
    if (!text::parse_digits(row[1]) || !RE2::PartialMatch(row[0], shown, &id)) continue;
    JobStart start{job_of(row),      row[1],           text::contains(id, "+"), row[9],
                   time_in(row[10]), time_in(row[11]), time_in(row[12]),        row[13]};
    if (start.job.state == "REVOKED") continue;
    if (text::contains(id, "[")) start.job.id = id;
    if (start.job.nodes.empty()) start.started.reset();
    if (fields > 15) {
      // The controller gives the times that it expects, too.
      if (start.job.is_active()) start.ended.reset();
      const auto given = [](const std::string& path) { return path == "(null)" ? "" : path; };
      start.script_path = given(row[14]);
      start.output = given(row[15]);
      start.error = given(row[16]);
      start.job.restarts = leading_number(row[17]);
      start.is_in_queue = true;
    }
    starts.push_back({id, std::move(start)});
  }
  return starts;
}

/// Folds the later components of a heterogeneous job into the start of the first that they share.
std::vector<JobStart> joined(const std::vector<ShownStart>& rows, std::string& leader) {
  const auto is_later = [](const ShownStart& row) {
    return row.start.is_heterogeneous && !row.shown_id.ends_with("+0");
  };
  std::vector<JobStart> starts;
  for (const auto& row : rows) {
    if (is_later(row)) {
      leader = row.shown_id.substr(0, row.shown_id.find('+'));
      continue;
    }
    auto& whole = starts.emplace_back(row.start);
    if (!whole.is_heterogeneous) continue;
    Components components;
    std::vector<SlurmJob> parts{whole.job};
    for (const auto& part : rows) {
      const auto gap =
          part.start.submitted.value_or(seconds()) - whole.submitted.value_or(seconds());
      if (!is_later(part) || std::chrono::abs(gap) > seconds(2)) continue;
      components.note(part.shown_id, part.start.job.id);
      parts.push_back(part.start.job);
      parts.back().name = whole.job.name;
    }
    components.join(parts);
    if (!parts.empty()) whole.job = parts.front();
  }
  if (!starts.empty()) leader.clear();
  return starts;
}

/// Whether `later` is the same job again, and not another that got its id.
bool follows(const JobStart& earlier, const JobStart& later) {
  if (earlier.user != later.user) return false;
  return !earlier.ended || !later.submitted ||
         *later.submitted - *earlier.ended <= longest_requeue_gap;
}

/// The controller's row is newer than accounting's, which may lag or lack it.
void add_from_queue(std::vector<JobStart>& starts, JobStart row) {
  if (!starts.empty() && starts.back().submitted == row.submitted &&
      (starts.back().started == row.started || !starts.back().started)) {
    const auto& kept = starts.back().job;
    row.job.cancelled_by_user = kept.cancelled_by_user;
    if (row.job.is_completing() && kept.has_ended()) row.job.state = kept.state;
    starts.pop_back();
  } else if (!starts.empty() && row.job.restarts == 0) {
    starts.clear();
  }
  starts.push_back(std::move(row));
}

struct FieldValue {
  std::string id;
  std::optional<seconds> started;
  std::string value;
};

/// The rows of `ask_job_field`, whose values are as Slurm has them.
std::vector<FieldValue> values_of(const shell::Reply& reply, const std::string& field) {
  static const RE2 head(R"(\d*\|~\|(\d+(?:\.[\w+]+)?)\|~\|(\w+)\|~\|)");
  const auto* record = reply.find("field-" + field);
  std::vector<FieldValue> values;
  if (record == nullptr || record->at(1) != "0") return values;
  for (const auto line : text::split(record->at(2), '\n')) {
    re2::StringPiece rest(line.data(), line.size());
    if (std::string id, time; RE2::FindAndConsume(&rest, head, &id, &time)) {
      values.push_back({id, time_in(time), std::string(rest.data(), rest.size())});
    } else if (!values.empty()) {
      values.back().value.append("\n").append(line);
    }
  }
  return values;
}

/// The job's own value for this start, or else for its last.
std::string value_for(const std::vector<FieldValue>& values, const JobStart& start) {
  std::string found;
  for (const auto& row : values) {
    if (row.id != start.raw_id) continue;
    found = row.value;
    if (row.started == start.started) break;
  }
  return found;
}

std::string script_in(const shell::Reply& reply) {
  std::string script;
  for (const auto& record : reply.records()) {
    if (record.front() != "script" || record.at(1) != "0") continue;
    const auto& said = record.at(2);
    // sacct puts a title before the script of each job that has had the id.
    const auto title = said.rfind("-----\n#!");
    if (said.starts_with("#!")) {
      script = said;
    } else if (title != std::string::npos) {
      script = said.substr(title + 6);
    }
  }
  return script;
}

/// The node that a host name stands for: its own name or host, perhaps with a domain or a suffix
/// such as `-ib0`.
const std::string* node_called(std::string name, const std::map<std::string, std::string>& nodes) {
  static const RE2 suffix(R"([-_](ib|eth|en|hsn|opa|roce|rdma|fab|data|mgmt)\d*$)");
  if (const auto* node = find_in(nodes, name)) return node;
  name = name.substr(0, name.find('.'));
  if (const auto* node = find_in(nodes, name)) return node;
  RE2::Replace(&name, suffix, "");
  return find_in(nodes, name);
}

}  // namespace

void ask_job(shell::Program& program, const std::string& id) {
  program.use(embedded::slurm_job_functions);
  program.call({"ask_with_times", "squeue", "squeue", "--jobs=" + id, "--all", "--federation",
                "--noheader", "--states=all",
                fmt::format("--Format=JobArrayID:{0},JobID:{0},State:{0},Reason:{0},Partition:{0},"
                            "NodeList:{0},exit_code:{0},DerivedEC:{0},TimeUsed:{0},UserName:{0},"
                            "SubmitTime:{0},StartTime:{0},EndTime:{0},WorkDir:{0},Command:{0},"
                            "StdOut:{0},StdErr:{0},RestartCnt:{0},Name:{0}",
                            separator)});
  program.call({"ask_with_times", "sacct", "sacct", "--jobs=" + id, "--allocations", "--duplicates",
                "--federation", "--noheader", "--parsable2",
                fmt::format("--delimiter={}", separator),
                std::string("--format=JobID,JobIDRaw,State,Reason,Partition,NodeList,ExitCode,") +
                    "DerivedExitCode,Elapsed,User,Submit,Start,End,WorkDir,JobName"});
}

JobLookup read_job(const shell::Reply& reply) {
  const auto& queue = reply.get("squeue");
  const auto& accounts = reply.get("sacct");
  JobLookup lookup{.has_accounting = keeps_accounts(accounts)};
  if (!text::contains(queue.at(2), "Invalid job id")) lookup.queue_failure = failure_of(queue);
  if (lookup.has_accounting) lookup.accounting_failure = failure_of(accounts);

  std::map<std::string, std::vector<JobStart>, text::NaturalOrder> by_id;
  auto accounted = joined(starts_in(accounts.at(2), 15), lookup.leader);
  std::ranges::stable_sort(accounted, {}, &JobStart::submitted);
  for (auto& start : accounted) {
    auto& starts = by_id[start.job.id];
    if (!starts.empty() && !follows(starts.back(), start)) starts.clear();
    // Accounting begins a new row when a job's size changes.
    if (!starts.empty() && starts.back().job.state == "RESIZING") starts.pop_back();
    // Its reason is the last for which the job waited.
    if (start.job.state != "PENDING") start.job.reason.clear();
    start.job.restarts = static_cast<int>(starts.size());
    starts.push_back(std::move(start));
  }
  auto queued = joined(starts_in(queue.at(2), 19), lookup.leader);
  // The two commands split an array's pending tasks differently.
  if (!queued.empty())
    std::erase_if(by_id, [](const auto& entry) { return text::contains(entry.first, "["); });
  for (auto& start : queued) {
    auto& starts = by_id[start.job.id];
    add_from_queue(starts, std::move(start));
  }

  const JobStart* newest = nullptr;
  for (const auto& [id, starts] : by_id) {
    if (newest == nullptr || starts.back().submitted >= newest->submitted) newest = &starts.back();
  }
  const auto array_of = [](const JobStart& start) {
    const auto mark = start.job.id.find('_');
    return mark == std::string::npos ? "" : start.job.id.substr(0, mark);
  };
  for (const auto& [id, starts] : by_id) {
    if (array_of(starts.back()) == array_of(*newest) && starts.back().user == newest->user)
      lookup.jobs.push_back(starts);
  }
  if (!lookup.jobs.empty()) lookup.leader.clear();
  return lookup;
}

void ask_job_details(shell::Program& program, const JobStart& start) {
  const auto& id = start.job.id;
  program.use(embedded::slurm_job_functions);
  program.call({"ask_with_times", "steps", "sacct", "--jobs=" + id, "--duplicates", "--federation",
                "--noheader", "--parsable2", fmt::format("--delimiter={}", separator),
                std::string("--format=JobID,JobIDRaw,State,Reason,Partition,NodeList,ExitCode,") +
                    "ExitCode,Elapsed,NTasks,Start,JobName"});
  for (const char* field : {"SubmitLine", "StdOut", "StdErr", "FailedNode"})
    program.call({"ask_job_field", field, id});
  program.call({"ask_job_script", id});
}

JobDetails read_job_details(const shell::Reply& reply, const JobStart& start) {
  const auto lines = values_of(reply, "SubmitLine");
  JobDetails details{
      .submit_line = value_for(lines, start),
      .output = value_for(values_of(reply, "StdOut"), start),
      .error = value_for(values_of(reply, "StdErr"), start),
      .failed_node = text::one_line(value_for(values_of(reply, "FailedNode"), start)),
      .script = script_in(reply)};
  std::map<std::string, std::string> step_lines;
  for (const auto& line : lines) step_lines[line.id] = line.value;
  for (const auto& row : rows_of(reply.get("steps").at(2), 12)) {
    const auto dot = row[1].find('.');
    const auto began = time_in(row[10]);
    if (dot == std::string::npos || !began || !start.started || began < start.started ||
        (start.ended && began > start.ended))
      continue;
    JobStep step{job_of(row), leading_number(row[9]), value_in(step_lines, row[1]).value_or("")};
    step.step.id = row[1].substr(dot + 1);
    details.steps.push_back(std::move(step));
  }
  return details;
}

void ask_node_details(shell::Program& program, const std::vector<std::string>& nodes) {
  program.use(embedded::slurm_job_functions);
  program.call({"ask_node_addresses", HostList{nodes}.to_string()});
  std::vector<std::string> words{"ask_host_addresses"};
  words.insert(words.end(), nodes.begin(), nodes.end());
  program.call(words);
}

std::map<std::string, NodeDetails> read_node_details(const shell::Reply& reply) {
  std::map<std::string, NodeDetails> nodes;
  const auto* record = reply.find("node-details");
  const auto clean = text::printable(record == nullptr ? "" : record->at(2));
  for (const auto line : text::lines(clean)) {
    const std::string name(field_in(line, "NodeName"));
    if (name.empty()) continue;
    nodes[name] = {std::string(field_in(line, "NodeHostName")),
                   std::string(field_in(line, "NodeAddr")), time_in(field_in(line, "BootTime"))};
  }
  return nodes;
}

std::map<std::string, std::string> read_node_aliases(
    const shell::Reply& reply, const std::map<std::string, std::vector<std::string>>& more) {
  const auto nodes = read_node_details(reply);
  std::map<std::string, std::set<std::string>> holders;
  const auto unshared = [&] {
    std::map<std::string, std::string> aliases;
    for (const auto& [alias, owners] : holders) {
      if (owners.size() == 1 && !alias.empty() && !alias.starts_with("127.") &&
          alias != "localhost" && alias != "::1" && !nodes.contains(alias))
        aliases[alias] = *owners.begin();
    }
    return aliases;
  };
  for (const auto& [name, node] : nodes) {
    holders[node.host].insert(name);
    holders[node.address].insert(name);
  }
  auto known = unshared();
  for (const auto& [name, node] : nodes) known[name] = name;
  for (const auto& record : reply.records()) {
    if (record.front() != "hosts") continue;
    const auto clean = text::printable(record.at(2));
    for (const auto line : text::lines(clean)) {
      auto words = text::split(line, ' ');
      std::erase(words, "");
      for (const auto word : words) {
        const auto* node = node_called(std::string(word), known);
        if (node == nullptr) continue;
        holders[std::string(words.front())].insert(*node);
        holders[std::string(word)].insert(*node);
      }
    }
  }
  for (const auto& [name, addresses] : more) {
    for (const auto& address : addresses) holders[address].insert(name);
  }
  return unshared();
}

}  // namespace hpclaunch::slurm
