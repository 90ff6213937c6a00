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
      {{"up", dir, "--rate", "10"}, "--rate is for separate hosts; add --network"},
      {{"up", dir, "--uneven"}, "add --network"},
      {{"up", dir, "--network", "--rate", "1G"}, "from 1 to 100000, not '1G'"},
      {{"up", dir, "--network", "--uplink", "10"}, "add --switches 2"},
      {{"up", dir, "--network", "--boot-script", dir}, "takes a file that you can read"},
      {{"fault", dir, "heal"}, "is not a sandbox"},
      {{"exec", dir, "n1"}, "a host and a command"},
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

TEST(SandboxUsage, BadFaultsAreExplainedAndPlantNothing) {
  const Sandbox sandbox({"--network", "--nodes", "2"});
  const std::string file = sandbox.cluster_file();
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"slow", "n1"}, "there is no fault 'slow'; choose from:\n  rate NODE MBIT [in|out]\n"},
      {{"", "n1"}, "there is no fault ''"},
      {{"rate", "n1"}, "write: fault DIR rate NODE MBIT [in|out]"},
      {{"heal", "n1"}, "write: fault DIR heal"},
      {{"rate", "n3", "5"}, "there is no node 'n3'; choose from: n1 n2"},
      {{"rate", "n1 n2", "5"}, "there is no node 'n1 n2'"},
      {{"power", "login", "off"}, "there is no node 'login'"},
      {{"rate", "n1", "0"}, "MBIT takes a number from 1 to 100000, not '0'"},
      {{"rate", "n1", "5", "both"}, "choose from: in out"},
      {{"uplink", "n1", "5"}, "there is no switch 'n1'; choose from: s1"},
      {{"uplink", "s1", "5"}, "with --switches 2"},
      {{"loss", "n1", "5%"}, "from 0 to 100 with at most three decimals"},
      {{"loss", "n1", "100.1"}, "not '100.1'"},
      {{"mtu", "n1", "9001"}, "from 68 to 9000"},
      {{"link", "n1", "off"}, "choose from: down up"},
      {{"link", "n1", "down", "eth0"}, "choose from: mgmt"},
      {{"flap", "n1", "2", "0.5"}, "below PERIOD_SECONDS"},
      {{"cpu", "n1", "1"}, "from 5 to 100"},
      {{"hide", "n1", file}, "n1 has no folder"},
      {{"replace", "n1", sandbox.dir(), file}, "n1 has no file"},
      {{"replace", "n1", file, sandbox.dir()}, "is not a file that you can read"},
      {{"slurmd", "n1", "stop"}, "choose from: kill start"},
      {{"power", "n1", "down"}, "choose from: off on"},
  };
  for (auto [arguments, message] : cases) {
    arguments.insert(arguments.begin(), {"fault", sandbox.dir()});
    const auto result = run_sandbox_script(arguments);
    EXPECT_EQ(result.code, 2) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_EQ(planted_in(sandbox), "");
  EXPECT_THAT(sandbox.exec("n3", {"true"}).err, HasSubstr("choose from: login n1 n2"));

  // A host sees too few of the sandbox's processes to end them.
  const auto inside =
      sandbox.exec("n1", {"bash", "-c", joined_script(), "-", "down", sandbox.dir()});
  EXPECT_THAT(inside.err, HasSubstr("run this outside the sandbox"));
  EXPECT_TRUE(std::filesystem::exists(file));
}

TEST(SandboxUsage, FaultAndExecNeedSeparateHostsThatAreUp) {
  const Sandbox sandbox({"--nodes", "1"});
  for (const auto& result :
       {run_sandbox_script({"fault", sandbox.dir(), "heal"}), sandbox.exec("n1", {"true"})}) {
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr("bring it up again with --network"));
  }
  output_of(run_sandbox_script({"down", sandbox.dir()}));
  EXPECT_THAT(run_sandbox_script({"fault", sandbox.dir()}).err, HasSubstr("is not up"));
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
