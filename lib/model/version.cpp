#include "hpclaunch/version.hpp"

namespace hpclaunch {

std::string_view version() { return HPCLAUNCH_VERSION; }

}  // namespace hpclaunch
