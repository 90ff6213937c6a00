#include "flags/values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace hpclaunch::workload {
namespace {

constexpr uint64_t largest_size = uint64_t{1} << 50;

[[noreturn]] void refuse(std::string_view text, const std::string& what_it_is_not) {
  throw BadValue("'" + std::string(text) + "' is not " + what_it_is_not);
}

/// Takes digits with an optional fraction off the front. Unlike strtod, it ignores the locale.
std::optional<double> take_decimal(std::string_view& text) {
  double digits = 0;
  double divisor = 1;
  bool in_fraction = false;
  bool any = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '.' && !in_fraction) {
      in_fraction = true;
    } else if (text.front() >= '0' && text.front() <= '9') {
      digits = digits * 10 + (text.front() - '0');
      divisor *= in_fraction ? 10 : 1;
      any = true;
    } else {
      break;
    }
  }
  return any ? std::optional(digits / divisor) : std::nullopt;
}

/// Zero for an unknown unit.
double bytes_per_unit(std::string_view unit) {
  if (unit.empty() || unit == "B") return 1;
  const size_t position = std::string_view("KkMmGgTt").find(unit.front());
  if (position == std::string_view::npos) return 0;
  const int power = static_cast<int>(position / 2) + 1;
  unit.remove_prefix(1);
  if (unit.empty() || unit == "iB") return std::pow(1024.0, power);
  return unit == "B" ? std::pow(1000.0, power) : 0;
}

/// Zero for an unknown unit.
double seconds_per_unit(std::string_view unit) {
  constexpr std::pair<const char*, double> units[] = {{"d day days", 86400},
                                                      {"h hr hrs hour hours", 3600},
                                                      {"m min mins minute minutes", 60},
                                                      {"s sec secs second seconds", 1},
                                                      {"ms", 1e-3},
                                                      {"us", 1e-6}};
  for (const auto& [spellings, seconds] : units) {
    const auto names = split(spellings, ' ');
    if (std::find(names.begin(), names.end(), unit) != names.end()) return seconds;
  }
  return 0;
}

/// Removes and returns the leading characters that are in `set`.
std::string_view take_leading(std::string_view& text, std::string_view set) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(set));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    std::string_view part = text.substr(start, end - start);
    while (!part.empty() && part.front() == ' ') part.remove_prefix(1);
    while (!part.empty() && part.back() == ' ') part.remove_suffix(1);
    parts.push_back(part);
    start = end + 1;
  }
  return parts;
}

std::string either_of(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " or " : ", ";
    text += names[i];
  }
  return text;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

uint64_t read_count(std::string_view text, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value < least || value > most) {
    refuse(text, "a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return value;
}

int read_int(std::string_view text, int least, int most) {
  return static_cast<int>(read_count(text, least, most));
}

std::vector<uint64_t> read_counts(std::string_view text, uint64_t least, uint64_t most) {
  std::vector<uint64_t> counts;
  for (const std::string_view part : split(text, ',')) {
    counts.push_back(read_count(part, least, most));
  }
  return counts;
}

double read_positive(std::string_view text, int most) {
  std::string_view rest = text;
  double value = take_decimal(rest).value_or(0);
  if (rest.size() > 1 && (rest.front() == 'e' || rest.front() == 'E')) {
    int exponent = 0;
    const char* end = rest.data() + rest.size();
    const auto result = std::from_chars(rest.data() + 1, end, exponent);
    if (result.ec == std::errc() && result.ptr == end) rest = {};
    value *= std::pow(10.0, exponent);
  }
  if (!rest.empty() || !(value > 0) || value > most) {
    refuse(text, "a number above 0 and at most " + std::to_string(most));
  }
  return value;
}

uint64_t read_bytes(std::string_view text, uint64_t least) {
  std::string_view unit = text;
  const std::optional<double> number = take_decimal(unit);
  const double bytes = number.value_or(0) * bytes_per_unit(unit);
  if (!number || bytes_per_unit(unit) == 0 || bytes != std::floor(bytes) ||
      bytes < static_cast<double>(least) || bytes > static_cast<double>(largest_size)) {
    refuse(text, "a size from " + size_label(least) + " to " + size_label(largest_size) +
                     "; write one such as 8, 64KiB or 1GiB");
  }
  return static_cast<uint64_t>(bytes);
}

std::vector<uint64_t> read_sizes(std::string_view text, uint64_t factor) {
  std::vector<uint64_t> sizes;
  for (const std::string_view part : split(text, ',')) {
    const size_t dots = part.find("..");
    const uint64_t first = read_bytes(part.substr(0, dots));
    const uint64_t last =
        dots == std::string_view::npos ? first : read_bytes(part.substr(dots + 2));
    if (last < first) {
      refuse(part, "an ascending range; write " + size_label(last) + ".." + size_label(first));
    }
    for (uint64_t size = first; size <= last; size *= factor) {
      const auto place = std::lower_bound(sizes.begin(), sizes.end(), size);
      if (place == sizes.end() || *place != size) sizes.insert(place, size);
    }
  }
  return sizes;
}

std::string size_label(uint64_t bytes) {
  constexpr Names<5> units{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; unit + 1 < units.size() && bytes != 0 && bytes % 1024 == 0; ++unit) bytes /= 1024;
  return std::to_string(bytes) + units[unit];
}

std::optional<double> parse_seconds(std::string_view text, BareNumber bare) {
  constexpr std::string_view blanks = " \t\r\n";
  std::string lowered(text);
  for (char& c : lowered) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  std::string_view rest = lowered;
  double total = 0;
  for (double previous = HUGE_VAL;;) {
    take_leading(rest, blanks);
    const std::optional<double> number = take_decimal(rest);
    take_leading(rest, blanks);
    if (rest.empty() && std::isinf(previous) && bare == BareNumber::seconds) return number;
    const double unit = seconds_per_unit(take_leading(rest, "abcdefghijklmnopqrstuvwxyz"));
    if (!number || unit == 0 || unit >= previous) return std::nullopt;
    total += *number * unit;
    previous = unit;
    if (rest.find_first_not_of(blanks) == std::string_view::npos) return total;
    for (const std::string_view joint : {",", " and "}) {
      if (rest.substr(0, joint.size()) == joint) rest.remove_prefix(joint.size());
    }
  }
}

double read_seconds(std::string_view text) {
  constexpr double longest = 1000 * 3600;
  const double seconds = parse_seconds(text, BareNumber::seconds).value_or(0);
  if (!(seconds > 0) || seconds > longest) {
    refuse(text, "a duration above zero and at most 1000h; write one such as 500ms, 60s or 5m");
  }
  return seconds;
}

DataType read_type(std::string_view text) {
  struct Alias {
    const char* name;
    DataType type;
  };
  constexpr std::array<Alias, 12> aliases{{{"double", DataType::f64},
                                           {"fp64", DataType::f64},
                                           {"float64", DataType::f64},
                                           {"float", DataType::f32},
                                           {"fp32", DataType::f32},
                                           {"float32", DataType::f32},
                                           {"half", DataType::f16},
                                           {"fp16", DataType::f16},
                                           {"float16", DataType::f16},
                                           {"bfloat16", DataType::bf16},
                                           {"int32", DataType::i32},
                                           {"int64", DataType::i64}}};
  for (const Alias& alias : aliases) {
    if (text == alias.name) return alias.type;
  }
  return read_kind<DataType>(text);
}

double read_keys(std::string_view text) {
  constexpr std::string_view prefix = "zipf:";
  if (text == "uniform") return 0;
  if (text.substr(0, prefix.size()) != prefix) {
    refuse(text, "a key distribution; write uniform, or zipf:EXPONENT such as zipf:1.05");
  }
  return read_positive(text.substr(prefix.size()), 10);
}

Injection read_injection(std::string_view text) {
  const auto refuse_drill = [text] {
    refuse(text,
           "a drill; write corrupt, slow, hang or crash, then :rank=N or :node=NAME, such as "
           "hang:rank=1");
  };
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) refuse_drill();
  Injection injection;
  injection.text = text;
  injection.fault = read_kind<Fault>(text.substr(0, colon));
  for (const std::string_view part : split(text.substr(colon + 1), ',')) {
    const size_t equals = part.find('=');
    if (equals == std::string_view::npos) refuse_drill();
    const std::string_view key = part.substr(0, equals);
    const std::string_view value = part.substr(equals + 1);
    if (key == "rank") {
      injection.rank = static_cast<int>(read_count(value, 0, std::numeric_limits<int>::max()));
    } else if (key == "node") {
      injection.node = value;
    } else if (key == "at" && (injection.fault == Fault::hang || injection.fault == Fault::crash)) {
      injection.stage = read_kind<Stage>(value);
    } else if (key == "delay" && injection.fault == Fault::slow) {
      injection.delay_seconds = read_seconds(value);
    } else {
      refuse(key,
             "a setting of this drill; all take rank or node, hang and crash also take at, "
             "and slow takes delay");
    }
  }
  if (injection.rank.has_value() != injection.node.empty()) refuse_drill();
  return injection;
}

size_t read_choice(std::string_view text, const char* const* names, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (text == names[i]) return i;
  }
  refuse(text, "one of the choices; write " + either_of({names, names + count}));
}

}  // namespace hpclaunch::workload
