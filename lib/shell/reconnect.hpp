// Trying again after contact was lost.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <stop_token>

#include "shell/remote.hpp"

namespace hpclaunch::shell {

/// For a call that someone is waiting on.
constexpr std::chrono::seconds brief_timeout(10);

/// Returns early when stopped.
void sleep_for(std::chrono::steady_clock::duration duration, const std::stop_token& stop);

/// Pauses that double, up to half a minute.
class BackOff {
 public:
  /// Returns false at once when failures have gone on for longer than `patience`.
  bool pause(std::chrono::milliseconds patience, const std::stop_token& stop);
  [[nodiscard]] bool is_failing() const { return since_.has_value(); }
  void reset() { since_.reset(); }

 private:
  std::optional<std::chrono::steady_clock::time_point> since_;
};

/// Repeats `attempt`, which must be safe to repeat, while it loses contact.
template <class Attempt>
auto retry_on_disconnect(const Remote& remote, std::chrono::milliseconds patience,
                         const std::stop_token& stop, Attempt attempt) {
  // A cluster that has never answered is more likely misnamed than away.
  constexpr std::chrono::milliseconds with_strangers(3000);
  for (BackOff back_off;;) {
    try {
      return attempt();
    } catch (const LostContact&) {
      const auto limit = remote.has_answered() ? patience : std::min(patience, with_strangers);
      if (!back_off.pause(limit, stop) || stop.stop_requested()) throw;
    }
  }
}

}  // namespace hpclaunch::shell
