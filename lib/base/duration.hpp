// Lengths of time as people write them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace hpclaunch::text {

/// Numbers with units, largest first: `500ms`, `90s`, `1.5h`, `1h 30m`, `2 days`. A bare number
/// is refused, since its unit would be a guess.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

/// Slurm's forms: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.
std::optional<std::chrono::seconds> parse_slurm_duration(std::string_view text);

/// `45s`, `3m05s`, `2h10m`.
std::string format_duration(std::chrono::seconds duration);

}  // namespace hpclaunch::text
