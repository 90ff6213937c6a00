// A suite file, merged over the files that it includes.
#pragma once

#include "suite/tree.hpp"

namespace hpclaunch::suite {

/// Also checks each file's top-level keys. Throws `InputError` when the first file cannot be read.
NodePtr read_with_includes(const std::filesystem::path& file, Diagnostics& diagnostics);

}  // namespace hpclaunch::suite
