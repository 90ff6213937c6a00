// Finds the place in a log that tells why the job failed. That is seldom its end, where torchrun,
// srun and the other ranks tell of being stopped.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::verdict {

struct Excerpt {
  /// The exception that ended the first rank to fail, without the rank's label; or empty.
  std::string exception{};
  /// The lines that lead up to the failure; empty when the log's end shows them.
  std::string lines{};
  /// The few lines in which the program gave its own reason.
  std::string last_words{};
};

/// `failure_line` is srun's line about the first task to fail; with none, the failure is at the
/// end.
Excerpt excerpt_of(std::string_view log, std::string_view failure_line, int exit_code);

/// As many of its last lines as a report keeps, each printable and of bounded length.
std::string last_lines(std::string_view log);

}  // namespace hpclaunch::verdict
