// Where this rank's main thread is, for its watchdog to read.
#pragma once

#include <atomic>
#include <mutex>
#include <string>

namespace hpclaunch::workload {

/// `iteration 3` counts from one; negative numbers are the warm-up, which ends at -1.
std::string iteration_name(const char* unit, int iteration, int warmup);

class Progress {
 public:
  /// Counts entries into calls that wait for other ranks, and exits from them, so it is odd inside
  /// one. All ranks make the same calls, so positions can be compared.
  [[nodiscard]] uint64_t position() const { return position_.load(std::memory_order_relaxed); }

  /// The call that it is in or last left, with the size and iteration.
  [[nodiscard]] std::string activity() const;

  /// Starts a loop of iterations or steps, which `unit` names. A null unit ends it.
  void set_loop(std::string context, const char* unit, int warmup);
  void set_iteration(int iteration) { iteration_.store(iteration, std::memory_order_relaxed); }

  /// Once the watchdog reports a fault, the run must not pass: the next `Waiting` blocks for ever.
  void halt() { halted_ = true; }
  void stay_if_halted() const;

 private:
  friend class Waiting;

  void advance() { position_.store(position() + 1, std::memory_order_relaxed); }

  std::atomic<uint64_t> position_{0};
  std::atomic<const char*> call_{"its launch"};
  std::atomic<int> iteration_{0};
  std::atomic<bool> halted_{false};
  mutable std::mutex mutex_;
  std::string context_;
  const char* unit_ = nullptr;
  int warmup_ = 0;
};

/// Marks a call that waits for other ranks. It costs a few plain stores.
class Waiting {
 public:
  /// `call` must outlive the run.
  Waiting(Progress& progress, const char* call) : progress_(progress) {
    progress.call_.store(call, std::memory_order_relaxed);
    progress.advance();
    if (progress.halted_.load(std::memory_order_relaxed)) progress.stay_if_halted();
  }
  ~Waiting() { progress_.advance(); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Progress& progress_;
};

}  // namespace hpclaunch::workload
