#include "shell/reconnect.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace hpclaunch::shell {

using namespace std::chrono_literals;

void sleep_for(std::chrono::steady_clock::duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

bool BackOff::pause(std::chrono::milliseconds timeout, const std::stop_token& stop) {
  const auto now = std::chrono::steady_clock::now();
  if (!since_) since_ = now;
  const auto failing_for = now - *since_;
  if (failing_for >= timeout) return false;
  using Duration = std::chrono::steady_clock::duration;
  sleep_for(
      std::min<Duration>(std::clamp<Duration>(failing_for, 200ms, 30s), timeout - failing_for),
      stop);
  return true;
}

}  // namespace hpclaunch::shell
