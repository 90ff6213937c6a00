#include "faults/drill.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

bool aims_at(const Injection& injection, int rank, const std::string& node) {
  return injection.rank ? *injection.rank == rank : injection.node == node;
}

}  // namespace

Drill::Drill(const std::optional<Injection>& injection, int rank, const std::string& node) {
  if (injection && aims_at(*injection, rank, node)) injection_ = injection;
}

void Drill::hang_or_crash(Stage stage) const {
  if (!injection_ || injection_->stage != stage) return;
  while (is(Fault::hang)) pause();
  if (is(Fault::crash)) {
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    std::abort();
  }
}

void Drill::delay() const { sleep_seconds(injection_->delay_seconds); }

void Drill::corrupt(Device& device, void* element) const {
  if (!is(Fault::corrupt)) return;
  uint8_t byte = 0;
  device.read(&byte, element, 1);
  byte ^= 1;
  device.write(element, &byte, 1);
}

std::optional<Outcome> refuse_drill_without_target(const std::optional<Injection>& injection,
                                                   const Hosts& hosts) {
  if (!injection) return std::nullopt;
  const int ranks = static_cast<int>(hosts.size());
  for (int rank = 0; rank < ranks; ++rank) {
    if (aims_at(*injection, rank, hosts[rank])) return std::nullopt;
  }
  return usage_error(
      format("--inject: %s matches no rank; give a rank from 0 to %d, or a node such as %s",
             injection->text.c_str(), ranks - 1, hosts.back().c_str()));
}

}  // namespace hpclaunch::workload
