// Waits for a round's jobs, and gives up on one that a dead node holds up. Slurm takes minutes to
// notice such a node.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "nodes/runner.hpp"

namespace hpclaunch::nodes {

class Watch {
 public:
  explicit Watch(const CheckContext& context);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// The check's cluster, with the watch hooked into its connection. Open the round's run on this
  /// one, and destroy that run before the watch.
  [[nodiscard]] const Cluster& cluster() const { return cluster_; }

  /// As `Run::wait`. A job that it gave up on is cancelled, and has the file `abandoned` in its
  /// output, beside a NODE.silent.
  Report wait(Run& round);

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct RunningJob {
    Outcome progress{};
    /// The latest heartbeat that its script wrote, and when that was first seen.
    std::string heartbeat{};
    Time heard_at{};
    /// How long a silence leads to a probe. It doubles after each one that finds nothing.
    std::chrono::seconds probe_after{};
  };

  void note(const Event& event);
  void look();
  void probe(const std::string& name, RunningJob& job);
  void abandon(const std::string& name);

  const CheckContext& context_;
  Cluster cluster_;
  /// By name.
  std::map<std::string, RunningJob> running_;
  std::vector<std::string> abandoned_;
  std::stop_source waiting_;
  Time looked_at_{};
};

}  // namespace hpclaunch::nodes
