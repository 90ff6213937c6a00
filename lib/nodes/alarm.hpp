#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <thread>

#include "shell/reconnect.hpp"

namespace hpclaunch::nodes {

/// A stop token that fires with another token, or after a time.
class Alarm {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// Fires when `cause` does or after `limit`, whichever comes first.
  static Alarm at_latest(const std::stop_token& cause, std::optional<Duration> limit) {
    return {cause, limit, {}};
  }
  /// Fires `delay` after `cause` does.
  static Alarm after(const std::stop_token& cause, Duration delay) { return {cause, {}, delay}; }

  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }

 private:
  Alarm(const std::stop_token& cause, std::optional<Duration> limit, Duration delay)
      : timer_([source = source_, cause, limit, delay](const std::stop_token& ending) mutable {
          std::stop_source woken;
          const auto wake = [&] { woken.request_stop(); };
          const std::stop_callback on_cause(cause, wake);
          const std::stop_callback on_ending(ending, wake);
          shell::sleep_for(limit.value_or(std::chrono::years(10)), woken.get_token());
          shell::sleep_for(delay, ending);
          source.request_stop();
        }) {}

  std::stop_source source_;
  std::jthread timer_;
};

}  // namespace hpclaunch::nodes
