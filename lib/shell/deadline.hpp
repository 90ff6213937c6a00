// The time limit of a call.
#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace hpclaunch::shell {

/// A timeout and a stop token in one. It cannot wake a waiting thread, so callers wait at most
/// `poll_interval` at a time and then check `passed`.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(std::chrono::milliseconds timeout, std::stop_token stop = {})
      : timeout_(std::clamp(timeout, std::chrono::milliseconds(0), longest)),
        end_(Clock::now() + timeout_),
        stop_(std::move(stop)) {}

  static constexpr std::chrono::milliseconds poll_interval{10};

  [[nodiscard]] bool passed() const { return stop_.stop_requested() || Clock::now() >= end_; }

  /// The start of a message, such as "timed out after 5 s". The caller adds "while ...".
  [[nodiscard]] std::string reason() const {
    if (stop_.stop_requested()) return "stopped on request";
    return fmt::format("timed out after {:g} s", std::chrono::duration<double>(timeout_).count());
  }

  void postpone(Clock::duration by) { end_ += by; }

 private:
  // `milliseconds::max()` would overflow the clock.
  static constexpr std::chrono::milliseconds longest = std::chrono::hours(24 * 365 * 100);

  std::chrono::milliseconds timeout_;
  Clock::time_point end_;
  std::stop_token stop_;
};

}  // namespace hpclaunch::shell
