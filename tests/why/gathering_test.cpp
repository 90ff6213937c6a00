// The decisions in gathering what is known of a job, with no cluster.
#include <fmt/format.h>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "e2e/harness.hpp"
#include "slurm/events.hpp"
#include "why/counters.hpp"
#include "why/job_choice.hpp"
#include "why/log_names.hpp"
#include "why/own_jobs.hpp"
#include "why/submit_line.hpp"

namespace hpclaunch::test {
namespace {

using std::chrono::days;
using std::chrono::seconds;

/// A row of sacct, for a start that began as it was submitted and took 10 s.
std::string sacct_row(const std::string& id, const std::string& raw_id, const std::string& state,
                      const std::string& nodes, int start, const std::string& user = "ann") {
  return text::replace_all(fmt::format("{}|{}|{}|None|p|{}|0:0|0:0|0:10|{}|{}|{}|{}|/w|train\n", id,
                                       raw_id, state, nodes, user, start, start, start + 10),
                           "|", "|~|");
}

slurm::JobLookup lookup_of(const std::string& sacct, const std::string& squeue = "") {
  return slurm::read_job(shell::Reply(
      {{"squeue", "0", text::replace_all(squeue, "|", "|~|")}, {"sacct", "0", sacct}}));
}

TEST(JobRecord, AnOlderJobWithTheSameIdIsLeftOut) {
  const auto lookup = lookup_of(sacct_row("7", "7", "NODE_FAIL", "n1", 100) +
                                sacct_row("7_1", "8", "FAILED", "n3", 200, "bob") +
                                sacct_row("7", "7", "COMPLETED", "n2", 900'000));
  ASSERT_THAT(lookup.jobs, ElementsAre(SizeIs(1)));
  EXPECT_EQ(lookup.jobs[0][0].job.nodes, "n2");
}

TEST(JobRecord, ARequeuedJobIsExplainedByItsLastStartThatFailed) {
  const auto first = sacct_row("7", "7", "NODE_FAIL", "n[1-2]", 100);
  const auto running = why::choose_start(
      lookup_of(
          first,
          "7|7|RUNNING|None|p|n[2-3]|0|0|0:05|ann|110|130|9999|/w|/w/a.sub|/w/o|/w/o|1|train|")
          .jobs);
  EXPECT_EQ(running.start.job.state, "NODE_FAIL");
  EXPECT_TRUE(running.is_requeued);
  EXPECT_FALSE(running.last.ended.has_value());

  const auto failed =
      why::choose_start(lookup_of(first + sacct_row("7", "7", "FAILED", "n3", 110)).jobs);
  EXPECT_EQ(failed.start.job.nodes, "n3");
  EXPECT_FALSE(failed.is_requeued);
  EXPECT_THAT(failed.notes, ElementsAre(HasSubstr("NODE_FAIL on n[1-2]")));
}

TEST(JobRecord, AnArrayIsExplainedByTheFirstTaskThatFailedByItself) {
  const auto choice =
      why::choose_start(lookup_of(sacct_row("7_1", "8", "COMPLETED", "n1", 100) +
                                  sacct_row("7_2", "9", "CANCELLED by 5", "n2", 100) +
                                  sacct_row("7_3", "10", "FAILED", "n2", 300) +
                                  sacct_row("7_10", "11", "TIMEOUT", "n2", 200) +
                                  sacct_row("7_[11-20]", "7", "PENDING", "None assigned", 100))
                            .jobs);
  EXPECT_EQ(choice.start.job.id, "7_10");
  EXPECT_THAT(choice.notes,
              ElementsAre("3 tasks of this array failed so far, all on n2: 7_2, 7_3, 7_10"));
}

TEST(JobRecord, AHeterogeneousJobHasTheNodesAndTheFaultOfEveryComponent) {
  const auto later = sacct_row("7+1", "8", "NODE_FAIL", "n[2-3]", 100);
  EXPECT_EQ(lookup_of(later).leader, "7");
  const auto whole = lookup_of(sacct_row("7+0", "7", "CANCELLED", "n1", 100) + later);
  ASSERT_THAT(whole.jobs, ElementsAre(SizeIs(1)));
  EXPECT_EQ(whole.jobs[0][0].job.nodes, "n1,n[2-3]");
  EXPECT_EQ(whole.jobs[0][0].job.state, "NODE_FAIL");
}

TEST(JobRecord, OnlyTroubleCountsAsAnOutage) {
  const auto outages = slurm::read_outages(shell::Reply({{"outages", "0",
                                                          "c||1|Unknown||Cluster Registered TRES\n"
                                                          "c|n1|5|9|IDLE~|Powered down\n"
                                                          "c|n2|5|Unknown|DRAIN|ecc | ticket 4\n"
                                                          "c|n3|5|9|DOWN*|Not responding\n"}}))
                           .value_or(slurm::Outages{})
                           .all;
  ASSERT_THAT(outages, SizeIs(2));
  EXPECT_EQ(outages[0].trouble.reason, "ecc | ticket 4");
  EXPECT_FALSE(outages[0].trouble.is_down || outages[0].until);
  EXPECT_TRUE(outages[1].trouble.is_down && outages[1].until == seconds(9));
}

TEST(JobRecord, AnAddressThatSeveralNodesHaveNamesNone) {
  const shell::Reply reply(
      {{"node-details", "0",
        "NodeName=n1 NodeAddr=10.0.0.1 NodeHostName=a1\nNodeName=n2 NodeAddr=n2 NodeHostName=a2\n"},
       {"hosts", "0", "10.1.0.2   a2-ib0.site\n10.1.0.9 n2-spare\n127.0.1.1 n1\n"}});
  const std::map<std::string, std::string> expected{{"10.0.0.1", "n1"},    {"10.2.0.1", "n1"},
                                                    {"a1", "n1"},          {"a2", "n2"},
                                                    {"a2-ib0.site", "n2"}, {"10.1.0.2", "n2"}};
  EXPECT_EQ(
      slurm::read_node_aliases(reply, {{"n1", {"172.17.0.1", "10.2.0.1"}}, {"n2", {"172.17.0.1"}}}),
      expected);
}

slurm::JobStart start_of(const std::string& id) {
  return {.job = {.id = id, .name = "a*", .nodes = "n[4-5]"},
          .raw_id = "9",
          .user = "ann",
          .workdir = "/w"};
}

Words globs_of(const slurm::JobStart& start, const slurm::JobDetails& details) {
  return map_each(why::log_names(start, details), [](const why::LogName& name) {
    return name.glob + (name.node.empty() ? "" : " of " + name.node);
  });
}

TEST(LogNames, PatternsAreFilledInAsSlurmDoes) {
  auto task = start_of("7_2");
  task.output = "%x-%u-%A_%3a-%j-%N-100%%-%q";
  task.error = R"(/e/\%j\\)";
  EXPECT_THAT(globs_of(task, {}), ElementsAre(R"(/w/a\*-ann-7_002-9-n4-100%-%q)", R"(/e/%j\\)"));
  task.output = task.error = "/w/slurm-9.out";
  EXPECT_THAT(globs_of(task, {}), ElementsAre("/w/slurm-7_2.out"));
}

TEST(LogNames, AForgottenJobsComeFromItsCommandLineAndThenItsScript) {
  const auto job = start_of("9");
  const std::string script = "#!/bin/sh\n#SBATCH -o logs/%j.out\n#SBATCH --error=e\n";
  EXPECT_THAT(globs_of(job, {.submit_line = "sbatch --exclusive a.sub --output ckpt"}),
              ElementsAre("/w/slurm-9.out"));
  EXPECT_THAT(globs_of(job, {.submit_line = "/bin/sbatch -e %j.err a.sub", .script = script}),
              ElementsAre("/w/logs/9.out", "/w/9.err"));
  EXPECT_THAT(
      globs_of(job, {.steps = {{{.id = "3", .nodes = "n[4-5]"}, 2, "srun -l -o %J.%N.%t x"}},
                     .submit_line = "salloc -N2"}),
      ElementsAre("/w/9.3.n4.[0-9]* of n4", "/w/9.3.n5.[0-9]* of n5"));
}

std::string resubmit_of(const std::string& line, const std::string& script = "",
                        const std::string& id = "9") {
  return why::resubmit_command(start_of(id), {.submit_line = line, .script = script}, true, {"n4"});
}

TEST(Resubmit, KeepsTheOptionsAndAddsToWhatWasExcluded) {
  EXPECT_EQ(resubmit_of("/usr/bin/sbatch -N 2 --exclusive -d afterok:3 a.sub $(x);y",
                        "#!/bin/sh\n#SBATCH -x n5\n"),
            "cd /w && sbatch '--exclude=n[4-5]' -N2 --exclusive a.sub '$(x);y'");
  EXPECT_EQ(resubmit_of("sbatch -a 1-9 -w n4,n6 -D sub /s/a.sub", "", "7_2"),
            "cd /w && sbatch --exclude=n4 --nodelist=n6 --nodes=2 --array=2 --chdir=. /s/a.sub");
  EXPECT_EQ(resubmit_of("sbatch --wrap=srun a -v; b",
                        "#!/bin/sh\n# This script was created by sbatch --wrap.\n\nsrun a -v; b\n"),
            "cd /w && sbatch --exclude=n4 --wrap 'srun a -v; b'");
}

TEST(Resubmit, GivesNoCommandThatMayDifferFromTheUsers) {
  for (const char* line : {"", "srun -N2 a", "sbatch --wrap srun a -N2", "sbatch a.sub \033[2J"})
    EXPECT_EQ(resubmit_of(line), "") << line;
  EXPECT_EQ(resubmit_of("sbatch a.sub", "#!/bin/sh\n#SBATCH -w n4\n"), "");
  auto known = start_of("9");
  known.script_path = "/w/a.sub";
  EXPECT_EQ(why::resubmit_command(known, {.submit_line = "sbatch -J my job a.sub"}, true, {}), "");
}

/// A job on n1 to n4 that ran for the hour before the nodes were read.
class Counters : public testing::Test {
 protected:
  void read(const std::vector<std::int64_t>& counts, const char* values = "") {
    readings.clear();
    for (const auto count : counts) {
      const auto node = fmt::format("n{}", readings.size() + 1);
      const auto document =
          fmt::format(R"({{"schema": 1, "node": "{}", "seconds": 1, "findings": [], )"
                      R"("parts": [{{"kind": "rdma", "name": "ib0", "values": {{{}}}, )"
                      R"("counters": {{"link_downed": {}, "symbol_error": 7}}}}]}})",
                      node, values, count);
      readings.push_back(why::read_node_reading(document, now).value_or(why::NodeReading{}));
      past[node].booted = now - days(100);
    }
  }

  void remember(const std::string& node, std::int64_t count, days age) {
    past[node].counters = {node, now - age, {{"ib0", {{"link_downed", count}}}}};
  }

  /// The nodes with faults, a bar, and the nodes with doubts.
  [[nodiscard]] std::string compared() const {
    const auto found = why::compare_counters(readings, past, facts, from_log);
    std::string nodes;
    for (const auto& fault : found.faults) nodes += fault.node;
    nodes += "|";
    for (const auto& doubt : found.doubts) nodes += doubt.node;
    return nodes;
  }

  std::chrono::system_clock::time_point now{days(1000)};
  verdict::JobFacts facts{.nodes = {"n1", "n2", "n3", "n4"},
                          .started = days(1000) - seconds(3600),
                          .ended = days(1000) - seconds(5)};
  verdict::Diagnosis from_log{Owner::network, "link-error"};
  std::vector<why::NodeReading> readings;
  std::map<std::string, why::NodePast> past;
};

TEST_F(Counters, ARiseSinceARecentReadingIsAFaultAndAnOldCountIsNot) {
  read({9, 0, 1, 0});
  remember("n1", 9, days(1));
  remember("n3", 0, days(1));
  EXPECT_EQ(compared(), "n3|");
  remember("n3", 0, days(30));
  EXPECT_EQ(compared(), "|n3");
  past["n3"].booted = now;
  EXPECT_EQ(compared(), "|");
}

TEST_F(Counters, ARiseThatThisJobDoesNotExplainIsKeptForTheNext) {
  read({9, 0, 1, 0});
  remember("n1", 9, days(1));
  remember("n3", 0, days(1));
  const auto stored = [&](const std::vector<verdict::NodeFault>& faults) {
    std::string nodes;
    for (const auto& kept : why::readings_to_store(readings, past, faults))
      nodes += kept.counters.node;
    return nodes;
  };
  EXPECT_EQ(stored({}), "n1n2n4");
  EXPECT_EQ(stored({{"n3", why::link_went_down, true}}), "n1n2n3n4");
  past["n3"].booted = now;
  EXPECT_EQ(stored({}), "n1n2n3n4");
}

TEST_F(Counters, WithNoReadingANodeThatDiffersIsAtFaultOnlyIfItBootedLately) {
  read({1, 1, 2, 1});
  EXPECT_EQ(compared(), "|n3");
  past["n3"].booted = now - days(2);
  EXPECT_EQ(compared(), "n3|");
  past["n3"].was_suspected = true;
  EXPECT_EQ(compared(), "|n3");
  read({1, 2});
  EXPECT_EQ(compared(), "|");
}

TEST_F(Counters, ARiseOnSeveralNodesOrOnASparePortAccusesNone) {
  read({0, 0, 1, 0, 1});
  remember("n3", 0, days(1));
  remember("n5", 0, days(1));
  EXPECT_EQ(compared(), "|n3");
  read({0, 0, 1, 0}, R"("link": "down")");
  EXPECT_EQ(compared(), "|");
}

TEST_F(Counters, ALinkThatIsUpAgainIsAtFaultOnlyIfTheFailureFitsIt) {
  read({0, 0, 1, 0});
  remember("n3", 0, days(1));
  for (const auto& other : {verdict::Diagnosis{Owner::job, "time-limit"},
                            {Owner::job, "collective-mismatch"},
                            {Owner::unknown, "cancelled"},
                            {Owner::node, "file-missing-on-node"},
                            {Owner::unknown, "collective-timeout"}}) {
    from_log = other;
    EXPECT_EQ(compared(), "|n3") << other.cause;
  }
  readings[2].down_parts = {"ib0"};
  EXPECT_EQ(compared(), "n3|");
  readings[2].down_parts = {};
  from_log = {Owner::network, "link-error"};
  facts.nodes = {"n3"};
  EXPECT_EQ(compared(), "|n3");
}

TEST_F(Counters, TimeOutsAloneFitAnEthernetLinkOnlyIfTcpLostPackets) {
  read({0, 0, 0, 0});
  for (auto& reading : readings) {
    auto& counters = reading.counters;
    counters.parts = {{"", {{"tcp_timeouts", 40}}}, {"eth0", {{"carrier_down_count", 1}}}};
    past[counters.node].counters = {counters.node, now - days(1), counters.parts};
  }
  from_log = {Owner::unknown, "collective-timeout"};
  readings[2].counters.parts["eth0"]["carrier_down_count"] = 2;
  EXPECT_EQ(compared(), "|n3") << "a deadlock, after the cable was reseated";
  readings[1].counters.parts[""]["tcp_timeouts"] = 43;
  EXPECT_EQ(compared(), "n3|");
  past["n3"].taken_out = now - days(2);
  EXPECT_EQ(compared(), "n3|");
  past["n3"].taken_out = now - seconds(7200);
  EXPECT_EQ(compared(), "|n3") << "it may have been repaired";
}

TEST(JobRecord, TheFailedTestOfANodeCheckIsLeftToThatCheck) {
  Explanation answer;
  why::apply_outcome(answer,
                     {.verdict = Verdict::failed, .reason = "killed", .suspect_nodes = {"n1"}});
  why::refer_to_check(answer, "night 1");
  EXPECT_EQ(answer.exit_code(), 1);
  EXPECT_THAT(answer.nodes_to_test, IsEmpty());
  EXPECT_THAT(answer.next_step, testing::EndsWith("hpclaunch report 'night 1'"));
}

TEST(WhyLog, ExitsWithZeroOnlyForALogThatItReadAndThatShowsNoFailure) {
  const TempDir dir;
  const auto why = [&](const std::string& content) {
    return Process({cli_path(), "why", "--log", write_file(dir / "log", content)}).finish();
  };
  EXPECT_EQ(why("step 1 loss 2.5\ndone\n").code, 0);
  EXPECT_EQ(why("").code, 3);
  EXPECT_EQ(why("\x7f\x02\x91\x01q\x14\xe0\n").code, 3);
  EXPECT_THAT(why("\037\213\010").err, HasSubstr("compressed"));
  EXPECT_EQ(Process({cli_path(), "why", "--log", dir.path()}).finish().code, 2);
  EXPECT_EQ(Process({cli_path(), "why", "--log", dir / "log", "--json", dir / "log"}).finish().code,
            2);
}

TEST(WhyLog, ReadsSeveralFilesAndStandardInputAsOneJobs) {
  const TempDir dir;
  const auto answer =
      Process({"bash", "-c",
               R"(echo 'srun: error: Node failure on n7' | "$0" why --log - "$1" "${@:2}")",
               cli_path(), write_file(dir / "out", "step 1\n"), "--json", dir / "json"})
          .finish();
  EXPECT_EQ(answer.code, 1) << answer;
  EXPECT_THAT(answer.out, AllOf(HasSubstr("node, at n7"), HasSubstr("--exclude=n7")));
  EXPECT_THAT(Json::parse(read_file(dir / "json")).at("logs"), SizeIs(2));
}

}  // namespace
}  // namespace hpclaunch::test
