#include "base/duration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/strings.hpp"

namespace hpclaunch::text {
namespace {

// Far above any real duration, and far below overflow in nanoseconds.
constexpr double longest_milliseconds = 1e12;
constexpr std::int64_t largest_slurm_field = 1'000'000'000;

struct TimeUnit {
  std::string_view names;
  double milliseconds;
};

constexpr std::array<TimeUnit, 5> time_units{{{"d day days", 86.4e6},
                                              {"h hr hrs hour hours", 3.6e6},
                                              {"m min mins minute minutes", 6e4},
                                              {"s sec secs second seconds", 1e3},
                                              {"ms", 1}}};

/// Removes and returns the leading characters that are in `set`.
std::string_view take_leading(std::string_view& text, std::string_view set) {
  const auto taken = text.substr(0, text.find_first_not_of(set));
  text = trim(text.substr(taken.size()));
  return taken;
}

}  // namespace

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const std::string lowered = replace_all(replace_all(lower(trim(text)), ", ", " "), " and ", " ");
  std::string_view rest = lowered;
  double total = 0;
  double previous_unit = HUGE_VAL;
  do {
    const auto number = parse_number(take_leading(rest, "0123456789."));
    const auto name = take_leading(rest, "abcdefghijklmnopqrstuvwxyz");
    const auto* unit =
        std::find_if(time_units.begin(), time_units.end(), [&](const TimeUnit& known) {
          const auto names = split(known.names, ' ');
          return std::find(names.begin(), names.end(), name) != names.end();
        });
    if (!number || unit == time_units.end() || unit->milliseconds >= previous_unit) {
      return std::nullopt;
    }
    previous_unit = unit->milliseconds;
    total += *number * unit->milliseconds;
  } while (!rest.empty());
  if (total > longest_milliseconds) return std::nullopt;
  return std::chrono::milliseconds(std::llround(total));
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
