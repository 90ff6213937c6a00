#include "base/time.hpp"

#include <array>
#include <ctime>

namespace hpclaunch::text {
namespace {

std::string format_time(const char* format, std::chrono::system_clock::time_point time,
                        std::tm* (*split_up)(const std::time_t*, std::tm*)) {
  const auto seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  split_up(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace

std::string local_time(const char* format, std::chrono::system_clock::time_point time) {
  return format_time(format, time, localtime_r);
}

std::string utc_time(std::chrono::system_clock::time_point time, const char* format) {
  return format_time(format, time, gmtime_r);
}

}  // namespace hpclaunch::text
