#include <algorithm>

#include "embedded/history_prune.hpp"
#include "history/archive.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch {
namespace {

/// No value for a run of another user's, or a link to one that lies elsewhere.
std::optional<PrunedRun> prune_run(history::Archive& archive, const history::Digest& run,
                                   bool dry_run) {
  PrunedRun pruned{run.summary.run, run.summary.cluster};
  if (!is_final(run.summary.verdict)) {
    pruned.kept_because = "it has jobs with no verdict; status, wait or cancel gives them one";
    return pruned;
  }
  auto calls = archive.program();
  calls.use(embedded::history_prune);
  std::vector<std::string> words{"prune_run", run.folder};
  if (!dry_run) words.emplace_back("-delete");
  calls.call(words);
  const auto reply = archive.call(calls, std::chrono::hours(1));
  if (reply.find("not-ours") != nullptr) return std::nullopt;
  const auto removed = text::split(reply.get("removed").at(1), ' ');
  pruned.files = text::parse_digits(removed.front()).value_or(0);
  pruned.bytes = text::parse_digits(removed.back()).value_or(0);
  if (const auto* problem = reply.find("problem")) {
    pruned.kept_because = "not all could be removed: " + text::one_line(problem->at(1));
    pruned.failed = true;
  }
  return pruned;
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
    remote::Remote remote(cluster);
    history::Archive archive(remote, cluster, {options.stop, keep_unreadable, !options.dry_run});
    auto listing = archive.list_all();
    std::erase_if(listing.folders,
                  [&](const std::string& folder) { return listing.pruned.contains(folder); });
    const auto runs = archive.read(listing.folders, {});
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      const std::chrono::milliseconds age(store::ms_of(now) - run->ended_ms);
      if (std::chrono::floor<std::chrono::seconds>(age) < options.older_than ||
          !tokens.insert(run->token + run->folder).second)
        continue;
      if (auto entry = prune_run(archive, *run, options.dry_run))
        pruned.push_back(std::move(*entry));
    }
  }
  return pruned;
}

}  // namespace hpclaunch
