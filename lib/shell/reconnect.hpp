// Trying again after contact was lost.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <stop_token>

#include "shell/remote.hpp"

namespace hpclaunch::shell {

/// How long to retry when a user is waiting for the answer.
constexpr std::chrono::seconds brief_timeout(10);

/// Returns early when stopped.
void sleep_for(std::chrono::steady_clock::duration duration, const std::stop_token& stop);

/// Pauses between retries. They double from 200 ms up to 30 s.
class BackOff {
 public:
  /// Sleeps and returns true. Returns false at once if `timeout` has passed since the first
  /// failure.
  bool pause(std::chrono::milliseconds timeout, const std::stop_token& stop);
  [[nodiscard]] bool is_failing() const { return since_.has_value(); }
  void reset() { since_.reset(); }

 private:
  std::optional<std::chrono::steady_clock::time_point> since_;
};

/// Calls `attempt` again after each `LostContact`, for up to `timeout`. It must be safe to repeat.
template <class Attempt>
auto retry_on_disconnect(const Remote& remote, std::chrono::milliseconds timeout,
                         const std::stop_token& stop, Attempt attempt) {
  // Give up sooner on a cluster that has never answered: its name is probably wrong.
  constexpr std::chrono::milliseconds first_contact_timeout(3000);
  for (BackOff back_off;;) {
    try {
      return attempt();
    } catch (const LostContact&) {
      const auto limit = remote.has_answered() ? timeout : std::min(timeout, first_contact_timeout);
      if (!back_off.pause(limit, stop) || stop.stop_requested()) throw;
    }
  }
}

}  // namespace hpclaunch::shell
