// libFuzzer's entry point. FUZZ_TARGET chooses what is fuzzed.
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = [] {
    const char* name = std::getenv("FUZZ_TARGET");
    const auto found = hpclaunch::fuzz::targets().find(name != nullptr ? name : "");
    if (found == hpclaunch::fuzz::targets().end())
      throw std::invalid_argument("set FUZZ_TARGET to the name of a folder in tests/fuzz/inputs");
    return found->second;
  }();
  target(std::string(data, data + size));
  return 0;
}
