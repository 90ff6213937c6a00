// Points in time as text. Formats are strftime's.
#pragma once

#include <chrono>
#include <string>

namespace hpclaunch::text {

std::string local_time(const char* format, std::chrono::system_clock::time_point time =
                                               std::chrono::system_clock::now());

/// `2030-01-31T02:00:00Z` by default.
std::string utc_time(std::chrono::system_clock::time_point time, const char* format = "%FT%TZ");

}  // namespace hpclaunch::text
