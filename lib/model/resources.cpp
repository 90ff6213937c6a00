#include "hpclaunch/resources.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

Walltime::Walltime(std::chrono::seconds limit) : limit_(limit) {
  if (limit <= std::chrono::seconds(0)) {
    throw InputError(
        "a walltime of zero means no limit to Slurm; give a time such as 15m, or write "
        "\"unlimited\"");
  }
  if (limit > std::chrono::days(365)) {
    throw InputError("a walltime is at most 365 days; give a shorter one, or write \"unlimited\"");
  }
}

Walltime Walltime::parse(std::string_view text) {
  const std::string word = text::lower(text::trim(text));
  if (word == "unlimited") return unlimited();
  if (const auto limit = text::parse_slurm_duration(word)) return Walltime(*limit);
  if (const auto limit = text::parse_duration(word)) {
    return Walltime(std::chrono::ceil<std::chrono::seconds>(*limit));
  }
  throw InputError(
      fmt::format("{} is not a walltime; write 15m, 1h30m, HH:MM:SS, D-HH:MM:SS or unlimited",
                  in_quotes(text)));
}

std::optional<std::chrono::seconds> Walltime::limit() const {
  if (*this == unlimited()) return std::nullopt;
  return limit_;
}

std::string Walltime::to_string() const {
  if (!limit()) return "UNLIMITED";
  const auto total = limit_.count();
  const auto clock =
      fmt::format("{:02}:{:02}:{:02}", total / 3600 % 24, total / 60 % 60, total % 60);
  return total < 86400 ? clock : fmt::format("{}-{}", total / 86400, clock);
}

Memory Memory::parse(std::string_view text) {
  const std::string word = text::lower(text::trim(text));
  if (word == "all") return {};
  const auto digits = std::string_view(word).substr(0, word.find_first_not_of("0123456789."));
  auto unit = text::trim(std::string_view(word).substr(digits.size()));
  if (unit.empty()) unit = "m";
  const auto power = std::string_view("kmgt").find(unit.front());
  const auto suffix = unit.substr(1);
  const auto number = text::parse_number(digits);
  if (number && *number < 1e12 && power != std::string_view::npos &&
      (suffix.empty() || suffix == "b" || suffix == "ib" || suffix == "i")) {
    const int shift = 10 * (static_cast<int>(power) - 1);
    return {static_cast<std::int64_t>(std::ceil(std::ldexp(*number, shift)))};
  }
  throw InputError(
      fmt::format("{} is not an amount of memory; write 512M, 64G or all", in_quotes(text)));
}

std::string Memory::to_string() const {
  if (mebibytes == 0) return "0";
  return mebibytes % 1024 == 0 ? fmt::format("{}G", mebibytes / 1024)
                               : fmt::format("{}M", mebibytes);
}

Mount Mount::parse(std::string_view text) {
  const auto fields = text::split(text, ':');
  if (fields.size() > 3 || fields[0].empty() || fields.back().empty()) {
    throw InputError(fmt::format(
        "{} is not a mount; write SOURCE:TARGET or SOURCE:TARGET:ro (pyxis cannot carry a path "
        "with a colon)",
        in_quotes(text)));
  }
  Mount mount{.source = std::string(fields[0])};
  if (fields.size() > 1) mount.target = fields[1];
  if (fields.size() > 2) {
    for (const auto flag : text::split(fields[2], '+')) mount.flags.emplace_back(flag);
  }
  return mount;
}

std::string Mount::to_string() const {
  return fmt::format("{}:{}{}{}", source, target.empty() ? source : target,
                     flags.empty() ? "" : ":", text::join(flags, "+"));
}

}  // namespace hpclaunch
