#include "faults/progress.hpp"

#include <unistd.h>

#include "run/system.hpp"

namespace hpclaunch::workload {

std::string iteration_name(const char* unit, int iteration, int warmup) {
  if (iteration < 0) return format("warm-up %s %d", unit, iteration + warmup + 1);
  return format("%s %d", unit, iteration + 1);
}

std::string Progress::activity() const {
  const std::lock_guard lock(mutex_);
  if (unit_ == nullptr) return call_.load();
  return format("%s (%s%s%s)", call_.load(), context_.c_str(), context_.empty() ? "" : ", ",
                iteration_name(unit_, iteration_, warmup_).c_str());
}

void Progress::set_loop(std::string context, const char* unit, int warmup) {
  const std::lock_guard lock(mutex_);
  context_ = std::move(context);
  unit_ = unit;
  warmup_ = warmup;
  iteration_ = -warmup;
}

void Progress::stay_if_halted() const {
  while (halted_) pause();
}

}  // namespace hpclaunch::workload
