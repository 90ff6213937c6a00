// Injects the fault that --inject asks for. The code that finds faults knows nothing of drills.
#pragma once

#include "backend/device.hpp"
#include "flags/options.hpp"
#include "run/outcome.hpp"

namespace hpclaunch::workload {

class Drill {
 public:
  /// Does nothing unless this rank is a target.
  Drill(const std::optional<Injection>& injection, int rank, const std::string& node);

  void hang_or_crash(Stage stage) const;
  void slow_down() const {
    if (is(Fault::slow)) delay();
  }
  /// Flips the element's lowest bit.
  void corrupt(Device& device, void* element) const;

 private:
  [[nodiscard]] bool is(Fault fault) const { return injection_ && injection_->fault == fault; }
  void delay() const;

  std::optional<Injection> injection_;
};

/// The usage error, if the drill matches no rank. Such a run would pass, and prove nothing.
std::optional<Outcome> refuse_drill_without_target(const std::optional<Injection>& injection,
                                                   const Hosts& hosts);

}  // namespace hpclaunch::workload
