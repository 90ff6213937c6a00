#include "double/log.hpp"

#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "double/state.hpp"
#include "run/system.hpp"

namespace emulated {
namespace {

namespace sys = hpclaunch::workload;

std::FILE* log_file = stdout;
bool logs_warnings = false;
bool logs_init = false;
std::array<char, 1024> last_nccl_error{};

void log_line(const std::string& line) {
  std::fprintf(log_file, "%s\n", line.c_str());
  std::fflush(log_file);
}

std::string log_prefix() { return sys::format("host:%d:%d [0] ", getpid(), getpid()); }

}  // namespace

int nccl_version() {
  return std::stoi(variable("EMULATED_NCCL", std::to_string(NCCL_VERSION_CODE)));
}

void start_log() {
  static bool has_started = false;
  if (std::exchange(has_started, true)) return;
  std::istringstream settings(sys::read_text(variable("NCCL_CONF_FILE")));
  for (std::string name, value;
       std::getline(settings, name, '=') && std::getline(settings, value);) {
    setenv(name.c_str(), value.c_str(), 0);
  }
  const std::string level = sys::lower_case(variable("NCCL_DEBUG"));
  const std::string subsystems = variable("NCCL_DEBUG_SUBSYS", "INIT");
  const bool lists_init = sys::contains(subsystems, "INIT") || sys::contains(subsystems, "ALL");
  const bool logs_info = level == "info" || level == "abort" || level == "trace";
  logs_warnings = level == "warn" || logs_info;
  logs_init = logs_info && lists_init != (subsystems[0] == '^');
  if (!logs_warnings) return;
  if (std::FILE* file = std::fopen(variable("NCCL_DEBUG_FILE").c_str(), "w")) log_file = file;
  const std::string version = "NCCL version " + std::to_string(nccl_version());
  // Older releases print it whatever NCCL_DEBUG_FILE says.
  if (nccl_version() < 22200) {
    std::printf("%s\n", version.c_str());
    std::fflush(stdout);
  } else {
    log_line(level == "warn" ? version : log_prefix() + "NCCL INFO " + version);
  }
}

void info(const std::string& message) {
  if (logs_init) log_line(log_prefix() + "NCCL INFO " + message);
}

void warn(const std::string& message) {
  std::snprintf(last_nccl_error.data(), last_nccl_error.size(), "%s", message.c_str());
  if (logs_warnings) log_line("\n" + log_prefix() + "transport.cc:1 NCCL WARN " + message);
}

const char* last_warning() { return last_nccl_error.data(); }

}  // namespace emulated
