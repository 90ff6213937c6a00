// The stored runs of one cluster, read in bulk. Only `default_partition` asks Slurm.
//
// Two caches make that quick, and each is made again when it is missing: a finished run's
// `summary`, and under `.history` an index of each suite's runs by time.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "history/run_record.hpp"
#include "shell/reconnect.hpp"
#include "shell/remote.hpp"

namespace hpclaunch::history {

constexpr std::size_t most_recent_runs = 1000;

struct Listing {
  std::vector<std::string> folders{};
  std::set<std::string> pruned{};
  /// Oldest first, and by the folder that holds each.
  std::vector<std::pair<std::string, Acceptance>> acceptances{};
  /// From `list_all`: the folders that we may not read. Others' private runs are such.
  std::vector<std::string> closed{};
  /// From `list_recent`: the time of the last acceptance that we may not read, by its folder.
  std::map<std::string, std::int64_t> closed_acceptances{};
};

/// By folder: what is wrong with it. Empty when that is only that we may not read it.
using Unreadable = std::map<std::string, std::string>;

/// Names the runs, and says what to do. Empty when there are none.
std::string describe(const Unreadable& runs);

class Archive {
 public:
  struct Options {
    std::stop_token stop{};
    /// As in `HistoryOptions`.
    std::function<void(const std::string&)> on_unreadable{};
    bool writes_caches = true;
    /// How long to try again after contact is lost. The default suits someone who is waiting.
    std::chrono::milliseconds patience = shell::brief_timeout;
  };

  Archive(shell::Remote& remote, const Cluster& cluster, Options options)
      : remote_(remote), cluster_(cluster), options_(std::move(options)) {}

  /// Every run, in no order.
  Listing list_all();
  /// The suite's last `count` runs up to a time, newest first. The cost hardly depends on how many
  /// there are. A folder may be gone, or hold another suite's run by now.
  Listing list_recent(const std::string& suite, std::int64_t until_ms,
                      std::size_t count = most_recent_runs);

  /// The runs in these folders, newest first, with at least the named jobs.
  std::vector<RunRecord> read(const std::vector<std::string>& folders,
                              const std::set<std::string>& jobs);
  /// Adds the job's metrics of every size.
  void read_all_sizes(std::vector<RunRecord>& runs, const std::string& job);
  /// No value when the run is gone or cannot be read.
  std::optional<StoredPlan> read_plan(const std::string& folder);

  /// The runs that were asked for so far and could not be read. After `list_recent`, also the
  /// closed folders that may be the suite's.
  [[nodiscard]] const Unreadable& unreadable() const { return unreadable_; }

  /// Empty when Slurm does not say.
  std::string default_partition();

  void publish(const std::string& folder, const Acceptance& acceptance);

  /// A program that works in `run_dir`, and the way to run it, which repeats it if contact is lost.
  [[nodiscard]] shell::Program program() const;
  shell::Reply call(const shell::Program& program,
                    std::chrono::seconds timeout = std::chrono::minutes(2));

 private:
  Listing listing_in(const shell::Reply& reply);
  Listing rebuild_index(const std::string& suite, std::int64_t until_ms);
  std::vector<RunRecord> read_uncached(const std::vector<std::string>& folders);
  /// Notes those of the closed folders that may hold the suite's runs. False when the index cannot
  /// be completed, since no index says whose some of them are.
  bool place_closed(const std::string& suite, const std::vector<std::string>& closed);
  /// Runs `read`, and hands a `ClusterError` from it to `on_unreadable`.
  void unless_unreadable(const std::string& folder, const std::function<void()>& read);

  shell::Remote& remote_;
  const Cluster& cluster_;
  Options options_;
  std::string root_;
  Unreadable unreadable_;
};

/// For a caller that asks `Archive::unreadable` instead.
inline void ignore_unreadable(const std::string& /*why*/) {}

/// The order of history.
bool is_newer(const RunRecord& a, const RunRecord& b);

/// Reads a listing's runs of one suite from the newest back, in growing steps, until `wanted` names
/// no more jobs. `wanted` is given the runs so far. True when it got to the suite's first run.
bool read_back(Archive& archive, const std::string& suite, const Listing& listing,
               std::size_t first_step, std::vector<RunRecord>& runs,
               const std::function<std::set<std::string>()>& wanted);

}  // namespace hpclaunch::history
