#include "base/strings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <random>

#include "flags/values.hpp"

namespace hpclaunch::text {
namespace {

const std::string* nearest(std::string_view word, const std::vector<std::string>& known) {
  constexpr std::size_t longest_compared = 64;
  const std::string wanted = lower(word.substr(0, longest_compared));
  const std::string* best = nullptr;
  std::size_t best_distance = std::max<std::size_t>(1, wanted.size() / 3) + 1;
  for (const auto& candidate : known) {
    const auto distance =
        workload::edit_distance(wanted, lower(candidate.substr(0, longest_compared)));
    if (distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  if (best != nullptr || wanted.size() < 3) return best;
  const auto longer = std::find_if(known.begin(), known.end(), [&](const std::string& candidate) {
    return contains(candidate, wanted);
  });
  return longer == known.end() ? nullptr : &*longer;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::vector<std::string_view> split(std::string_view text, char separator, std::size_t limit) {
  std::vector<std::string_view> fields;
  for (auto at = text.find(separator); at != std::string_view::npos && fields.size() + 1 < limit;
       at = text.find(separator)) {
    fields.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  fields.push_back(text);
  return fields;
}

std::vector<std::string_view> lines(std::string_view text) {
  auto result = split(text, '\n');
  for (auto& line : result) line = trim(line);
  std::erase(result, std::string_view());
  return result;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::optional<std::int64_t> parse_digits(std::string_view text) {
  if (text.empty() || text.front() == '-') return std::nullopt;
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) {
    return std::nullopt;
  }
  return value;
}

bool matches_glob(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string fingerprint(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::string random_hex(std::size_t digits) {
  std::random_device source;
  std::string hex;
  while (hex.size() < digits) hex += fmt::format("{:08x}", source());
  return hex.substr(0, digits);
}

std::string file_name_for(std::string_view text) {
  constexpr std::size_t longest = 80;
  std::string name(text.substr(0, longest));
  for (std::size_t i = 0; i < name.size(); ++i) {
    const char c = name[i];
    const bool word = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (!word && (i == 0 || !contains("-.=", {&c, 1}))) name[i] = '_';
  }
  if (name == text && !name.empty()) return name;
  // The loop replaces every `+`, so this cannot clash with a name that was left unchanged.
  return name + "+" + fingerprint(text).substr(6);
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (const auto* best = nearest(word, known)) return fmt::format("did you mean \"{}\"?", *best);
  if (known.empty()) return "there are none";
  constexpr std::ptrdiff_t most_listed = 64;
  const auto listed = std::min(std::ssize(known), most_listed);
  return fmt::format("use one of: {}{}", join({known.begin(), known.begin() + listed}, ", "),
                     listed < std::ssize(known) ? ", ..." : "");
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace hpclaunch::text
