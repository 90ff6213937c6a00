// Reads the whole of a number, of which a regex may have captured only a part.
#pragma once

#include <re2/re2.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace hpclaunch::metrics {

/// Where a regex and its first group matched in a line. Each `end` is one past the last byte.
struct Capture {
  const RE2* regex = nullptr;
  std::string_view line{};
  std::size_t match_begin = 0;
  std::size_t match_end = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The first match that lies between `from` and `to`.
std::optional<Capture> find_capture(const RE2& regex, std::string_view line, std::size_t from,
                                    std::size_t to);

struct Reading {
  /// The whole number's place in the line.
  std::size_t begin = 0;
  std::size_t end = 0;
  double value = 0;
  /// Why there is no value, as words that follow "which". Empty when there is one.
  std::string_view problem{};
  /// The place of the regex's whole match.
  std::size_t match_begin = 0;
  std::size_t match_end = 0;
};

constexpr std::string_view not_finite = "is not a finite number";

/// Takes in the sign, digits, thousands separators and exponent on both sides of the capture. What
/// could mean two different numbers, such as `1,5` or `1.2k`, gives a problem and no value.
Reading read_whole_number(const Capture& capture);

}  // namespace hpclaunch::metrics
