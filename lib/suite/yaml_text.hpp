// Text as YAML reads it.
#pragma once

#include <string>

namespace hpclaunch::suite {

/// Bare only where every YAML reader would take it for this text.
std::string yaml_scalar(const std::string& value, bool in_brackets = false);

}  // namespace hpclaunch::suite
