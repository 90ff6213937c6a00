// Replays the fuzzer's kept inputs. A file's name says what must become of it: `good-*` is
// accepted, `bad-*` is refused, and `seed-*` may be either, but breaks no property.
#include <gtest/gtest.h>

#include "fuzz/targets.hpp"
#include "support/files.hpp"

namespace hpclaunch::fuzz {
namespace {

class KeptInputs : public testing::TestWithParam<std::pair<const std::string, Target>> {};

TEST_P(KeptInputs, EndAsTheirNamesSay) {
  const auto& [name, target] = GetParam();
  int accepted = 0;
  for (const auto& file :
       std::filesystem::directory_iterator(test::source_dir() + "/tests/fuzz/inputs/" + name)) {
    SCOPED_TRACE(file.path());
    const auto file_name = file.path().filename().string();
    const bool is_good = file_name.starts_with("good-");
    const bool is_accepted = target(test::read_file(file.path()));
    if (file_name.starts_with("seed-")) continue;
    EXPECT_TRUE(is_good || file_name.starts_with("bad-"));
    EXPECT_EQ(is_accepted, is_good);
    accepted += is_good ? 1 : 0;
  }
  EXPECT_GT(accepted, 0) << "the fuzzer needs a good input to start from";
}

INSTANTIATE_TEST_SUITE_P(Fuzz, KeptInputs, testing::ValuesIn(targets()),
                         [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace hpclaunch::fuzz
