// Refusals, none of which may touch anything.
#include "sandbox/checks.hpp"

namespace hpclaunch::test {
namespace {

TEST(SandboxUsage, BadArgumentsAreExplainedAndCreateNothing) {
  const TempDir parent;
  const std::string dir = parent / "new";
  const DownAtExit guard(dir);
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "usage:"},
      {{"up"}, "give a command and then a folder"},
      {{"up", "--nodes", "2"}, "give a command and then a folder"},
      {{"up", ""}, "DIR is empty"},
      {{"up", dir + "\nx"}, "control character"},
      {{"sideways", dir}, "unknown command 'sideways'"},
      {{"up", dir, "--node", "2"}, "unknown argument '--node'"},
      {{"up", dir, "--nodes"}, "--nodes needs a value"},
      {{"up", dir, "--nodes", "0"}, "from 1 to 64, not '0'"},
      {{"up", dir, "--nodes=065"}, "from 1 to 64, not '065'"},
      {{"up", dir, "--nodes", "1+1"}, "not '1+1'"},
      {{"up", dir, "--switches", "5"}, "only 4 nodes"},
      {{"up", dir, "--port", "22"}, "from 1024"},
      {{"up", dir, "--slurm-conf", "A=1\nB=2"}, "one line of slurm.conf"},
      {{"up", dir, "--slurm-prefix", parent.path()}, "holds bin/sbatch"},
      {{"down", dir}, "is not a sandbox"},
      {{"stop", dir}, "one daemon"},
  };
  for (const auto& [arguments, message] : cases) {
    const auto result = run_sandbox_script(arguments);
    EXPECT_EQ(result.code, 2) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_TRUE(std::filesystem::is_empty(parent.path())) << message;
  }
}

TEST(SandboxUsage, AFolderWithOtherContentIsLeftAlone) {
  const TempDir dir;
  const DownAtExit guard(dir.path());
  const auto precious = write_file(dir / "etc/precious", "mine");
  for (const auto* command : {"up", "down"}) {
    const auto result = run_sandbox_script({command, dir.path()});
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr("is not a sandbox"));
  }
  EXPECT_THAT(run_sandbox_script({"up", precious}).err, HasSubstr("is not a folder"));
  EXPECT_EQ(read_file(precious), "mine");
  EXPECT_EQ(std::distance(std::filesystem::recursive_directory_iterator(dir.path()), {}), 2);
}

}  // namespace
}  // namespace hpclaunch::test
