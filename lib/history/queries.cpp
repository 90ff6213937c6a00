#include "history/queries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "history/patterns.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {
namespace history {
namespace {

struct StoredRuns {
  /// Newest first.
  std::vector<RunRecord> runs{};
  Listing listing{};
  /// The jobs of the newest run, when none has the one that was asked for.
  std::vector<std::string> other_jobs{};
  /// The `other_jobs` that are tasks of an array with the name that was asked for.
  std::vector<std::string> tasks{};
};

/// Reports all runs that we may not read in one message, since another user may have thousands.
void report_closed(const Listing& listing, const Archive& archive, const HistoryOptions& options) {
  auto closed = archive.unreadable();
  std::erase_if(closed, [](const auto& entry) { return !entry.second.empty(); });
  for (const auto& folder : listing.closed) closed.try_emplace(folder);
  if (closed.empty()) return;
  if (!options.on_unreadable) throw ClusterError(describe(closed));
  options.on_unreadable(describe(closed));
}

/// Reads the runs of all clusters. With no `jobs`, it reads only each run's summary line.
StoredRuns read_clusters(const std::vector<Cluster>& clusters, const HistoryOptions& options,
                         const std::set<std::string>& jobs) {
  StoredRuns all;
  std::set<std::string> tokens;
  for (const auto& cluster : clusters) {
    shell::Remote remote(cluster);
    Archive archive(remote, cluster, {options.stop, options.on_unreadable});
    const auto listing = archive.list_all();
    auto runs = archive.read(listing.folders, jobs);
    report_closed(listing, archive, options);
    // Two clusters may share a run_dir.
    std::erase_if(runs, [&](const RunRecord& run) {
      return (!options.suite.empty() && run.summary.suite != options.suite) ||
             !tokens.insert(run.token).second;
    });
    for (const auto& job : jobs) {
      if (options.all_sizes) archive.read_all_sizes(runs, job);
    }
    const auto has_job = [&](const RunRecord& run) { return run.jobs.contains(*jobs.begin()); };
    if (jobs.size() == 1 && !runs.empty() && std::none_of(runs.begin(), runs.end(), has_job)) {
      if (const auto plan = archive.read_plan(runs.front().folder)) {
        for (const auto& other : plan->jobs) {
          all.other_jobs.push_back(other.name);
          if (jobs.contains(other.array)) all.tasks.push_back(other.name);
        }
      }
    }
    for (auto& run : runs) {
      run.summary.pruned = listing.pruned.contains(run.folder);
      all.runs.push_back(std::move(run));
    }
    auto& acceptances = all.listing.acceptances;
    acceptances.insert(acceptances.end(), listing.acceptances.begin(), listing.acceptances.end());
  }
  std::sort(all.runs.begin(), all.runs.end(), is_newer);
  return all;
}

void keep_last(std::vector<HistoryPoint>& points, std::size_t count) {
  if (points.size() > count)
    points.erase(points.begin(), points.end() - static_cast<std::ptrdiff_t>(count));
}

std::span<const RunRecord> recent_of(const std::vector<RunRecord>& runs) {
  return std::span(runs).first(std::min(runs.size(), recent_runs));
}

/// The job's series in `runs`; none when no run has it.
std::vector<JobHistory> histories_of(const std::string& job, std::vector<RunRecord> runs,
                                     const Listing& listing, const HistoryOptions& options) {
  std::vector<JobHistory> histories;
  std::vector<std::vector<RunRecord>> series;
  // A run that recorded no default partition takes that of the next run that did.
  std::map<std::string, std::string> default_partitions;
  for (auto& run : runs) {
    auto& known = default_partitions[run.summary.cluster];
    if (run.default_partition.empty()) run.default_partition = known;
    known = run.default_partition;
  }
  for (auto& [cluster, name] : default_partitions) name = default_partition_in(runs, cluster);
  // A shape that only a branch has had is listed only when the main line has never had the job.
  const auto is_fed_by = [&](const RunRecord& run) {
    return run.jobs.contains(job) && run.feeds_history(run.jobs.at(job));
  };
  const bool has_main_line = std::any_of(runs.begin(), runs.end(), is_fed_by);
  for (auto& run : runs) {
    if (!(has_main_line ? is_fed_by(run) : run.jobs.contains(job))) continue;
    const auto& summary = run.summary;
    const auto& default_partition = default_partitions[summary.cluster];
    const auto is_its_series = [&](const JobHistory& other) {
      return other.suite == summary.suite &&
             run.find(job, other.cluster, other.shape, default_partition) != nullptr;
    };
    const auto place = static_cast<std::size_t>(
        std::find_if(histories.begin(), histories.end(), is_its_series) - histories.begin());
    if (place == histories.size()) {
      histories.push_back({.job = job,
                           .suite = summary.suite,
                           .cluster = summary.cluster,
                           .shape = run.jobs.at(job).shape});
      series.emplace_back();
    }
    series[place].push_back(std::move(run));
  }
  for (std::size_t i = 0; i < histories.size(); ++i) {
    trace(histories[i], series[i], listing, true);
    keep_last(histories[i].points, options.last.value_or(SIZE_MAX));
    histories[i].nodes = repeat_offenders(recent_of(series[i]));
  }
  return histories;
}

std::vector<JobHistory> histories_of_tasks(const std::vector<std::string>& tasks,
                                           const std::vector<Cluster>& clusters,
                                           const HistoryOptions& options) {
  auto found = read_clusters(clusters, options, {tasks.begin(), tasks.end()});
  std::vector<std::map<std::string, JobRecord>> records;
  records.reserve(found.runs.size());
  for (auto& run : found.runs) records.push_back(std::exchange(run.jobs, {}));
  std::vector<JobHistory> all;
  for (const auto& task : tasks) {
    auto runs = found.runs;
    for (std::size_t i = 0; i < runs.size(); ++i) runs[i].jobs.insert(records[i].extract(task));
    for (auto& one : histories_of(task, std::move(runs), found.listing, options))
      all.push_back(std::move(one));
  }
  return all;
}

}  // namespace

History history_until(RunRecord run, Archive& archive) {
  const auto summary = run.summary;
  const auto token = run.token;
  History history;
  std::set<std::string> open;
  for (const auto& [name, job] : run.jobs) {
    history.jobs[name] = {
        .job = name, .suite = summary.suite, .cluster = summary.cluster, .shape = job.shape};
    open.insert(name);
  }
  auto listing = archive.list_recent(summary.suite, store::ms_of(summary.created));
  std::erase(listing.folders, run.folder);
  std::vector<RunRecord> runs;
  runs.push_back(std::move(run));
  // Beyond the recent runs, only the jobs whose first bad run lies further back are read.
  const bool is_whole = read_back(archive, summary.suite, listing, recent_runs - 1, runs, [&] {
    std::erase_if(runs, [&](const RunRecord& other) {
      return !other.summary.is_main_line() && other.token != token;
    });
    if (runs.size() >= recent_runs) {
      std::erase_if(open, [&](const std::string& job) {
        return trace(history.jobs.at(job), runs, listing, false, token);
      });
    }
    return open;
  });
  for (const auto& job : open) trace(history.jobs.at(job), runs, listing, is_whole, token);
  for (auto& job : history.jobs) keep_last(job.second.points, recent_runs);
  history.nodes = repeat_offenders(recent_of(runs));
  history.unreadable = describe(archive.unreadable());
  return history;
}

}  // namespace history

std::vector<RunSummary> list_runs(const std::vector<Cluster>& clusters,
                                  const HistoryOptions& options) {
  std::vector<RunSummary> summaries;
  for (auto& run : history::read_clusters(clusters, options, {}).runs) {
    if (summaries.size() == options.last) break;
    summaries.push_back(std::move(run.summary));
  }
  return summaries;
}

std::vector<JobHistory> job_history(const std::vector<Cluster>& clusters, const std::string& job,
                                    const HistoryOptions& options) {
  auto found = history::read_clusters(clusters, options, {job});
  auto histories = history::histories_of(job, std::move(found.runs), found.listing, options);
  if (histories.empty() && !found.tasks.empty())
    histories = history::histories_of_tasks(found.tasks, clusters, options);
  if (histories.empty()) {
    throw InputError(fmt::format(
        "no run{} has a job {}; {}",
        options.suite.empty() ? "" : " of suite " + in_quotes(options.suite), in_quotes(job),
        found.other_jobs.empty() ? "check the name and the cluster"
                                 : text::suggest(job, found.other_jobs)));
  }
  return histories;
}

}  // namespace hpclaunch
