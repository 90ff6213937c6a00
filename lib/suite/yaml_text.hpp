// Quotes text for the YAML files that hpclaunch writes.
#pragma once

#include <string>

namespace hpclaunch::suite {

/// Returns `value` unquoted if every YAML reader would read it back unchanged, and otherwise in
/// double quotes. `in_brackets` is for an item of a `[...]` list.
std::string yaml_scalar(const std::string& value, bool in_brackets = false);

}  // namespace hpclaunch::suite
