// The library's version.
#pragma once

#include <string_view>

namespace hpclaunch {

/// `MAJOR.MINOR.PATCH`.
std::string_view version();

}  // namespace hpclaunch
