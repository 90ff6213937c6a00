// Waiting for space in a full run_dir, for as long as for a lost connection.
#pragma once

#include <chrono>
#include <stop_token>

#include "hpclaunch/run.hpp"
#include "shell/reconnect.hpp"

namespace hpclaunch::run {

/// Tells the handler when the wait begins and when it ends.
class SpaceWait {
 public:
  SpaceWait(std::chrono::milliseconds timeout, std::stop_token stop, EventHandler on_event)
      : timeout_(timeout), stop_(std::move(stop)), on_event_(std::move(on_event)) {}

  /// Sleeps before the next try. False once the disk has been full for the whole timeout.
  bool pause(const shell::RunDirFull& full);
  /// Call it after a try that worked.
  void end();

  /// Repeats `attempt`, which must be safe to repeat. Throws `RunDirFull` at the timeout or a stop.
  template <class Attempt>
  void retry(Attempt attempt) {
    while (true) {
      try {
        attempt();
        return end();
      } catch (const shell::RunDirFull& full) {
        if (!pause(full) || stop_.stop_requested()) throw;
      }
    }
  }

 private:
  std::chrono::milliseconds timeout_;
  std::stop_token stop_;
  EventHandler on_event_;
  shell::BackOff back_off_;
};

}  // namespace hpclaunch::run
