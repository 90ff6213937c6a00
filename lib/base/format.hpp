// Formats measurements and commit ids for people.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <string>

namespace hpclaunch::text {

/// Rounds to four significant digits, but keeps every digit before the decimal point.
inline std::string format_value(double value) {
  const bool is_long = std::abs(value) >= 1000 && std::abs(value) < 1e15;
  return is_long ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

/// Rounds to three significant digits, but keeps every digit before the decimal point.
inline std::string rounded(double value) {
  const bool is_long = std::abs(value) >= 100 && std::abs(value) < 1e15;
  return is_long ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

/// The first 8 digits of a commit hash. Any other name, such as a tag, is kept whole.
inline std::string short_commit(const std::string& commit) {
  const bool is_hash = commit.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hash ? commit.substr(0, 8) : commit;
}

}  // namespace hpclaunch::text
