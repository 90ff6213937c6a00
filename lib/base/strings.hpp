// Small operations on text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::text {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
bool contains(std::string_view text, std::string_view part);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Keeps empty fields. With `limit`, the last field holds the rest.
std::vector<std::string_view> split(std::string_view text, char separator,
                                    std::size_t limit = SIZE_MAX);
/// The lines that are not blank, trimmed.
std::vector<std::string_view> lines(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Decimal digits only: no sign, no spaces, and `010` is ten.
std::optional<std::int64_t> parse_digits(std::string_view text);
/// A finite decimal number.
std::optional<double> parse_number(std::string_view text);

/// Whether `name` equals `pattern` or matches it as a glob, in which `*` also matches `/`.
bool matches_glob(const std::string& pattern, const std::string& name);

/// A hash of 16 hex digits that is the same on every machine and in every release. Not for
/// security.
std::string fingerprint(std::string_view text);

/// Random hex digits from the system's source, for names and tokens that must not repeat.
std::string random_hex(std::size_t digits);

/// A short file name for any text. Different texts get different names.
std::string file_name_for(std::string_view text);

/// `did you mean "x"?` when one of `known` is close to `word`, else the list of them.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

/// `1 job`, `2 jobs`.
std::string count_of(std::int64_t count, std::string_view noun);

}  // namespace hpclaunch::text
