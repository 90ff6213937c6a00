// Progress of the small jobs that the set-up commands run.
#pragma once

#include <fmt/format.h>

#include "cli/session.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {

/// Prints notices, and why a job waits.
inline EventHandler event_printer(const Session& session) {
  return [&session](const Event& event) {
    if (event.kind == Event::Kind::notice) {
      print_message(event.message);
    } else if (const auto& now = event.job.outcome();
               !is_final(now.verdict) && !now.job_id.empty()) {
      print_message(fmt::format("job {} ({}) is {}{}{}", now.job_id, event.job.name,
                                to_string(now.verdict), now.reason.empty() ? "" : ": ",
                                now.reason));
    }
    if (session.on_event) session.on_event(event);
  };
}

}  // namespace hpclaunch::cli
