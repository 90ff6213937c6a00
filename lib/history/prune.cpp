#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/history_prune.hpp"
#include "history/archive.hpp"

namespace hpclaunch {
namespace {

/// Calls a function of prune.sh, and adds an entry to `pruned` for each folder in its reply.
void remove_with(history::Archive& archive, std::vector<std::string> call, bool dry_run,
                 const PrunedRun& entry, std::vector<PrunedRun>& pruned) {
  auto calls = archive.program();
  calls.use(embedded::history_prune);
  if (!dry_run) call.emplace_back("-delete");
  calls.call(call);
  const auto reply = archive.call(calls, std::chrono::hours(1));
  if (const auto* user = reply.find("in-use")) {
    pruned.emplace_back(entry).kept_because =
        "run " + text::one_line(user->at(1)) + " reuses its outputs, and is not pruned yet";
  }
  for (const auto& record : reply.records()) {
    if (record.front() != "removed") continue;
    auto& run = pruned.emplace_back(entry);
    if (run.run.empty()) run.run = record.at(1);
    const auto counts = text::split(record.at(2), ' ');
    run.files = text::parse_digits(counts.front()).value_or(0);
    run.bytes = text::parse_digits(counts.back()).value_or(0);
    run.failed = record.at(3) != "0";
    if (run.failed) run.kept_because = "not all could be removed: " + text::one_line(record.at(4));
  }
}

}  // namespace

std::vector<PrunedRun> prune(const std::vector<Cluster>& clusters, const PruneOptions& options) {
  const auto now = std::chrono::system_clock::now();
  std::vector<PrunedRun> pruned;
  std::set<std::string> tokens;
  for (const auto& cluster : clusters) {
    const auto keep_unreadable = [&](const std::string& why) {
      pruned.push_back({.cluster = cluster.name, .kept_because = why, .failed = true});
    };
    shell::Remote remote(cluster);
    history::Archive archive(remote, cluster, {options.stop, keep_unreadable, !options.dry_run});
    auto listing = archive.list_all();
    std::erase_if(listing.folders,
                  [&](const std::string& folder) { return listing.pruned.contains(folder); });
    auto runs = archive.read(listing.folders, {});
    std::reverse(runs.begin(), runs.end());
    std::erase_if(runs, [&](const history::RunRecord& run) {
      const std::chrono::milliseconds age(store::ms_of(now) - run.ended_ms);
      return std::chrono::floor<std::chrono::seconds>(age) < options.older_than ||
             !tokens.insert(run.token + run.folder).second;
    });
    // By a run's folder: the runs that reuse its outputs, and are being pruned too.
    std::map<std::string, std::string> going;
    for (const auto& run : runs) {
      if (!is_final(run.summary.verdict)) continue;
      for (const auto& source : run.reuses) going[source] += run.folder + "\n";
    }
    for (const auto& run : runs) {
      PrunedRun entry{run.summary.run, run.summary.cluster};
      if (is_final(run.summary.verdict)) {
        remove_with(archive, {"prune_run", run.folder, going[run.folder]}, options.dry_run, entry,
                    pruned);
      } else {
        entry.kept_because = "it has jobs with no verdict; run status, wait or cancel on it first";
        pruned.push_back(std::move(entry));
      }
    }
    remove_with(archive, {"prune_checks", std::to_string(options.older_than.count())},
                options.dry_run, {.cluster = cluster.name}, pruned);
  }
  return pruned;
}

}  // namespace hpclaunch
