// On real Slurm, the cluster's faults are not blamed on the code, nor one node's on another.
#include <fmt/format.h>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

/// `VERDICT CAUSE SUSPECTS...` of an attempt.
std::string blame_of(const Json& outcome) {
  auto words = fmt::format("{} {}", outcome.at("verdict").get<std::string>(),
                           outcome.at("cause").get<std::string>());
  for (const auto& node : outcome.at("suspect_nodes")) words += " " + node.get<std::string>();
  return words;
}

Words attempts_of(const Finished& result, const std::string& job) {
  Words attempts;
  for (const auto& attempt : result.job(job).at("attempts")) attempts.push_back(blame_of(attempt));
  return attempts;
}

/// What a terminal shows, with its line breaks undone.
std::string unwrapped(const std::string& text) {
  std::string flat;
  for (const char c : text) {
    const bool is_space = c == ' ' || c == '\n';
    if (!is_space || !flat.ends_with(' ')) flat += is_space ? ' ' : c;
  }
  return flat;
}

class Prolog : public testing::TestWithParam<bool> {};

INSTANTIATE_TEST_SUITE_P(Runs, Prolog, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "AtAllocation" : "AtLaunch"; });

TEST_P(Prolog, AFailedOneIsAnErrorOfItsNode) {
  const TempDir hooks;
  write_program(hooks / "node", "#!/bin/sh\ncase $SLURMD_NODENAME in n[1467]) exit 1;; esac\n");
  write_program(hooks / "controller", "#!/bin/sh\ncase $SLURM_JOB_NAME in early*) exit 1;; esac\n");
  Words options{"--nodes",      "7",
                "--slurm-conf", "Prolog=" + (hooks / "node").string(),
                "--slurm-conf", "PrologSlurmctld=" + (hooks / "controller").string()};
  if (GetParam()) options.insert(options.end(), {"--slurm-conf", "PrologFlags=Alloc"});
  const Site site(options);
  const auto result = site.submit(R"(
defaults: {command: sleep 600, retries: 1}
jobs:
  first: {nodes: 2, nodelist: "n[1-2]"}
  second: {nodes: 2, nodelist: "n[3-4]", retries: 0}
  early: {nodelist: n5}
)");
  EXPECT_EQ(result.code, 3) << result;
  // No other nodes will do for it, so Slurm refuses its second attempt.
  EXPECT_THAT(attempts_of(result, "first"),
              ElementsAre("error prolog-failed n1", "error prolog-failed n1"));
  EXPECT_THAT(attempts_of(result, "second"), ElementsAre("error prolog-failed n4"));
  EXPECT_THAT(attempts_of(result, "early"),
              ElementsAre("error controller-prolog-failed", "error controller-prolog-failed"));

  // Slurm holds a job that it may requeue. Nodes that were drained before it are not blamed.
  site.sh("sleep 4");
  const auto held = site.submit("jobs: {a: {command: 'true', nodelist: n6, sbatch: --requeue}}");
  EXPECT_EQ(blame_of(held.job("a")), "error prolog-failed n6") << held;
  EXPECT_THAT(site.jobs_in("pending,running"), IsEmpty());

  // Slurm takes the lightest node first.
  site.sh("scontrol update nodename=n[2,3,5] weight=9");
  EXPECT_THAT(attempts_of(site.submit("jobs: {a: {command: 'true', retries: 1}}"), "a"),
              ElementsAre("error prolog-failed n7", "passed "));
}

TEST(Blame, TheFirstFailureIsNamedAndShown) {
  const Site site({"--slurm-conf", "WaitTime=1"});
  site.configure("file_delay", "1h");
  write_file(site.dir() / "rank.sh", R"(
if ((SLURM_NODEID == 1)); then
  until [[ -e ready ]]; do sleep 0.1; done
  seq -f 'step %g' 3000
  printf '[rank1]: %s\n' 'Traceback (most recent call last):' '  File "t.py"' 'IndexError: row 9'
  echo 'W0101 api.py:1] Sending process 5 closing signal SIGTERM'
  seq -f 'field %g' 40
  # srun's line about the exit can overtake a burst of output.
  until grep -q 'field 40' ../log; do sleep 0.1; done
  exit 7
fi
trap 'seq -f "frame %g of a rank that was told to stop" 50000; exit 9' TERM
sleep 600 & touch ready; wait
)");
  const auto result = site.submit(R"(
defaults: {nodes: 2, nodelist: "n[1-2]", retries: 2, memory: 100M}
jobs:
  noisy: {command: exec bash $BOX/rank.sh}
  uneven: {command: '((SLURM_NODEID == 1)) || sleep 4'}
  quotes:
    command: |
      echo "srun: error: Task launch for StepId=$SLURM_JOB_ID.0 failed on node n2: Job prolog failed"
      exit 1
  huge: {memory: 1000G, command: 'true'}
)",
                                  {"--html", site.dir() / "r.html", "--junit", site.dir() / "r.xml",
                                   "--markdown", site.dir() / "r.md"});
  EXPECT_EQ(result.reason("noisy"), "exited with code 7 on n2, after IndexError: row 9") << result;
  for (const auto& report : {result.out, read_file(site.dir() / "r.html"),
                             read_file(site.dir() / "r.xml"), read_file(site.dir() / "r.md")}) {
    EXPECT_THAT(report, AllOf(HasSubstr("[rank1]: IndexError: row 9"), Not(HasSubstr("told to"))));
  }
  EXPECT_EQ(result.verdict("uneven"), "passed");
  EXPECT_THAT(attempts_of(result, "quotes"), ElementsAre(testing::StartsWith("failed exit-code")));
  EXPECT_THAT(result.job("huge").at("attempts"), SizeIs(1));
  EXPECT_THAT(result.reason("huge"),
              AllOf(HasSubstr("Slurm refused it"), HasSubstr("configuration is not available")));
  EXPECT_THAT(unwrapped(result.out), HasSubstr("2 jobs ran and went wrong: look at the code."));
}

TEST(Blame, TheLineOfJobSetupThatEndsAJobIsNamed) {
  const Site site;
  write_file(site.dir() / "site.sh", "[[ $AT != source ]]\nexport READY=1\n");
  write_file(site.dir() / "job.sub", "srun true\n");
  site.configure("job_setup",
                 Json::array({"mkdir -p made && cd $_", "source $BOX/site.sh", "if true; then",
                              "[[ $AT != exit ]] || exit 0", "fi", "[ -d /nowhere ] && cd /nowhere",
                              "eval '[[ $AT != and ]]' && true", "(while sleep 0.1; do :; done) &"})
                     .dump());
  const auto result = site.submit(R"(
defaults: {retries: 1}
jobs:
  source: {variables: {AT: source}, command: 'true'}
  exit: {variables: {AT: exit}, script: job.sub}
  and: {variables: {AT: and}, command: 'true'}
  script: {script: job.sub}
  own: {command: '[[ $PWD != */made ]] || exit 4'}
)");
  EXPECT_THAT(attempts_of(result, "source"), ElementsAre("error job-setup-failed")) << result;
  EXPECT_THAT(result.reason("source"), testing::EndsWith("line: source $BOX/site.sh"));
  EXPECT_THAT(result.reason("exit"), testing::EndsWith("line: [[ $AT != exit ]] || exit 0"));
  EXPECT_THAT(result.reason("and"), testing::EndsWith("!= and ]]' && true"));
  EXPECT_EQ(result.verdict("script"), "passed");
  EXPECT_THAT(result.reason("own"), testing::StartsWith("exited with code 4"));
}

TEST(Blame, AStepThatCannotStartIsRetriedAndMakesNoJobFlaky) {
  // One srun takes all of these ports.
  const Site site({"--nodes", "1", "--slurm-conf", "SrunPortRange=61001-61005"});
  const auto night = [&](const std::string& command) {
    return site.run({"submit", "--name", "train", "--retries", "1", "--", command});
  };
  EXPECT_EQ(night("true").code, 0);
  const auto other =
      site.sh("sbatch --parsable --mem=1 --wrap 'srun sh -c \"touch in; sleep 600\"'");
  site.await_file("in");
  const auto blocked = night("true");
  EXPECT_EQ(blocked.code, 3) << blocked;
  EXPECT_THAT(attempts_of(blocked, "train"),
              ElementsAre("error step-not-started", "error step-not-started"));
  EXPECT_THAT(unwrapped(blocked.out), Not(HasSubstr("look at the code")));
  site.sh("scancel " + other);
  site.await_empty_queue();
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(night("true").code, 0);
    const auto full = night("echo 'write: No space left on device'; exit 1");
    EXPECT_THAT(attempts_of(full, "train"), ElementsAre("failed disk-full"));
    EXPECT_THAT(full.out, Not(HasSubstr("laky")));
  }
}

TEST(Blame, ANodesFaultThatOnlyTheLogShowsIsRetriedElsewhere) {
  const Site site;
  // Slurm takes the lightest node first.
  site.sh("scontrol update nodename=n[3-4] weight=9");
  const auto result = site.submit(R"(
defaults: {nodes: 2, memory: 100M, retries: 1, srun: [--label]}
jobs:
  ecc:
    command: |
      [ $SLURMD_NODENAME = n2 ] || exit 0
      echo 'Traceback (most recent call last):'
      echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'
      seq 100000
      exit 1
  own: {command: 'echo "ValueError: no such split"; exit 1'}
)");
  EXPECT_THAT(attempts_of(result, "ecc"), ElementsAre("failed gpu-fault n2", "passed ")) << result;
  EXPECT_THAT(attempts_of(result, "own"), ElementsAre("failed exit-code"));
}

TEST(Blame, OnSeparateHostsTheNodeAtFaultIsNamed) {
  const Site site({"--network", "--nodes", "6", "--slurm-conf", "SlurmdTimeout=15"});
  write_program(site.dir() / "apps/hpclaunch-workload", "#!/bin/sh\nsleep 600\n");
  write_file(site.dir() / "input", "");
  site.fault({"hide", "n2", site.dir() / "runs"});
  site.fault({"hide", "n4", site.dir() / "apps"});
  const auto launcher = site.start({"submit", site.suite(R"(
defaults: {nodes: 2, memory: 100M}
jobs:
  reads: {nodelist: "n[1-2]", files: [input], command: cat input}
  writes: {nodelist: "n[1-2]", artifacts: ["*.xml"], command: 'true'}
  program: {nodelist: "n[3-4]", workload: allreduce, workload_dir: $BOX/apps}
  power: {nodelist: "n[5-6]", command: 'touch $BOX/in.$SLURMD_NODENAME; sleep 600'}
)")});
  site.await_file("in.n6");
  site.fault({"power", "n6", "off"});
  const auto result = launcher->finish();
  EXPECT_EQ(result.code, 3) << result;
  EXPECT_EQ(blame_of(result.job("reads")), "error run-dir-unreachable n2") << result;
  EXPECT_EQ(blame_of(result.job("writes")), "error run-dir-unreachable n2");
  EXPECT_EQ(blame_of(result.job("program")), "error workload-missing-on-node n4");
  EXPECT_EQ(blame_of(result.job("power")), "error node-failure n6");
}

TEST(Blame, AJobDoesNotPassAwayFromItsFolder) {
  const Site site({"--network", "--nodes", "2"});
  write_file(site.dir() / "apps/sub/file", "");
  site.fault({"hide", "n2", site.dir() / "apps"});
  site.fault({"hide", "n2", site.dir() / "runs"});
  // `holds` has n1, so `writes` gets n2, while its guard runs on n1.
  const auto result = site.submit(R"(
jobs:
  holds: {pack: p, command: 'until [ -e $BOX/wrote ] && [ -e $BOX/hid ]; do sleep 0.1; done'}
  local-tests:
    pack: p
    workdir: /dev/shm
    artifacts: [t.xml]
    command: echo '<testsuite tests="1"><testcase name="a"><failure/></testcase></testsuite>' >t.xml
  writes: {pack: p, artifacts: [out], command: 'touch out $BOX/wrote'}
  hides: {pack: p, command: 'srun --overlap false 2>/dev/null || touch $BOX/hid'}
  wide: {pack: p, nodes: 2, workdir: /tmp, command: 'true'}
  no-workdir: {nodes: 2, workdir: $BOX/apps/sub, command: 'true'}
  refused: {nodelist: n1, command: 'srun --overlap --gres=gpu:99 true 2>/dev/null || true'}
  refused-after: {nodelist: n1, command: 'true', after: 'srun -n99 true 2>/dev/null || true'}
)");
  for (const auto* name : {"writes", "hides", "wide"})
    EXPECT_EQ(blame_of(result.job(name)), "error run-dir-unreachable n2") << name << result;
  EXPECT_EQ(result.verdict("holds"), "passed");
  EXPECT_THAT(result.reason("local-tests"), HasSubstr("1 of 1 test failed"));
  EXPECT_EQ(result.verdict("no-workdir"), "error");
  EXPECT_EQ(result.verdict("refused"), "failed");
  EXPECT_EQ(result.verdict("refused-after"), "failed");
}

TEST(Blame, AnSrunThatNeverHeardOfItsTasksEndDoesNotHoldTheJob) {
  const Site site({"--network", "--nodes", "2"});
  write_file(site.dir() / "cut.sub", R"sh(#SBATCH -N2
srun -N1 -n1 -w n2 sh -c 'touch $BOX/began; until [ -e $BOX/cut ]; do sleep 0.2; done' || true
)sh");
  // Its step is over as well, but its srun is sound, until it gives up on output that is not read.
  write_file(site.dir() / "slow.sub", R"sh(#SBATCH -N2
srun -N1 -n1 -w n1 seq 40000 | { until grep -q Abandoning ../log; do sleep 1; done; wc -l; }
)sh");
  const auto launcher = site.start({"submit", "--run", "r", site.suite(R"(
defaults: {memory: 100M}
jobs: {cut: {script: cut.sub}, slow: {script: slow.sub}}
)")});
  site.await_file("began");
  // n2 can still tell the controller that the step is over, or under stepmgr n1's slurmd.
  const auto slurmd = site.sh("sed -nE 's/^NodeName=n1 .*Port=([0-9]+).*/\\1/p' etc/slurm.conf");
  const auto cut = site.exec("n2", {"sh", "-ec", R"sh(PATH=$PATH:/usr/sbin:/sbin
    ip route add unreachable "$(getent ahostsv4 n1 | awk '{ print $1; exit }')" table 9
    ip rule add not ipproto tcp dport "$0" table 9)sh",
                                    slurmd});
  ASSERT_EQ(cut.code, 0) << cut.err;
  write_file(site.dir() / "cut", "");
  const auto result = launcher->finish();
  EXPECT_EQ(blame_of(result.job("cut")), "error step-lost-node") << result;
  EXPECT_THAT(result.reason("slow"), HasSubstr("srun dropped output")) << result;
}

TEST(Blame, AFullLocalDiskOrAMissingMountIsTheNodesAndTheJobsOwnMistakeIsNot) {
  const TempDir hooks;
  const auto boot = write_program(hooks / "boot", R"(#!/bin/sh
mount -t tmpfs -o size=1m small /dev/shm
[ $1 != n2 ] || cat /dev/zero >/dev/shm/filler || true
)");
  const Site site({"--network", "--nodes", "4", "--boot-script", boot});
  write_program(site.dir() / "apps/train", "#!/bin/sh\n");
  site.fault({"hide", "n2", site.dir() / "apps"});
  // Slurm takes the lightest node first.
  site.sh("scontrol update nodename=n[3-4] weight=9");
  const auto result = site.submit(R"(
defaults: {nodes: 2, memory: 100M, retries: 1, exclude: "n[3-4]"}
jobs:
  disk: {nodes: 1, exclude: "n[1,4]", command: 'echo x >/dev/shm/x'}
  program: {exclude: n4, command: $BOX/apps/train}
  folder: {retries: 0, workdir: $BOX/apps, command: ./train}
  data: {retries: 0, command: cat $BOX/apps/train}
  own: {command: 'exit $((SLURM_NODEID * 7))'}
  fills: {nodes: 1, exclude: "n[1-3]", command: 'cat /dev/zero >/dev/shm/x'}
  builds: {command: '((SLURM_NODEID)) || { cp /bin/true /tmp/built; exit; }; sleep 2; /tmp/built'}
)");
  EXPECT_THAT(attempts_of(result, "disk"), ElementsAre("error local-disk-full n2", "passed "))
      << result;
  EXPECT_THAT(attempts_of(result, "program"),
              ElementsAre("error program-missing-on-node n2", "passed "));
  EXPECT_THAT(attempts_of(result, "folder"), ElementsAre("error program-missing-on-node n2"));
  EXPECT_THAT(attempts_of(result, "data"), ElementsAre("error file-missing-on-node n2"));
  EXPECT_THAT(attempts_of(result, "own"), ElementsAre("failed exit-code"));
  EXPECT_THAT(attempts_of(result, "fills"), ElementsAre("failed disk-full"));
  EXPECT_THAT(attempts_of(result, "builds"), ElementsAre("failed program-not-found"));
}

}  // namespace
}  // namespace hpclaunch::test
