#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "hpclaunch/resources.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {
namespace {

constexpr std::size_t most_hosts = 100'000;
constexpr std::size_t longest_host_name = 255;
constexpr std::size_t most_host_digits = 9;

[[noreturn]] void refuse_host_list(std::string_view pattern, std::string_view why) {
  throw InputError(fmt::format("{} is not a node list: {}; write it like gpu[01-04,07],login1",
                               in_quotes(pattern), why));
}

/// The numbers of `01-04,07`, padded as written.
std::vector<std::string> expand_ranges(std::string_view ranges, std::string_view pattern) {
  std::vector<std::string> numbers;
  for (const auto range : text::split(ranges, ',')) {
    const auto ends = text::split(text::trim(range), '-', 2);
    const auto first = text::parse_digits(ends.front());
    const auto last = text::parse_digits(ends.back());
    if (!first || !last || *last < *first ||
        std::max(ends.front().size(), ends.back().size()) > most_host_digits) {
      refuse_host_list(pattern, fmt::format("{} is not a rising range", in_quotes(range)));
    }
    if (numbers.size() + (*last - *first) >= most_hosts)
      refuse_host_list(pattern, "too many nodes");
    for (auto n = *first; n <= *last; ++n) {
      numbers.push_back(fmt::format("{:0{}}", n, ends.front().size()));
    }
  }
  return numbers;
}

/// The names of one comma-free pattern, such as `rack[1-2]-gpu[01-04]`.
std::vector<std::string> expand_pattern(std::string_view pattern) {
  std::vector<std::string> names{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    std::vector<std::string> pieces;
    if (rest.front() == '[') {
      const auto close = rest.find(']');
      if (close == std::string_view::npos) refuse_host_list(pattern, "a [ is not closed");
      pieces = expand_ranges(rest.substr(1, close - 1), pattern);
      rest.remove_prefix(close + 1);
    } else {
      const auto literal = rest.substr(0, rest.find('['));
      if (text::lower(literal).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") !=
          std::string::npos) {
        refuse_host_list(pattern, "names hold only letters, digits, dots, - and _");
      }
      pieces.emplace_back(literal);
      rest.remove_prefix(literal.size());
    }
    if (names.size() * pieces.size() > most_hosts) refuse_host_list(pattern, "too many nodes");
    if (names.back().size() + pieces.back().size() > longest_host_name) {
      refuse_host_list(pattern, "a name is too long");
    }
    std::vector<std::string> longer;
    for (const auto& name : names) {
      for (const auto& piece : pieces) longer.push_back(name + piece);
    }
    names = std::move(longer);
  }
  return names;
}

struct NumberedName {
  std::string_view prefix;
  std::string_view digits;
};

NumberedName split_number(std::string_view name) {
  const auto start = name.find_last_not_of("0123456789") + 1;
  if (name.size() - start > most_host_digits) return {name, {}};
  return {name.substr(0, start), name.substr(start)};
}

/// `01-04,07` for the numbers as written.
std::string fold_numbers(const std::vector<std::string_view>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    auto value = text::parse_digits(numbers[first]).value_or(0);
    while (last + 1 < numbers.size() &&
           numbers[last + 1] == fmt::format("{:0{}}", ++value, numbers[first].size())) {
      ++last;
    }
    ranges.push_back(last == first ? std::string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return text::join(ranges, ",");
}

}  // namespace

HostList HostList::parse(std::string_view text) {
  HostList list;
  bool in_brackets = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size()) {
      if (text[i] == '[' || text[i] == ']') in_brackets = text[i] == '[';
      if (in_brackets || !text::contains(", \t\n", text.substr(i, 1))) continue;
    }
    if (i > start) {
      const auto names = expand_pattern(text.substr(start, i - start));
      list.names.insert(list.names.end(), names.begin(), names.end());
      if (list.names.size() > most_hosts) refuse_host_list(text, "too many nodes");
    }
    start = i + 1;
  }
  return list;
}

std::string HostList::to_string() const {
  std::vector<std::string> patterns;
  for (std::size_t i = 0; i < names.size();) {
    const auto prefix = split_number(names[i]).prefix;
    std::vector<std::string_view> numbers;
    for (std::size_t j = i; j < names.size(); ++j) {
      const auto next = split_number(names[j]);
      if (next.prefix != prefix || next.digits.empty()) break;
      numbers.push_back(next.digits);
    }
    patterns.push_back(numbers.size() < 2 ? names[i]
                                          : fmt::format("{}[{}]", prefix, fold_numbers(numbers)));
    i += std::max<std::size_t>(numbers.size(), 1);
  }
  return text::join(patterns, ",");
}

}  // namespace hpclaunch
