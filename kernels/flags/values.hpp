// Readers for the values of flags. Each throws BadValue.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "flags/options.hpp"

namespace hpclaunch::workload {

/// The message says what to write instead.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<std::string_view> split(std::string_view text, char separator);

/// "a, b or c".
std::string either_of(const std::vector<std::string>& names);

/// How many edits turn one word into the other. Swapping two neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b);

constexpr int most_ranks = 1 << 24;
constexpr int most_repeats = 10'000'000;

/// Decimal, from `least` to `most`.
uint64_t read_count(std::string_view text, uint64_t least, uint64_t most);
int read_int(std::string_view text, int least, int most);
std::vector<uint64_t> read_counts(std::string_view text, uint64_t least, uint64_t most);

/// Above zero and at most `most`.
double read_positive(std::string_view text, int most);

/// K, M, G and T are powers of 1024, as in nccl-tests, and so is KiB; KB is 1000.
uint64_t read_bytes(std::string_view text, uint64_t least = 1);

/// Sizes and ranges, such as `8..1KiB,1MiB`. A range grows by `factor`.
std::vector<uint64_t> read_sizes(std::string_view text, uint64_t factor);

/// In the largest binary unit that is exact: `8B`, `64KiB`.
std::string size_label(uint64_t bytes);

enum class BareNumber { refused, seconds };

/// Parses numbers with units, largest first: `500ms`, `1.5h`, `1m30s`, `1 day, 2 hours`. The
/// launcher reads its durations with this too. Returns no value for other text, and does not throw.
std::optional<double> parse_seconds(std::string_view text, BareNumber bare);

/// A duration above zero. A bare number counts seconds.
double read_seconds(std::string_view text);

/// Also takes the names that nccl-tests and PyTorch use.
DataType read_type(std::string_view text);

/// The Zipf exponent; zero for `uniform`.
double read_keys(std::string_view text);

Injection read_injection(std::string_view text);

size_t read_choice(std::string_view text, const char* const* names, size_t count);

template <typename Kind>
Kind read_kind(std::string_view text) {
  constexpr auto names = names_of(Kind{});
  return static_cast<Kind>(read_choice(text, names.data(), names.size()));
}

}  // namespace hpclaunch::workload
