#include "base/duration.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/strings.hpp"
#include "flags/values.hpp"

namespace hpclaunch::text {
namespace {

// Far above any real duration, and far below overflow in nanoseconds.
constexpr double longest_seconds = 1e9;
constexpr std::int64_t largest_slurm_field = 1'000'000'000;

}  // namespace

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const auto seconds = workload::parse_seconds(text, workload::BareNumber::refused);
  if (!seconds || !(*seconds <= longest_seconds)) return std::nullopt;
  return std::chrono::milliseconds(std::llround(*seconds * 1000));
}

std::optional<std::chrono::seconds> parse_slurm_duration(std::string_view text) {
  const auto halves = split(text, '-');
  auto fields = split(halves.back(), ':');
  if (halves.size() > 2 || fields.size() > 3) return std::nullopt;
  const bool has_days = halves.size() == 2;
  std::size_t unit = has_days ? 0 : fields.size() == 3 ? 1 : 2;
  if (has_days) fields.insert(fields.begin(), halves.front());

  constexpr std::array<std::int64_t, 4> seconds_in{86400, 3600, 60, 1};
  std::int64_t total = 0;
  for (const auto field : fields) {
    const auto value = parse_digits(field);
    if (!value || *value > largest_slurm_field) return std::nullopt;
    total += *value * seconds_in.at(unit++);
  }
  return std::chrono::seconds(total);
}

std::string format_duration(std::chrono::seconds duration) {
  const auto total = duration.count();
  if (total < 60) return fmt::format("{}s", total);
  if (total < 3600) return fmt::format("{}m{:02}s", total / 60, total % 60);
  return fmt::format("{}h{:02}m", total / 3600, total / 60 % 60);
}

}  // namespace hpclaunch::text
