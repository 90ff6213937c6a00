#include "run/full_disk.hpp"

#include <fmt/format.h>

#include "base/duration.hpp"
#include "base/strings.hpp"

namespace hpclaunch::run {

bool SpaceWait::pause(const shell::RunDirFull& full) {
  if (!back_off_.is_failing() && on_event_) {
    on_event_({.message = fmt::format(
                   "run_dir is full, so waiting up to {} for space; {}",
                   text::format_duration(std::chrono::ceil<std::chrono::seconds>(timeout_)),
                   text::split(full.what(), '\n').front())});
  }
  return back_off_.pause(timeout_, stop_);
}

void SpaceWait::end() {
  if (back_off_.is_failing() && on_event_) on_event_({.message = "run_dir has space again"});
  back_off_.reset();
}

}  // namespace hpclaunch::run
