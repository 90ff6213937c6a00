#include "history/archive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/containers.hpp"
#include "base/layout.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/history_archive.hpp"
#include "embedded/store_files.hpp"
#include "embedded/store_runs.hpp"
#include "slurm/client.hpp"
#include "slurm/nodes.hpp"
#include "store/line_records.hpp"
#include "store/run_root.hpp"

namespace hpclaunch::history {
namespace {

constexpr std::size_t most_recent_acceptances = 200;
/// These two limit the size of one reply from the cluster.
constexpr std::size_t summary_lines_per_trip = 20'000;
constexpr std::size_t whole_runs_per_trip = 8;
/// With more jobs than this, it is faster to fetch every job's line than to grep for each.
constexpr std::size_t most_patterns = 32;

std::vector<std::string> fields_of(const shell::Reply& reply, std::string_view kind) {
  const auto* record = reply.find(kind);
  return record == nullptr ? std::vector<std::string>{}
                           : std::vector(record->begin() + 1, record->end());
}

/// `records` is one reply of `send_run`.
RunRecord record_from_files(const std::string& path, std::span<const shell::Record> records) {
  const store::RunFolder folder(path, store::decode_plan(records[0].at(1), path + "/plan.json"));
  const auto& plan = folder.plan();
  auto state = store::initial_state(plan);
  std::map<std::string, const std::string*> files;
  for (const auto& record : records) {
    if (record.front() == "run-stop")
      state.stop = store::decode_stop_order(record.at(1), path + "/stop");
    if (record.front() == "file") files[record.at(2)] = &record.at(1);
  }
  const std::set<std::string> marks(records.back().begin() + 1, records.back().end());
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    const auto name = text::file_name_for(plan.jobs[i].name);
    auto& job = state.jobs[i];
    const auto of_attempt = [&](const char* file) {
      return fmt::format("{}/{}/{}", name, job.attempt, file);
    };
    while (!job.outcome) {
      const auto file = files.find(of_attempt("outcome.json"));
      if (file == files.end()) break;
      auto outcome = store::decode_outcome(*file->second, path + "/jobs/" + file->first);
      if (!outcome) break;
      store::apply_outcome(state, plan, i, std::move(*outcome));
    }
    if (const auto stop = files.find(name + "/stop"); stop != files.end())
      job.files.stop = store::decode_stop_order(*stop->second, path + "/jobs/" + stop->first);
    job.files.intents = marks.contains(of_attempt("intent.1")) ? 1 : 0;
    if (marks.contains(of_attempt("started"))) job.files.started.emplace();
  }
  return record_of(std::move(state), folder);
}

std::map<std::string_view, std::vector<std::string_view>> lines_by_folder(std::string_view text) {
  constexpr std::string_view separator = "/summary:";
  std::map<std::string_view, std::vector<std::string_view>> lines;
  for (const auto line : text::split(text, '\n')) {
    if (const auto at = line.find(separator); at != std::string_view::npos)
      lines[line.substr(0, at)].push_back(line.substr(at + separator.size()));
  }
  return lines;
}

}  // namespace

std::string describe(const Unreadable& runs) {
  constexpr std::size_t most_named = 5;
  if (runs.empty()) return {};
  std::vector<std::string> names;
  std::string damage;
  std::string sharing;
  for (const auto& [folder, why] : text::in_natural_order(runs)) {
    if (names.size() < most_named) names.push_back(folder);
    if (!why.empty()) {
      damage = "; " + why;
    } else {
      sharing =
          "; to share one history, set private_runs: false and umask 002, and have the owner run "
          "chmod -R g+rwX on the runs' folders";
    }
  }
  const auto rest = runs.size() - names.size();
  return text::one_line(
      fmt::format("{} cannot be read ({}{}){}{}", text::count_of(std::ssize(runs), "run"),
                  text::join(names, ", "), rest == 0 ? "" : fmt::format(" and {} more", rest),
                  sharing, damage));
}

shell::Program Archive::program() const {
  shell::Program program;
  program.use(embedded::store_files);
  program.use(embedded::store_runs);
  program.use(embedded::history_archive);
  program.call({"use_root", cluster_.run_dir});
  program.call({"enter_root"});
  return program;
}

shell::Reply Archive::call(const shell::Program& program, std::chrono::seconds timeout) {
  auto reply = shell::retry_on_disconnect(remote_, options_.reconnect_for, options_.stop, [&] {
    return remote_.run(program, options_.stop, timeout);
  });
  root_ = reply.get("root").at(1);
  return reply;
}

shell::Reply Archive::ask(const std::vector<std::string>& words) {
  auto calls = program();
  calls.call(words);
  return call(calls);
}

void Archive::unless_unreadable(const std::string& folder, const std::function<void()>& read) {
  try {
    read();
  } catch (const ClusterError& error) {
    if (!options_.on_unreadable) throw;
    unreadable_[folder] = error.what();
    options_.on_unreadable(error.what());
  }
}

Listing Archive::listing_in(const shell::Reply& reply) {
  const auto pruned = fields_of(reply, "pruned");
  Listing listing{fields_of(reply, "folders"), {pruned.begin(), pruned.end()}};
  listing.closed = fields_of(reply, "closed");
  for (const auto& record : reply.records()) {
    if (record.front() == "closed-acceptance")
      listing.closed_acceptances[record.at(1)] = text::parse_digits(record.at(2)).value_or(0);
    if (record.front() != "accepted") continue;
    const auto& file = record.at(2);
    const auto folder = file.substr(0, file.find('/'));
    unless_unreadable(folder, [&] {
      listing.acceptances.emplace_back(folder, decode_acceptance(record.at(1), root_ + "/" + file));
    });
  }
  std::stable_sort(
      listing.acceptances.begin(), listing.acceptances.end(),
      [](const auto& a, const auto& b) { return a.second.time_ms < b.second.time_ms; });
  return listing;
}

Listing Archive::list_all() { return listing_in(ask({"list_all"})); }

Listing Archive::list_recent(const std::string& suite, std::int64_t until_ms, std::size_t count) {
  const auto reply = ask({"list_index", text::file_name_for(suite), store::index_time(until_ms),
                          std::to_string(count), std::to_string(most_recent_acceptances)});
  auto listing = listing_in(reply);
  if (reply.find("folders") == nullptr) {
    auto whole = rebuild_index(suite, until_ms);
    listing.folders = std::move(whole.folders);
    listing.acceptances = std::move(whole.acceptances);
  }
  std::reverse(listing.folders.begin(), listing.folders.end());
  listing.folders.resize(std::min(listing.folders.size(), count));
  std::erase_if(listing.acceptances, [&](const auto& each) { return each.second.suite != suite; });
  return listing;
}

bool Archive::assign_closed_folders(const std::string& suite,
                                    const std::vector<std::string>& closed) {
  if (closed.empty()) return true;
  const auto reply = ask({"list_indexed", text::file_name_for(suite)});
  const auto set_of = [&](const char* kind) {
    const auto folders = fields_of(reply, kind);
    return std::set(folders.begin(), folders.end());
  };
  const auto own = set_of("own");
  const auto all = set_of("all");
  bool are_placed = true;
  for (const auto& folder : closed) {
    are_placed = are_placed && all.contains(folder);
    if (all.contains(folder) && !own.contains(folder)) {
      unreadable_.erase(folder);
    } else {
      unreadable_.try_emplace(folder);
    }
  }
  return are_placed;
}

Listing Archive::rebuild_index(const std::string& suite, std::int64_t until_ms) {
  auto listing = list_all();
  auto runs = read(std::exchange(listing.folders, {}), {});
  auto unknown = listing.closed;
  for (const auto& entry : unreadable_) unknown.push_back(entry.first);
  std::reverse(runs.begin(), runs.end());
  std::vector<std::string> words{"fill_index", text::file_name_for(suite)};
  for (const auto& run : runs) {
    if (run.summary.suite != suite) continue;
    const auto created = store::ms_of(run.summary.created);
    words.push_back(store::run_entry(created, run.folder));
    if (created <= until_ms) listing.folders.push_back(run.folder);
  }
  for (const auto& [folder, acceptance] : listing.acceptances) {
    if (acceptance.suite == suite)
      words.push_back(fmt::format("accepted.{}.{}", store::index_time(acceptance.time_ms), folder));
  }
  if (assign_closed_folders(suite, unknown)) words.emplace_back("complete");
  if (options_.writes_caches) ask(words);
  return listing;
}

std::vector<RunRecord> Archive::read(const std::vector<std::string>& folders,
                                     const std::set<std::string>& jobs) {
  return read_jobs(folders, &jobs);
}

std::vector<RunRecord> Archive::read_whole(const std::vector<std::string>& folders) {
  return read_jobs(folders, nullptr);
}

std::vector<RunRecord> Archive::read_jobs(const std::vector<std::string>& folders,
                                          const std::set<std::string>* jobs) {
  constexpr std::size_t jobs_of_large_run = 200;
  const auto job_count = jobs == nullptr ? jobs_of_large_run : jobs->size();
  std::string patterns = "^run \n^end$";
  if (jobs == nullptr || job_count > most_patterns) {
    patterns += "\n^job ";
  } else {
    for (const auto& job : *jobs) patterns += "\n^" + line_start_for(job);
  }
  const auto per_trip = std::max<std::size_t>(summary_lines_per_trip / (job_count + 2), 1);
  std::vector<RunRecord> runs;
  std::vector<std::string> uncached;
  for (std::size_t first = 0; first < folders.size(); first += per_trip) {
    const auto batch =
        std::span(folders).subspan(first, std::min(per_trip, folders.size() - first));
    std::vector<std::string> words{"send_summaries", patterns};
    words.insert(words.end(), batch.begin(), batch.end());
    const auto found = text::join(fields_of(ask(words), "summaries"), "");
    auto lines = lines_by_folder(found);
    for (const auto& folder : batch) {
      if (auto record = decode_record(lines[folder])) {
        record->folder = folder;
        runs.push_back(std::move(*record));
      } else {
        uncached.push_back(folder);
      }
    }
  }
  for (auto next = uncached.begin(); next != uncached.end();) {
    const auto first = next;
    next += std::min<std::ptrdiff_t>(whole_runs_per_trip, uncached.end() - next);
    for (auto& record : read_uncached({first, next})) {
      if (jobs != nullptr)
        std::erase_if(record.jobs, [&](const auto& job) { return !jobs->contains(job.first); });
      runs.push_back(std::move(record));
    }
  }
  std::sort(runs.begin(), runs.end(), is_newer);
  return runs;
}

std::vector<RunRecord> Archive::read_uncached(const std::vector<std::string>& folders) {
  auto calls = program();
  for (const auto& folder : folders) calls.call({"send_run", folder});
  const auto reply = call(calls);
  const std::span records = reply.records();
  std::vector<RunRecord> runs;
  std::size_t first = 0;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (records[i].front() == "closed") unreadable_.try_emplace(records[i].at(1));
    if (records[i].front() == "plan") first = i;
    if (records[i].front() != "marks" || first == 0) continue;
    unless_unreadable(records[first].at(2), [&] {
      runs.push_back(record_from_files(root_ + "/" + records[first].at(2),
                                       records.subspan(first, i + 1 - first)));
    });
    first = 0;
  }
  const auto is_finished = [](const RunRecord& run) { return is_final(run.summary.verdict); };
  if (options_.writes_caches && std::any_of(runs.begin(), runs.end(), is_finished)) {
    auto saving = program();
    for (const auto& run : runs) {
      if (is_finished(run)) saving.call({"save_summary", run.folder, encode_record(run)});
    }
    call(saving);
  }
  return runs;
}

void Archive::read_all_sizes(std::vector<RunRecord>& runs, const std::string& job) {
  auto calls = program();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const auto* found = find_in(runs[i].jobs, job);
    if (found == nullptr || found->metrics.empty()) continue;
    calls.call({"send_file", std::to_string(i),
                fmt::format("{}/jobs/{}/{}/outcome.json", runs[i].folder, text::file_name_for(job),
                            found->attempt)});
  }
  const auto reply = call(calls);
  for (const auto& record : reply.records()) {
    if (record.front() != "file") continue;
    auto& run = runs.at(text::parse_digits(record.at(2)).value_or(0));
    unless_unreadable(run.folder, [&] {
      if (auto stored = store::decode_outcome(record.at(1), "an outcome file in " + run.folder))
        run.jobs.at(job).metrics = std::move(stored->outcome.metrics);
    });
  }
}

std::optional<StoredPlan> Archive::read_plan(const std::string& folder) {
  const auto reply = ask({"send_file", "", folder + "/plan.json"});
  std::optional<StoredPlan> plan;
  if (const auto* file = reply.find("file")) {
    unless_unreadable(folder, [&] {
      plan = store::decode_plan(file->at(1), fmt::format("{}/{}/plan.json", root_, folder));
    });
  }
  return plan;
}

std::string Archive::default_partition() {
  shell::Program calls;
  slurm::prepare(calls, cluster_);
  calls.call(slurm::node_list_call());
  const auto reply = shell::retry_on_disconnect(remote_, options_.reconnect_for, options_.stop,
                                                [&] { return remote_.run(calls, options_.stop); });
  for (const auto& node : slurm::list_nodes(reply.get("sinfo").at(2))) {
    for (const auto& partition : node.partitions) {
      if (partition.is_default) return partition.name;
    }
  }
  return {};
}

void Archive::publish(const std::string& folder, const Acceptance& acceptance) {
  ask({"publish_acceptance", text::file_name_for(acceptance.suite), folder,
       store::index_time(acceptance.time_ms), encode_acceptance(acceptance)});
}

bool is_newer(const RunRecord& a, const RunRecord& b) {
  return std::tie(a.summary.created, a.token) > std::tie(b.summary.created, b.token);
}

bool read_back(Archive& archive, const std::string& suite, const Listing& listing,
               std::size_t first_step, std::vector<RunRecord>& runs,
               const std::function<std::set<std::string>()>& wanted) {
  std::set<std::string> tokens;
  for (const auto& run : runs) tokens.insert(run.token);
  auto jobs = wanted();
  auto next = listing.folders.begin();
  for (auto step = static_cast<std::ptrdiff_t>(first_step); next != listing.folders.end();
       step *= 4) {
    if (jobs.empty()) return false;
    const auto first = next;
    next += std::min(step, listing.folders.end() - next);
    for (auto& run : archive.read({first, next}, jobs)) {
      if (run.summary.suite == suite && tokens.insert(run.token).second)
        runs.push_back(std::move(run));
    }
    std::sort(runs.begin(), runs.end(), is_newer);
    jobs = wanted();
  }
  return listing.folders.size() < most_recent_runs;
}

}  // namespace hpclaunch::history
