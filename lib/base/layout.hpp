// Ordering names, and fitting text to a terminal's width. Text is valid UTF-8 on one line.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::text {

/// Numbers in names count by their value: j1, j2, j10.
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

/// A view of the map, in that order.
template <class Value>
auto in_natural_order(const std::map<std::string, Value>& map) {
  return std::map<std::string, const Value&, NaturalOrder>(map.begin(), map.end());
}

/// Lines of at most `width` columns, broken at spaces where there are any. At least one.
std::vector<std::string> wrap(std::string_view text, std::size_t width);

/// `text` after `label`, with its later lines indented as far, and a final line break.
std::string hang(std::string_view label, std::string_view text, std::size_t width);

/// As `hang`, for words of shell. Lines are continued with backslashes, so that they can be pasted.
std::string hang_command(std::string_view label, const std::vector<std::string>& words,
                         std::size_t width);

}  // namespace hpclaunch::text
