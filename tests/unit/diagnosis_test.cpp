// Whose fault a failure was, from any job's log.
#include "verdict/diagnosis.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"
#include "hpclaunch/formats.hpp"
#include "support/files.hpp"
#include "verdict/diagnosis/secrets.hpp"
#include "verdict/diagnosis/signs.hpp"
#include "verdict/judge.hpp"

namespace hpclaunch::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;
using verdict::JobFacts;

auto scanned(const std::string& log, const std::vector<SiteCause>& causes = {}) {
  verdict::LogScanner scanner(causes);
  scanner.feed(log);
  return scanner.finish();
}

/// `OWNER CAUSE`, then the suspects, and after `?` the nodes to test.
std::string brief(const verdict::Diagnosis& found) {
  auto words = fmt::format("{} {}", to_string(found.owner), found.cause);
  if (!found.suspect_nodes.empty()) words += " " + HostList{found.suspect_nodes}.to_string();
  if (!found.nodes_to_test.empty()) words += " ?" + HostList{found.nodes_to_test}.to_string();
  return words;
}

std::string why(const std::string& log, const JobFacts& facts = {},
                const std::vector<SiteCause>& causes = {}) {
  return brief(verdict::diagnose(*scanned(log, causes), facts));
}

/// Job 7 on four nodes, with one task on each.
JobFacts ended(const std::string& state) {
  const std::vector<std::string> nodes{"n0", "n1", "n2", "n3"};
  return {.id = "7",
          .state = state,
          .nodes = nodes,
          .started = 10'000s,
          .ended = 20'000s,
          .steps = {{.id = "0", .nodes = nodes, .tasks = 4}}};
}

std::string raised(int task, const std::string& exception) {
  return fmt::format("{0}: Traceback (most recent call last):\n{0}:   File \"t.py\"\n{0}: {1}\n",
                     task, exception);
}

std::string exited(int task, const std::string& how = "Exited with exit code 1") {
  return fmt::format("srun: error: n{0}: task {0}: {1}\n", task, how);
}

std::string each(std::initializer_list<int> tasks, const std::function<std::string(int)>& lines) {
  std::string all;
  for (const int task : tasks) all += lines(task);
  return all;
}

std::string steps(int from, int to) {
  std::string lines;
  for (int step = from; step < to; ++step) lines += fmt::format("0: step {} loss 2.5\n", step);
  return lines;
}

std::string timed_out(int task, const std::string& call = "ALLREDUCE") {
  return fmt::format(
      "{0}: [rank{0}]:[E101 10:00:00.1 a.cpp:1] [Rank {0}] Watchdog caught collective operation "
      "timeout: WorkNCCL(SeqNum=9, OpType={1}, NumelIn=8\n",
      task, call);
}

std::string victim(int task) { return timed_out(task) + exited(task); }

std::string address_of(int node) {
  return fmt::format("n{0}:1:1 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.{0}<0>\n", node);
}

std::string lost_link(int from, int to) {
  return fmt::format(
      "n{}:1:2 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer 10.0.0.{}<1> with "
      "status=12\n",
      from, to);
}

const std::string ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered";
const std::string training = each({0, 1, 2, 3}, address_of) + steps(0, 5);
const std::string time_limit =
    "slurmstepd: error: *** JOB 7 ON n0 CANCELLED AT 2030-01-01T12:30:00 DUE TO TIME LIMIT ***\n";

TEST(Diagnosis, EachLabelledLogHasItsOwnerAndAccusesNoGoodNode) {
  const auto folder = source_dir() + "/tests/why/cases/";
  const auto labels = nlohmann::json::parse(read_file(folder + "labels.json"));
  ASSERT_GE(labels.size(), 60);
  // Their labels and their answers are both arguable.
  const std::set<std::string> known_misses{"hca-catastrophic", "munged-dead-on-batch-host",
                                           "peer-memory-hardware-error", "socket-ifname-wrong"};
  std::size_t named = 0;
  for (const auto& [name, label] : labels.items()) {
    const auto found = verdict::diagnose(*scanned(read_file(folder + name + ".log")));
    const std::vector<std::string> owners = label.at("owners");
    const std::vector<std::string> bad_nodes = label.at("bad_nodes");
    const bool is_right = std::ranges::count(owners, to_string(found.owner)) > 0;
    EXPECT_EQ(is_right, !known_misses.contains(name)) << name << ": " << brief(found);
    EXPECT_THAT(found.suspect_nodes, testing::IsSubsetOf(bad_nodes)) << name;
    named += found.suspect_nodes.size();
  }
  EXPECT_GE(named, 44);
}

TEST(Diagnosis, ASiteWithoutPyxisOwnsTheContainersFailure) {
  EXPECT_EQ(why("srun: unrecognized option '--container-image=ubuntu:24.04'\n", ended("FAILED")),
            "site container-failed");
}

TEST(Diagnosis, TheCulpritIsNamedThoughItsVictimsPrintFirst) {
  const auto log = training + each({0, 1}, victim) + raised(2, ecc) + exited(2);
  const auto found = verdict::diagnose(*scanned(log));
  EXPECT_EQ(brief(found), "node gpu-fault n2");
  EXPECT_TRUE(found.retryable);
  ASSERT_FALSE(found.evidence.empty());
  EXPECT_EQ(found.evidence.front().text, "2: " + ecc);
  EXPECT_EQ(found.evidence.front().number, 16);
  EXPECT_EQ(found.first_error.value_or(verdict::ProofLine{}).node, "n2");
}

TEST(Diagnosis, AFaultsMessageBesideTheProgramsOwnFailureIsNotRetried) {
  for (const std::string own :
       {"AssertionError: sum is 3, not 4", "[  FAILED  ] Sum.Adds (0 ms)",
        "--- FAIL: TestSum (0.00s)", "FAILED tests/a.py::test_x - assert 0"}) {
    const auto found = verdict::diagnose(*scanned(raised(2, ecc) + raised(2, own) + exited(2)));
    EXPECT_FALSE(found.retryable) << own;
    EXPECT_THAT(found.suspect_nodes, testing::IsEmpty()) << own;
  }
}

TEST(Diagnosis, AFaultIsRetriedOnlyIfMoreThanItsMessageShowsIt) {
  const auto is_retried = [](const std::string& log) {
    return verdict::diagnose(*scanned(log), ended("FAILED")).retryable;
  };
  const auto all_exit = each({0, 1, 2, 3}, [](int n) { return exited(n); });
  EXPECT_FALSE(is_retried(ecc + "\n" + exited(0)));
  EXPECT_FALSE(is_retried(ecc + "\n" + all_exit));
  EXPECT_FALSE(is_retried("0: GPU 0 has fallen off the bus\n" + exited(0)));
  EXPECT_FALSE(is_retried("testing Stale file handle\n" + exited(0)));
  EXPECT_FALSE(is_retried(raised(1, "OSError: [Errno 5] Input/output error") + exited(1)));
  EXPECT_TRUE(is_retried(raised(1, "OSError: [Errno 5] Input/output error: '/a'") + exited(1)));
  EXPECT_TRUE(is_retried(raised(0, ecc) + exited(0)));
  EXPECT_TRUE(is_retried("  what():  CUDA error: uncorrectable ECC error\n" + exited(0)));
  EXPECT_TRUE(is_retried("cp: cannot stat '/home/a': Stale file handle\n" + exited(0)));
  EXPECT_TRUE(is_retried("0: " + ecc + "\n" + exited(0) + victim(1)));
  EXPECT_TRUE(is_retried(ecc + "\n" + exited(2)));
}

TEST(Diagnosis, AMessageThatTheJobOutlivedIsNotRetriedAndBlamesNoNode) {
  for (const auto& message : {ecc, std::string("cp: cannot stat '/home/a': Stale file handle")}) {
    for (const std::string later : {"mismatch in 3 of 100 outputs", "case 1 ok\n1c1\n< 1\n> 2"}) {
      const auto log = fmt::format("{}\n{}\n{}", message, later, exited(2));
      const auto found = verdict::diagnose(*scanned(log), ended("FAILED"));
      EXPECT_FALSE(found.retryable) << log;
      EXPECT_THAT(found.suspect_nodes, testing::IsEmpty()) << log;
    }
  }
}

TEST(Diagnosis, AnErrorThatSrunPassesOnLateIsOfTheOneNodeThatFailed) {
  EXPECT_EQ(why(exited(2) + ecc + "\n" + exited(1, "Terminated")), "node gpu-fault n2");
  EXPECT_EQ(why(exited(2) + ecc + "\n" + exited(1)), "node gpu-fault");
  // The batch script printed its own node's kernel log.
  EXPECT_EQ(why(exited(2) + "NVRM: GPU has fallen off the bus\n"), "node gpu-fault");
}

TEST(Diagnosis, ALaunchersNodeIsNotAccusedOfItsChildrensErrors) {
  EXPECT_EQ(why(ecc + "\n" + exited(0)), "node gpu-fault n0");
  for (const std::string start : {"ray::Worker.step() (pid=8, ip=10.0.0.7)\n", "[1,5]<stderr>:"})
    EXPECT_EQ(why(start + ecc + "\n" + exited(0)), "node gpu-fault ?n0") << start;
  EXPECT_EQ(why("Nodes: n4\n" + ecc + "\n"), "node gpu-fault n4");
  EXPECT_EQ(why("Nodes: n[4-5]\n" + ecc + "\n"), "node gpu-fault");
}

TEST(Diagnosis, AGpuThatRankZeroHoldsIsNoFaultOfItsNode) {
  const auto busy = [](int task) {
    return raised(task, "RuntimeError: CUDA-capable device(s) is/are busy or unavailable");
  };
  EXPECT_EQ(why(each({1, 2, 3}, busy) + "srun: error: n0: tasks 1-3: Exited with exit code 1\n"),
            "job gpu-binding");
  EXPECT_EQ(why(each({0, 1, 2}, busy) + "srun: error: n0: tasks 0-2: Exited with exit code 1\n"),
            "node gpu-busy ?n0");
}

TEST(Diagnosis, AProgramThatGivesUpInItsOwnWordsIsTheJobs) {
  for (const std::string words :
       {"Error in library(a) : there is no package called 'a'\nExecution halted",
        "ERROR: Lost atoms: original 4000 current 3990",
        "--> FOAM FATAL IO ERROR:", "make: *** [Makefile:3: all] Error 1",
        "panic: runtime error: index out of range", "Can't locate A.pm in @INC at a.pl line 3.",
        "run.sh: line 4: A: unbound variable", "TimeoutError: the file lock timed out",
        "subprocess.CalledProcessError: Command 'a' returned non-zero exit status 1."}) {
    EXPECT_EQ(why(words + "\n"), "job exit-code") << words;
    EXPECT_EQ(why("2: " + words + "\n0: Connection reset by peer\n" + exited(0)), "job exit-code")
        << words;
  }
  EXPECT_EQ(why(timed_out(1) + "ERROR: training failed\n"), "unknown collective-timeout");
  EXPECT_EQ(why("ERROR: no such sample\n" + steps(0, 5)), "unknown ");
}

TEST(Diagnosis, SlurmsOwnSetUpIsNotTheJobs) {
  EXPECT_EQ(why("sbatch: error: resolve_ctls_from_dns_srv: res_nsearch error: Unknown host\n"),
            "site site-misconfigured");
  EXPECT_EQ(why("srun: fatal: Unable to process configuration file\n" +
                raised(0, "FileNotFoundError: [Errno 2] No such file or directory: 'out'")),
            "site site-misconfigured");
  EXPECT_EQ(why("slurmstepd: error: TaskProlog failed status=1\n" + exited(1)),
            "site site-misconfigured");
  EXPECT_EQ(why("slurmstepd: error: --task-prolog failed status=1\n" + exited(1)), "job exit-code");
}

TEST(Diagnosis, ALostMountExplainsOnlyWhatItsOwnTaskThenMisses) {
  const std::string lost = ": a.sh: line 1: /sw/env.sh: Transport endpoint is not connected\n";
  const auto missed =
      "2: a.sh: line 2: a: command not found\n" + exited(2, "Exited with exit code 127");
  EXPECT_EQ(why("2" + lost + missed), "storage mount-lost ?n2");
  EXPECT_EQ(why("1" + lost + missed), "job program-not-found");
}

TEST(Diagnosis, HydrasExitCodeMayBeASignal) {
  EXPECT_EQ(why("=   EXIT CODE: 9\n"), "unknown killed");
  EXPECT_EQ(why("=   EXIT CODE: 11\n"), "job exit-code");
  EXPECT_EQ(why("=   EXIT CODE: 1\n"), "job exit-code");
  EXPECT_EQ(why(raised(1, "KeyError: 1") + "=   EXIT CODE: 9\n"), "job exit-code");
}

TEST(Diagnosis, TheExceptionBehindAnotherDecides) {
  EXPECT_EQ(why("Exception in thread \"main\" a.WriteException: cannot write\n\tat a.b(C.java:1)\n"
                "Caused by: java.io.IOException: No space left on device\n"),
            "storage disk-full");
  EXPECT_EQ(
      why("a.py:1: UserWarning: CUDA initialization: Error 802: system not yet initialized\n" +
          raised(2, "AssertionError: CUDA is not available") + exited(2)),
      "node gpu-fault");
}

TEST(Diagnosis, ALineWithNoLabelAccusesNoneOfTwoNodesThatDied) {
  EXPECT_EQ(why(ecc + "\n" + exited(1) + exited(3)), "node gpu-fault ?n[1,3]");
}

TEST(Diagnosis, AFailedChildOrTestIsAFailureAndShowsNoSecret) {
  for (const std::string line :
       {"subprocess.CalledProcessError: Command 'docker login -p SEKRET x' returned 1.",
        "==== 1 failed, 2 passed in 0.4s ====",
        "RuntimeError: [('AWS_SECRET_ACCESS_KEY', 'SEKRET')]",
        "RuntimeError: cannot post https://hooks.example.com/services/T0/SEKRET",
        "RuntimeError: ['wandb', 'login', 'SEKRET'] failed"}) {
    const auto found = verdict::diagnose(*scanned(line + "\n"));
    ASSERT_FALSE(found.evidence.empty()) << line;
    EXPECT_THAT(found.evidence.front().text, testing::Not(testing::HasSubstr("SEKRET")));
  }
}

TEST(Diagnosis, AnErrorWithoutALabelIsPlacedOnlyIfNoVictimCameBetween) {
  EXPECT_EQ(why(ecc + "\n" + exited(2)), "node gpu-fault n2");
  EXPECT_EQ(why(ecc + "\nRuntimeError: Connection closed by peer\n" + exited(1)), "node gpu-fault");
  EXPECT_EQ(why(ecc + "\n" + time_limit), "node gpu-fault");
  EXPECT_EQ(why(ecc + "\n", {.state = "FAILED", .nodes = {"n9"}}), "node gpu-fault n9");
}

TEST(Diagnosis, TheSameErrorEverywhereAccusesNoNode) {
  const std::string mismatch = "Failed to initialize NVML: Driver/library version mismatch\n";
  EXPECT_EQ(
      why(each({0, 1, 2}, [&](int n) { return raised(n, ecc) + exited(n); }), ended("FAILED")),
      "site fault-on-most-nodes");
  EXPECT_EQ(why(each({0, 1, 2, 3}, [&](int) { return std::string(mismatch); }) +
                each({0, 1, 2, 3}, [](int n) { return exited(n); })),
            "site fault-on-most-nodes");
}

TEST(Diagnosis, AJobsMistakeIsANodesOnlyIfTheOthersDidBetter) {
  const auto lacks = [](int n) {
    return fmt::format("{}: slurmstepd: error: execve(): a: No such file or directory\n", n) +
           exited(n, "Exited with exit code 2");
  };
  EXPECT_EQ(why(lacks(2) + each({0, 1, 3}, victim)), "node program-missing-on-node ?n2");
  EXPECT_EQ(why(each({0, 1, 2, 3}, lacks)), "job exit-code");
  EXPECT_EQ(why(lacks(2) + each({0, 1, 3}, [](int n) { return exited(n, "Terminated"); })),
            "node program-missing-on-node ?n2");
  EXPECT_EQ(why(lacks(1) + victim(0)), "job exit-code");
  EXPECT_EQ(why(raised(2, "FileNotFoundError: shard-2") + exited(2) + each({0, 1, 3}, victim)),
            "job exit-code");
}

TEST(Diagnosis, AFullGpuIsTheNodesOnlyIfAStrangerHoldsIt) {
  const auto full = [](const char* holders, const char* own) {
    return raised(2, fmt::format("torch.OutOfMemoryError: CUDA out of memory. GPU 0 has a total "
                                 "capacity of 79.1 GiB of which 9 MiB is free. {}Of the allocated "
                                 "memory {} GiB is allocated by PyTorch",
                                 holders, own)) +
           exited(2) + each({0, 1, 3}, victim);
  };
  const char* one = "Process 5 has 76 GiB memory in use. ";
  EXPECT_EQ(why(full(one, "2.1")), "node gpu-busy ?n2");
  EXPECT_EQ(why(full(one, "75.2")), "job gpu-out-of-memory");
  EXPECT_EQ(why(full("Process 5 has 20 GiB. Process 6 has 20 GiB. Process 7 has 20 GiB. ", "18")),
            "job gpu-out-of-memory");
}

TEST(Diagnosis, WordsThatTheJobSurvivedOrOnlyMentionsProveNothing) {
  for (const std::string& words :
       {raised(2, ecc) + steps(5, 9), lost_link(0, 2) + lost_link(1, 2) + steps(5, 9),
        std::string("2: + grep -c 'fallen off the bus' /var/log/kern.log\n"),
        std::string("2:    12 |   puts(\"GPU has fallen off the bus\")\n"),
        std::string("2: checking for uncorrectable ECC errors\n"),
        std::string("2: found no uncorrectable ECC errors\n"),
        std::string("2: uncorrectable ECC errors: 0\n"),
        std::string("2: the previous job ended with: GPU is lost\n"),
        std::string("2: WARNING: Stale file handle, retrying\n"),
        std::string("2: Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"),
        raised(2, "AssertionError: expected 'GPU is lost' in the output")}) {
    EXPECT_EQ(why(training + words + exited(2), ended("FAILED")), "job exit-code") << words;
    EXPECT_EQ(why(training + words, ended("COMPLETED")), "unknown ") << words;
  }
  EXPECT_EQ(why(training + "2: GPU 0 has fallen off the bus\n" + exited(2)), "node gpu-fault n2");
  EXPECT_EQ(why(training), "unknown ");
}

TEST(Diagnosis, StepsThatADyingProcessFlushesAreNoSurvival) {
  const auto log = training + "2: [rank2]: Traceback (most recent call last):\n2: [rank2]: " + ecc +
                   "\n" + steps(5, 50) + exited(2);
  EXPECT_EQ(why(log), "node gpu-fault n2");
  // The job was restarted, and went on.
  EXPECT_EQ(why(log + steps(50, 60) + raised(1, "KeyError: 1") + exited(1)), "job exit-code");
}

TEST(Diagnosis, BrokenLinksAccuseOnlyTheNodeAtOneEndOfAll) {
  EXPECT_EQ(why(training + lost_link(1, 2) + lost_link(3, 2)), "network link-error n2");
  EXPECT_EQ(why(training + lost_link(1, 2) + lost_link(2, 1)), "network link-error ?n[1-2]");
  EXPECT_EQ(why(training + lost_link(0, 1) + lost_link(2, 3)), "network link-error ?n[0-3]");
  EXPECT_EQ(why(training + lost_link(2, 1) + lost_link(2, 3)), "network link-error ?n[1-3]");
  EXPECT_EQ(why("ssh: connect to host n2 port 22: No route to host\n"), "network link-error");
  auto facts = ended("FAILED");
  facts.aliases = {{"10.0.0.2", "n2"}};
  EXPECT_EQ(why(steps(0, 5) + lost_link(1, 2) + lost_link(3, 2), facts), "network link-error n2");
}

TEST(Diagnosis, TheLinksToAProcessThatDiedAreNotAtFault) {
  const auto links = lost_link(1, 2) + lost_link(3, 2) + exited(1) + exited(3);
  EXPECT_EQ(why(training + raised(2, "KeyError: 1") + links), "job exit-code");
  EXPECT_EQ(why(training + exited(2, "Killed") + links), "unknown killed");
  EXPECT_EQ(why(training + exited(2, "Segmentation fault") + links), "job exit-code");
  EXPECT_EQ(why(training + links + exited(2, "Segmentation fault")), "job exit-code");
  EXPECT_EQ(why(training + links + exited(2, "Killed")), "unknown killed");
  EXPECT_EQ(why(training + links + exited(2, "Out Of Memory")), "job out-of-memory");
  // srun says nothing of a task that exits with 0.
  EXPECT_EQ(why(training + links + exited(0)), "network link-error ?n2");
  EXPECT_EQ(why(training + "2: n2:1:1 [0] out of data, exiting\n" + links), "job rank-late");
}

TEST(Diagnosis, TimeoutsNameTheLateRankAndNeverTheirPrinters) {
  EXPECT_EQ(why(training + each({0, 1, 2, 3}, victim)), "unknown collective-timeout");
  EXPECT_EQ(why(training + timed_out(0, "BROADCAST") + timed_out(1)), "job collective-mismatch");
  const auto others = training + each({1, 2, 3}, victim);
  EXPECT_EQ(why(others + exited(0, "Terminated")), "job rank-late");
  EXPECT_EQ(why(others + "srun: error: Timed out waiting for job step to complete\n"),
            "node node-silent n0");
}

TEST(Diagnosis, AWorkloadThatHangsIsNotTheJobsFault) {
  const auto log =
      "hpclaunch-workload: hung: rank 2 on n2 did not return from allreduce\n" + exited(2);
  auto facts = ended("FAILED");
  EXPECT_EQ(why(log, facts), "unknown workload-failed");
  facts.faults = {{"n3", "the link of eth1 went down", true}};
  EXPECT_EQ(why(log, facts), "network port-down n3");
}

TEST(Diagnosis, ATracebackAloneIsAFailure) {
  EXPECT_EQ(why("Traceback (most recent call last):\n  File \"t.py\"\nValueError: bad\n"),
            "job exit-code");
}

TEST(Diagnosis, SlurmsNoticeNamesNoCulprit) {
  const auto notice = text::replace_all(time_limit, "TIME LIMIT", "NODE FAILURE");
  EXPECT_EQ(why(training + notice), "node node-failure");
  EXPECT_EQ(why(training + "srun: error: Node failure on n3\n" + notice), "node node-failure n3");
  auto facts = ended("NODE_FAIL");
  facts.events = {{"n1", {"Not responding", true, 19'990s}}, {"n2", {"old", true, 5s}, 9s}};
  EXPECT_EQ(why(notice, facts), "node node-failure n1");
  // The job was requeued, and its next start failed by itself.
  EXPECT_EQ(why(raised(2, ecc) + notice + raised(1, "KeyError: 1") + exited(1), ended("FAILED")),
            "job exit-code");
}

TEST(Diagnosis, ARequeuedJobsLastStartCountsWithoutSlurmsRecord) {
  const auto preempted = "start\n" + text::replace_all(time_limit, "TIME LIMIT", "PREEMPTION");
  const auto own = raised(1, "KeyError: 1") + exited(1);
  EXPECT_EQ(why(preempted + "start\n" + own), "job exit-code");
  EXPECT_EQ(why(preempted + "12:41:07 resuming\n" + own), "job exit-code");
  EXPECT_EQ(why(preempted + "12:30:02 saving\n" + own), "site preempted");
  EXPECT_EQ(why(preempted + "start\n"), "site preempted");
}

TEST(Diagnosis, WhatIsKnownOfANodeExplainsVictimsAndNoOwnError) {
  const auto waited = training + each({0, 1, 2, 3}, victim);
  const auto own = training + raised(1, "KeyError: 1") + exited(1) + victim(0);
  auto facts = ended("FAILED");
  facts.faults = {{"n3", "the link of eth1 went down", true}};
  EXPECT_EQ(why(waited, facts), "network port-down n3");
  EXPECT_EQ(why(own, facts), "job exit-code");
  facts = ended("FAILED");
  facts.events = {{"n2", {"NHC: Xid 79", false, 19'000s}}, {"n1", {"maintenance", false, 19'000s}}};
  EXPECT_EQ(why(waited, facts), "node node-found-bad n2");
  EXPECT_EQ(why(own, facts), "job exit-code");
  facts.events = {{"n2", {"Not responding", true, 90'000s}}};
  EXPECT_EQ(why(waited, facts), "unknown collective-timeout");
}

TEST(Diagnosis, AnUnclearErrorThatFollowsOneNodeIsThatNodes) {
  const auto log = raised(2, "RuntimeError: CUDA error: unspecified launch failure") + exited(2);
  auto facts = ended("FAILED");
  facts.earlier = {{"5", "n2", "gpu-error"}};
  EXPECT_EQ(why(log, facts), "unknown gpu-error ?n2");
  facts.earlier.push_back({"6", "n2", "gpu-error"});
  EXPECT_EQ(why(log, facts), "node node-repeats n2");
  facts.earlier.push_back({"4", "n1", "gpu-error"});
  EXPECT_EQ(why(log, facts), "unknown gpu-error ?n2");
}

TEST(Diagnosis, ALongSilenceBeforeTheTimeLimitIsAHang) {
  const auto until = [](const char* minute) {
    return fmt::format("{0}:01 step 1\n{0}:11 step 2\n{0}:21 step 3\n", minute) + time_limit;
  };
  EXPECT_EQ(why(until("12:29")), "job time-limit");
  EXPECT_EQ(why(until("11:05")), "unknown hang");
}

TEST(Diagnosis, EachFileHasItsOwnStepsAndNode) {
  verdict::LogScanner scanner;
  scanner.begin_file("n1.err", "n1");
  scanner.feed(ecc);
  scanner.begin_file("n0.out", "n0");
  scanner.feed(steps(0, 9));
  const auto found = verdict::diagnose(*scanner.finish(), ended("FAILED"));
  EXPECT_EQ(brief(found), "node gpu-fault n1");
  EXPECT_EQ(found.evidence.at(0).file, "n1.err");
}

TEST(Diagnosis, AFloodOfErrorsTakesBoundedRoomAndHidesNoCause) {
  std::string log;
  for (int task = 0; task < 11'000; ++task) log += fmt::format("{}: Broken pipe\n", task);
  const auto signs = scanned(log + std::string(40'000, 'x') + " " + ecc + "\n");
  EXPECT_LT(signs->signs.size(), 11'000);
  const auto found = verdict::diagnose(*signs);
  EXPECT_EQ(found.cause, "gpu-fault");
  EXPECT_THAT(found.evidence.at(0).text, HasSubstr("uncorrectable ECC"));
}

TEST(Diagnosis, SecretsAndControlCodesStayOut) {
  for (const std::string words :
       {"HF_TOKEN=s3cr3t", "--env=A=1,API_KEY=s3cr3t", "--wandb-api-key s3cr3t",
        "{'password': 'a s3cr3t'}", "['--token', 's3cr3t']", "https://me:s3cr3t@host/a",
        "https://host/a?X-Amz-Signature=s3cr3t", "Authorization: Bearer s3cr3ts3cr3t",
        "curl -u me:s3cr3t", "['curl', '-u', 'me:s3cr3t']", "hf_s3cr3tabcdefghijklmnop",
        "s3cr3t0a1b2c3d4e5f60718293a4b5c6d7e8f9", "TOK\x1b[0mEN=s3cr3t"}) {
    const auto found = verdict::diagnose(*scanned("ValueError: \x1b]0;title\a " + words + "\n"));
    EXPECT_THAT(found.evidence.at(0).text,
                testing::AllOf(HasSubstr("[MASKED]"), Not(HasSubstr("s3cr3t")),
                               Not(HasSubstr("\x1b")), Not(HasSubstr("\a"))));
  }
  for (const std::string words : {"KeyError: 'tokenizer' max_tokens=5", "10.0.0.2<4711> status=12"})
    EXPECT_EQ(verdict::safe_to_show(words), words);
}

constexpr const char* site_file = R"(causes:
  fan:
    owner: node
    match: 'FAN \d stopped$'
    meaning: a fan stopped
    next_step: call the vendor
  monitor: {owner: network, match: '^monitor: (?P<node>\S+) flaps', retry: false}
)";

TEST(SiteCauses, AreFoundAsTheBuiltInOnesAre) {
  const TempDir dir;
  const auto causes = load_causes(write_file(dir / "causes.yaml", site_file));
  const auto facts = ended("FAILED");
  EXPECT_EQ(why("1: FAN 2 stopped\n" + exited(1), facts, causes), "node fan n1");
  EXPECT_EQ(why("1: FAN 2 stopped\n" + steps(0, 5) + exited(1), facts, causes), "job exit-code");
  EXPECT_EQ(why("0: monitor: n3 flaps\n" + victim(0), facts, causes), "network monitor n3");
  EXPECT_EQ(why("0: monitor: other flaps\n" + victim(0), facts, causes), "network monitor");
  const auto cluster = load_cluster(write_file(dir / "c.yaml", "causes: causes.yaml\n"));
  EXPECT_EQ(cluster.causes.at(1).retry, false);
  EXPECT_EQ(load_cluster(write_file(dir / "c.yaml", site_file)).causes.at(0).match,
            "FAN \\d stopped$");
}

TEST(SiteCauses, AMistakeIsNamedWithItsPlace) {
  const TempDir dir;
  for (const auto& [cause, words] : std::map<std::string, std::string>{
           {"a: {owner: node}", "has no match"},
           {"a: {owner: nod, match: x}", "did you mean \"node\""},
           {"a: {owner: node, match: '(?=x)'}", "not a regex"},
           {"a: {owner: node, match: 'x|'}", "blank line"},
           {"a: {owner: job, match: x, retry: true}", "only a fault of the cluster"},
           {"a b: {owner: job, match: x}", "no id"}}) {
    const auto file = write_file(dir / "causes.yaml", "causes:\n  " + cause + "\n");
    EXPECT_THAT([&] { load_causes(file); }, testing::ThrowsMessage<InputError>(testing::AllOf(
                                                HasSubstr("causes.yaml:2"), HasSubstr(words))));
  }
}

Outcome judged(const std::string& log, int code, const std::vector<SiteCause>& causes = {}) {
  return verdict::judge({},
                        {.slurm = SlurmJob{.id = "7", .state = code == 0 ? "COMPLETED" : "FAILED"},
                         .started = Started{"7", "n[0-3]"},
                         .end = End{.exit_code = code},
                         .log_tail = log,
                         .signs = scanned(log, causes)});
}

TEST(DiagnosisInASuite, GivesTheCauseAndTheRetryAndKeepsTheVerdict) {
  const auto log = training + lost_link(1, 2) + lost_link(3, 2) + timed_out(1) +
                   std::string(30, '\n') + exited(1);
  const auto outcome = judged(log, 1);
  EXPECT_EQ(outcome.verdict, Verdict::failed);
  EXPECT_EQ(outcome.cause, "link-error");
  EXPECT_EQ(outcome.suspect_nodes, std::vector<std::string>{"n2"});
  EXPECT_TRUE(outcome.retryable);
  EXPECT_THAT(outcome.log_excerpt, HasSubstr(lost_link(3, 2)));
  EXPECT_FALSE(judged(ecc + "\n" + exited(0), 1).retryable);
  EXPECT_EQ(judged(log, 0).verdict, Verdict::passed);
  EXPECT_FALSE(judged(raised(1, "OSError: Disk quota exceeded") + exited(1), 1).retryable);
}

TEST(DiagnosisInASuite, ShowsASitesCauseInTheReport) {
  const auto outcome = judged("1: FAN 2 stopped\n" + exited(1), 1,
                              {{"fan", Owner::node, "FAN", "a fan stopped", "call the vendor"}});
  EXPECT_EQ(outcome.cause, "fan");
  EXPECT_TRUE(outcome.retryable);
  EXPECT_THAT(to_text(Report{.run = "r", .jobs = {{"a", false, {outcome}}}}, {}, {.columns = 500}),
              testing::AllOf(HasSubstr("a fan stopped, on n1; call the vendor"),
                             Not(HasSubstr("look at the code"))));
}

}  // namespace
}  // namespace hpclaunch::test
