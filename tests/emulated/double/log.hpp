// NCCL's log and its settings.
#pragma once

#include <string>

namespace emulated {

/// Such as 22809.
int nccl_version();

/// What NCCL does at its first call: reads NCCL_CONF_FILE, opens the log, and gives its version.
void start_log();
/// Of the subsystem INIT.
void info(const std::string& message);
void warn(const std::string& message);
const char* last_warning();

}  // namespace emulated
