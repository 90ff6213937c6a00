// Assertions on command results.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <initializer_list>
#include <string>
#include <string_view>

#include "hpclaunch/host.hpp"

namespace hpclaunch::test {

inline Command bash(const std::string& script, const std::string& argument = "") {
  return {.argv = {"bash", "-c", script, "bash", argument}, .timeout = std::chrono::seconds(20)};
}

inline testing::AssertionResult described(bool holds, const CommandResult& result) {
  return testing::AssertionResult(holds)
         << "ending " << static_cast<int>(result.ending) << ", code " << result.code << ", out ["
         << result.out.substr(0, 200) << "], err [" << result.err.substr(0, 200) << "], problem ["
         << result.problem << "]";
}

/// The command succeeded, and wrote exactly this.
inline testing::AssertionResult printed(const CommandResult& result, std::string_view out,
                                        std::string_view err = "") {
  return described(result.succeeded() && result.out == out && result.err == err, result);
}

inline testing::AssertionResult ended(const CommandResult& result, Ending ending, int code) {
  return described(result.ending == ending && result.code == code, result);
}

/// The command ended so, with a problem that holds all the `words`.
inline testing::AssertionResult failed(const CommandResult& result, Ending ending,
                                       std::initializer_list<std::string_view> words) {
  bool holds = result.ending == ending;
  for (const auto word : words) holds = holds && result.problem.find(word) != std::string::npos;
  return described(holds, result);
}

inline testing::AssertionResult works(Host& host) {
  return printed(host.run(bash("echo ok")), "ok\n");
}

inline testing::AssertionResult refuses(Host& host, std::initializer_list<std::string_view> words) {
  return failed(host.run(bash("echo ok")), Ending::refused, words);
}

/// A suite that runs once for each transport.
class EachTransport : public testing::TestWithParam<Transport> {
 public:
  static std::string name(const testing::TestParamInfo<Transport>& info) {
    return info.param == Transport::libssh ? "libssh" : "openssh";
  }

 protected:
  static bool is_libssh() { return GetParam() == Transport::libssh; }
};

#define FOR_EACH_TRANSPORT(Suite)                                                           \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Transport::libssh, Transport::openssh), \
                           EachTransport::name)

}  // namespace hpclaunch::test
