// A needed job's output folder is known only once there is a run. Until then a job's text holds a
// marker, which scripts turn into a variable that the launcher sets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch {

/// `HPCLAUNCH_OUTPUT_OF_` and the job's name, with `_` for all but letters and digits.
std::string output_variable(std::string_view job);

struct OutputPiece {
  std::string_view text;
  bool is_variable;
};

/// Never empty.
std::vector<OutputPiece> cut_at_outputs(std::string_view text);

/// With each marker as `$VARIABLE`, for people to read.
std::string show_outputs(std::string_view text);

}  // namespace hpclaunch
