// What the sandbox's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "support/sandbox.hpp"

namespace hpclaunch::test {

using testing::HasSubstr;
using testing::Not;

/// The standard output of a command that has to succeed.
inline std::string output_of(const CommandResult& result) {
  EXPECT_TRUE(result.succeeded()) << result.out << result.err << result.problem;
  return result.out;
}

inline CommandResult login(const std::filesystem::path& dir, const std::string& command) {
  return local_host()->run({.argv = {"ssh", "-F", dir / "ssh/config", "sandbox", command}});
}

/// The script as the CLI runs it.
inline std::string joined_script() {
  const std::filesystem::path source = source_dir() + "/tools/sandbox";
  std::string text;
  for (const auto* file :
       {"config.sh", "daemons.sh", "hosts.sh", "network.sh", "faults.sh", "sandbox.sh"}) {
    text += read_file(source / file);
  }
  return text;
}

inline std::string planted_in(const Sandbox& sandbox) {
  return output_of(run_sandbox_script({"fault", sandbox.dir()}));
}

inline bool is_alive(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
  return !stat.empty() && stat.at(stat.rfind(')') + 2) != 'Z';
}

/// For tests that run `up` themselves: whatever they leave up in the folder is taken down.
class DownAtExit {
 public:
  explicit DownAtExit(std::filesystem::path dir) : dir_(std::move(dir)) {}
  ~DownAtExit() { run_sandbox_script({"down", dir_}); }
  DownAtExit(const DownAtExit&) = delete;
  DownAtExit& operator=(const DownAtExit&) = delete;

 private:
  std::filesystem::path dir_;
};

}  // namespace hpclaunch::test
