// The cluster's run_dir: finding, creating and grouping runs. Each call is safe to repeat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/blob.hpp"
#include "model/stored_plan.hpp"
#include "shell/remote.hpp"

namespace hpclaunch::store {

/// A time in the names of the index's entries, which sort by it, and the name of a run's entry.
std::string index_time(std::int64_t ms);
std::string run_entry(std::int64_t created_ms, const std::string& folder);

/// Which of several clusters has a run.
struct Choice {
  std::string cluster{};
  std::string reason{};
};

std::string encode_choice(const Choice& choice);
/// Throws `ClusterError` when the file is damaged, since a guess could start the run twice.
Choice decode_choice(std::string_view text, std::string_view path);

struct FoundRun {
  std::string path{};
  std::optional<StoredPlan> plan{};
  std::optional<Choice> choice{};
  /// A launcher ended normally on this run, and did not crash.
  bool released = false;
};

struct GroupMember {
  std::string path{};
  std::string run{};
  std::string token{};
  std::chrono::system_clock::time_point created{};
};

class RunRoot {
 public:
  RunRoot(shell::Remote& remote, const Cluster& cluster, std::stop_token stop)
      : remote_(remote), cluster_(cluster), stop_(std::move(stop)) {}

  /// An empty name finds the latest.
  FoundRun find(const std::string& name);
  /// `create` and `record_choice` return what is stored afterwards, which is another launcher's if
  /// that came first. `create` first checks that Slurm can be found.
  FoundRun create(const StoredPlan& plan);
  FoundRun record_choice(const std::string& name, const Choice& choice);

  /// Sends a run's files, before it is created. Takes a round trip for each 4 MiB. Throws
  /// `InputError` for a file that has changed since it was named.
  void stage(const StoredPlan& plan, const std::map<std::string, Blob>& blobs);

  /// The runs of a group, after adding `joining`, which must be stored here, if given.
  std::vector<GroupMember> group(const std::string& group, const StoredPlan* joining);
  /// Stops the member, cancels its jobs, and takes it out of the group.
  void stop_member(const std::string& group, const GroupMember& member, const StopOrder& order);

 private:
  [[nodiscard]] shell::Program program() const;
  void make_folder(shell::Program& program, const std::string& name) const;
  FoundRun finish_finding(shell::Program& program, const std::string& name);

  shell::Remote& remote_;
  const Cluster& cluster_;
  std::stop_token stop_;
};

}  // namespace hpclaunch::store
