// What a sandbox with --network offers, and what it leaves behind.
#include <nlohmann/json.hpp>

#include "sandbox/checks.hpp"

namespace hpclaunch::test {
namespace {

// The first field of a sandbox's settings is its folder's identity, and the second is its mark.
std::string mark_of(const std::filesystem::path& dir) {
  const auto settings = read_file(dir / "private/settings");
  const auto start = settings.find('\0') + 1;
  return settings.substr(start, settings.find('\0', start) - start);
}

// The live processes, cgroups and mounts of a sandbox.
std::string remains_of(const std::filesystem::path& dir, const std::string& mark) {
  // ps puts brackets round a process that has exited. A host's process 1 stays so until whoever
  // adopted the host's last process reaps that.
  const auto* script = R"sh(
      for file in $(grep -ls "^Max file locks  *$2 " /proc/[0-9]*/limits); do
        ps -o stat=,args= -p "${file//[^0-9]/}" | grep -v -e ^Z -e ']$'
      done
      ls -d /sys/fs/cgroup/{,cpu/}*"$2"* 2>/dev/null
      grep -F "$1" /proc/self/mountinfo)sh";
  return local_host()->run({.argv = {"bash", "-c", script, "bash", dir, mark}}).out;
}

TEST(SandboxNetwork, EachHostHasItsOwnNameAddressesAndScratchSpaceAndNoRouteOut) {
  const Sandbox sandbox({"--network", "--nodes", "2"});
  const auto* describe = R"sh(
      touch "/tmp/from-$HOSTNAME" "/dev/shm/from-$HOSTNAME"
      echo /tmp/from-* /dev/shm/from-* $(hostname -I) $(ip route | cut -d' ' -f1) \
           $(ip -6 route) $(ip -br link | cut -d' ' -f1 | cut -d@ -f1))sh";
  EXPECT_EQ(output_of(sandbox.exec("login", {"bash", "-c", describe})),
            "/tmp/from-login /dev/shm/from-login 10.77.0.250 10.77.0.0/24 lo mgmt0\n");
  EXPECT_EQ(output_of(sandbox.exec("n2", {"bash", "-c", describe})),
            "/tmp/from-n2 /dev/shm/from-n2 10.77.0.2 10.78.0.2 10.77.0.0/24 10.78.0.0/24 lo mgmt0 "
            "fab0\n");
  EXPECT_EQ(output_of(sandbox.exec("switches", {"ip", "route"})), "");
  EXPECT_EQ(output_of(login(sandbox.dir(), "hostname; srun -N2 hostname | sort")),
            "login\nn1\nn2\n");
}

TEST(SandboxNetwork, TwoRunSideBySideAndDownLeavesNothingOfOne) {
  const Sandbox neighbour({"--network", "--nodes", "2", "--port", "12000"});
  const Sandbox sandbox({"--network", "--nodes", "2", "--port", "12000"});
  sandbox.fault({"flap", "n1", "0.1", "0.2"});
  sandbox.fault({"hide", "n1", sandbox.dir() / "runs"});
  sandbox.fault({"link", "n2", "down", "mgmt"});
  // Refused for an ordinary user.
  run_sandbox_script({"fault", sandbox.dir(), "cpu", "n2", "50"});
  output_of(sandbox.exec("n1", {"sh", "-c", "setsid env -i sleep 600 >/dev/null 2>&1 &"}));
  const auto mark = mark_of(sandbox.dir());
  EXPECT_THAT(remains_of(sandbox.dir(), mark), HasSubstr("sleep 600"));

  output_of(run_sandbox_script({"down", sandbox.dir()}));
  EXPECT_EQ(remains_of(sandbox.dir(), mark), "");
  EXPECT_THAT(login(sandbox.dir(), "true").err, HasSubstr("the login host is not up"));
  EXPECT_EQ(output_of(login(neighbour.dir(), "srun -N2 echo ran")), "ran\nran\n");

  output_of(run_sandbox_script({"up", sandbox.dir(), "--nodes", "1"}));
  EXPECT_EQ(output_of(sandbox.shell("srun echo ran")), "ran\n");
}

TEST(SandboxNetwork, DownClearsUpAfterAStartThatWasKilled) {
  const TempDir parent;
  const auto dir = parent / "box";
  const DownAtExit guard(dir);
  const auto boot = write_file(parent / "boot", "[ $1 != n2 ] || { touch stuck; sleep 600; }");
  output_of(local_host()->run({.argv = {"bash", "-c", R"sh(
      bash -c "$1" hpclaunch-sandbox up "$2" --network --boot-script "$3" >/dev/null 2>&1 &
      until [ -e "$2/stuck" ]; do sleep 0.05; done
      kill -KILL $!)sh",
                                        "bash", joined_script(), dir, boot}}));
  const auto mark = mark_of(dir);
  EXPECT_THAT(run_sandbox_script({"fault", dir, "heal"}).err, HasSubstr("only in part"));
  output_of(run_sandbox_script({"down", dir}));
  EXPECT_EQ(remains_of(dir, mark), "");
}

TEST(SandboxNetwork, TheBootScriptRunsAsRootBeforeTheDaemonsAndMustSucceed) {
  const TempDir parent;
  const auto dir = parent / "a b'c\"d$(false)#%h,\\é";
  const DownAtExit guard(dir);
  const auto boot = write_program(parent / "boot it", R"sh(#!/bin/sh
      echo "$1 $(hostname) $(id -u) $(pgrep -c 'slurm|sshd')" >>booted
      cp private/settings "${0%/*}/private"
      [ ! -e broken ] || { echo no such disk; exit 1; })sh");
  std::filesystem::create_directory(parent / "private");
  const std::vector<std::string> up{"up", dir, "--network", "--nodes=1", "--boot-script", boot};
  output_of(run_sandbox_script(up));
  output_of(run_sandbox_script({"fault", dir, "power", "n1", "off"}));
  output_of(run_sandbox_script({"fault", dir, "heal"}));
  EXPECT_EQ(read_file(dir / "booted"), "login login 0 0\nn1 n1 0 0\nn1 n1 0 0\n");
  EXPECT_EQ(output_of(login(dir, "srun --mpi=pmix echo ran")), "ran\n");

  output_of(run_sandbox_script({"down", dir}));
  write_file(dir / "broken", "");
  const auto failed = run_sandbox_script(up);
  EXPECT_EQ(failed.code, 3);
  EXPECT_THAT(failed.err, HasSubstr("no such disk\nsandbox: the boot script failed on login"));
  EXPECT_EQ(remains_of(dir, mark_of(parent.path())), "");
}

TEST(SandboxNetwork, HasAccountingTopologyExtraLinesAndRestartsLikeAnyOther) {
  const Sandbox sandbox({"--network", "--nodes", "5", "--switches", "2", "--accounting",
                         "--slurm-conf", "MinJobAge=77"});
  EXPECT_THAT(output_of(sandbox.shell("scontrol show config | tr -s ' '")),
              HasSubstr("MinJobAge = 77 sec"));
  EXPECT_THAT(output_of(sandbox.shell("scontrol show topology s2")), HasSubstr("Nodes=n[3-5]"));
  EXPECT_EQ(output_of(sandbox.exec("switches",
                                   {"sh", "-c", "ip -br link show master s2 | grep -o '^n[0-9]'"})),
            "n3\nn4\nn5\n");
  for (const auto* daemon : {"sshd", "slurmdbd", "slurmctld", "n1"}) {
    const pid_t before = sandbox.pid(daemon);
    sandbox.stop(daemon);
    EXPECT_FALSE(is_alive(before)) << daemon;
    sandbox.start(daemon);
  }
  EXPECT_EQ(output_of(login(sandbox.dir(), R"sh(srun -A research -w n1 -J probe true
      until sacct -nXP --name probe -S now-1hour -o account,state | grep COMPLETED; do sleep 0.1; done)sh")),
            "research|COMPLETED\n");
}

TEST(SandboxNetwork, SlurmCanBeKeptFromTheSwitchesAndMpiLeftUneven) {
  const Sandbox sandbox({"--network", "--nodes=2", "--switches=2", "--no-topology", "--uneven"});
  EXPECT_EQ(output_of(sandbox.shell("scontrol show topology")), "");
  EXPECT_THAT(output_of(login(sandbox.dir(), "env")), Not(HasSubstr("eager_limit")));
}

CommandResult run_cli(std::vector<std::string> words, const std::string& input = "") {
  const TempDir state;
  words.insert(words.begin(),
               {"env", "XDG_STATE_HOME=" + state.path().string(), binary_dir() + "/bin/hpclaunch"});
  return local_host()->run({.argv = words, .input = input, .timeout = std::chrono::minutes(4)});
}

TEST(SandboxNetwork, TheProgramRunsTheQuickStartsSuiteOnSeparateHosts) {
  const TempDir dir;
  const DownAtExit guard(dir.path());
  const std::string cluster = dir / "cluster.yaml";
  const std::string suite = source_dir() + "/examples/nightly.yaml";
  output_of(run_cli({"sandbox", "up", dir.path(), "--network", "--rate", "1000"}));
  const auto report = nlohmann::json::parse(
      output_of(run_cli({"submit", suite, "--cluster", cluster, "--json", "-"})));
  // No faster than the link, so it did cross the fabric.
  EXPECT_LT(report.at("jobs").at(0).at("metrics").at("busbw").get<double>(), 0.125 * 1.1);
  write_file(cluster, read_file(cluster) + "transport: openssh\n");
  EXPECT_THAT(output_of(run_cli({"status", "--cluster", cluster})), HasSubstr("2 passed"));

  const auto ran = run_cli({"sandbox", "exec", dir.path(), "n3", "sh", "-c",
                            R"(hostname; cat; echo "$@"; exit 7)", "-", "--help", "", "--"},
                           "input\n");
  EXPECT_EQ(ran.out, "n3\ninput\n--help  --\n");
  EXPECT_EQ(ran.code, 7);
  output_of(run_cli({"sandbox", "fault", dir.path(), "loss", "n3", "0.5"}));
  EXPECT_EQ(output_of(run_cli({"sandbox", "fault", dir.path()})), "loss n3 0.5\n");
  EXPECT_EQ(run_cli({"sandbox", "fault", dir.path(), "loss", "n3", "-1"}).code, 2);
}

}  // namespace
}  // namespace hpclaunch::test
