// The record, from files in a run_dir and stand-ins for Slurm's commands.
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

#include "base/containers.hpp"
#include "e2e/harness.hpp"
#include "fleet/check_report.hpp"
#include "fleet/unix_time.hpp"
#include "history/nights.hpp"
#include "hpclaunch/formats.hpp"
#include "support/schema.hpp"

namespace hpclaunch::test {
namespace {

namespace fs = std::filesystem;
using std::chrono::days;
using std::chrono::hours;

class Record : public Nights {
 protected:
  Record() {
    host->prefix = {"env", "XDG_CACHE_HOME=" + (folder / "home").string()};
    stand_in("sinfo",
             "for n in 1 2 3 4; do echo \"~node|n$n|h$n|idle|8|1|gpu:8|x|p|up|1|1|none\"; done");
    for (const char* command : {"sbatch", "squeue", "scontrol", "sacctmgr"}) stand_in(command, "");
    stand_in("sacct", "echo 'Slurm accounting storage is disabled'; exit 1");
  }
  void TearDown() override { local_host()->run({.argv = {"chmod", "-R", "u+rwX", root}}); }

  void stand_in(const std::string& command, const std::string& script) const {
    write_program(folder / "bin" / command, "#!/bin/bash\n" + script + "\n");
  }
  /// sacct then lists `rows` whatever it is asked, and notes each start time in the file `asked`.
  void keep_accounts() const {
    stand_in("sacct", fmt::format(R"(echo "${{*: -3:1}}" >>'{0}/asked'; d=${{*: -4:1}}
sed "s/|/${{d#*=}}/g; s/BAR/|/g; s/BREAK/\n/" '{0}/rows')",
                                  folder.path().string()));
    write_file(folder / "rows", rows);
  }
  void add_row(hours age, const std::string& state, const std::string& nodes,
               const std::string& name) {
    const auto end = fleet::unix_time(now - age);
    rows += fmt::format("{}|{}|{}|{}|ann|p|{}|{}\n", ++last_job, end - 60, end, state, nodes, name);
  }

  /// A check in which all four nodes are healthy.
  [[nodiscard]] NodeReport check(hours age, double speed = 50) const {
    NodeReport report{.run = fmt::format("c{}", age.count()),
                      .cluster = site.name,
                      .created = now - age,
                      .types = {{"t", "m", {{"busbw", speed}, {"hbm", 3000}}}}};
    for (const std::string node : {"n1", "n2", "n3", "n4"}) {
      report.nodes.push_back({.name = node,
                              .verdict = NodeVerdict::healthy,
                              .type = "t",
                              .metrics = {{"busbw", speed}}});
      report.parts.push_back({node, "GPU 0", node + "-a", "", {{"hbm", 3000}}});
      report.parts.push_back({node, "GPU 1", node + "-b", "", {{"hbm", 2900}}});
    }
    return report;
  }
  void store(const NodeReport& report, const std::string& file = "report.json") const {
    write_file(root / ".checks" / report.run / "check.json", "{}");
    write_file(root / ".checks" / report.run / "round1-results.json", "{}");
    write_file(root / ".checks" / report.run / file, to_json(report));
  }

  void store_unjudged(const NodeReport& report) const {
    store(report);
    auto json = Json::parse(to_json(report));
    json["unjudged"] = map_each(report.nodes, [](const auto& node) { return node.name; });
    write_file(root / ".checks" / report.run / "report.json", json.dump());
  }

  [[nodiscard]] NodeRecords read() const { return read_node_records(site, {.period = days(60)}); }
  [[nodiscard]] NodeRecord of(const std::string& node) const { return *read().find(node); }
  /// All but the time of reading.
  [[nodiscard]] std::string document() const {
    auto records = read();
    records.created = now;
    return to_json(records);
  }
  void expect_same_without_cache() const {
    const auto cached = document();
    fs::remove_all(root / ".nodes/cache");
    EXPECT_EQ(document(), cached);
  }

  const std::chrono::system_clock::time_point now =
      std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  std::string rows;
  int last_job = 100;
};

TEST_F(Record, WithNothingStoredEveryNodeIsUncheckedAndNothingIsWritten) {
  const auto records = read();
  EXPECT_THAT(to_text(records),
              AllOf(HasSubstr("4 nodes: 4 unchecked"), HasSubstr("keeps no accounts")));
  EXPECT_EQ(records.exit_code(), 0);
  EXPECT_FALSE(fs::exists(root));
}

TEST_F(Record, ChecksGiveVerdictsTrendsSwapsCountersAndUsualValues) {
  for (int day = 11; day >= 1; --day) {
    auto report = check(days(day));
    if (day <= 3) report.nodes[0].metrics["busbw"] = 45;
    if (day <= 5) report.parts[3].serial = "new";
    if (day <= 2) {
      // GPU 0 has fallen off the bus, and the other has its number.
      report.parts[5].name = "GPU 0";
      report.parts.erase(report.parts.begin() + 4);
      report.nodes[2] = {"n3", NodeVerdict::failed, "GPU 0 is lost", "t"};
    }
    report.nodes[1].counters = {{"eth0", {{"link_downed", 12 - day}}}};
    if (day == 1) report.nodes[3].verdict = NodeVerdict::untested;
    store(report);
  }
  auto drill = check(hours(2), 1);
  drill.injected = {"slow:node=n1"};
  store(drill);
  auto foreign = check(hours(1), 1);
  foreign.cluster = "another";
  store(foreign);

  const auto records = read();
  EXPECT_EQ(records.checks, 11);
  EXPECT_EQ(records.nodes.front().name, "n3");
  EXPECT_EQ(records.nodes_to_avoid().to_string(), "n3");
  EXPECT_THAT(records.find("n3")->swaps, IsEmpty());
  const auto& trend = records.find("n1")->trends.at("busbw");
  EXPECT_NEAR(trend.change.value_or(0), -0.1, 1e-9);
  EXPECT_EQ(trend.usual, 50);
  EXPECT_EQ(records.find("n4")->checks.front().run, "c48");
  EXPECT_EQ(records.types.at(0).type.metrics.at("hbm"), 2900);
  EXPECT_EQ(records.types.at(0).nodes.at("busbw"), 4);
  EXPECT_THAT(to_text(records),
              AllOf(HasSubstr("failed: GPU 0 is lost"), HasSubstr("fallen by 10%")));
  EXPECT_THAT(to_text(read_node_records(site, {.nodes = {"n2"}, .use_accounting = false})),
              AllOf(HasSubstr("GPU 1: new in place of n2-b"), HasSubstr("eth0 link_downed 11")));

  store_counters(
      site, {{"n2", now - days(2), {{"eth0", {{"link_downed", 1}}}}}, {"n1", now, {{"eth0", {}}}}});
  store_traced_failure(site, {"7", now, "link", "its link fell", {"n1"}});
  EXPECT_EQ(of("n2").counters.value_or(NodeCounters()).parts["eth0"]["link_downed"], 11);
  EXPECT_EQ(of("n1").counters.value_or(NodeCounters()).time, now);
  EXPECT_EQ(schema_mistakes("node-records", document()), "");
}

TEST_F(Record, AValueThatIsNotFiniteDoesNotMakeAReportUnreadable) {
  auto report = check(hours(1));
  report.nodes[0].metrics["odd"] = report.parts[0].metrics["odd"] = INFINITY;
  store(report);
  EXPECT_THAT(of("n1").trends, ElementsAre(testing::Key("busbw"), testing::Key("hbm")));
  const auto stored = fleet::stored_report_from(Json::parse(to_json(report))).report;
  EXPECT_EQ(to_json(stored), to_json(check(hours(1))));
}

TEST_F(Record, ATracedFailureMakesItsNodesSuspectedUntilACheckPasses) {
  store(check(hours(9)));
  store_traced_failure(site,
                       {"7", now - hours(5), "link", "\x1b[31ma link fell", {"n3"}, {"n2"}, "n1"});
  auto records = read();
  EXPECT_THAT(map_each(records.nodes, [](const auto& node) { return node.needs_check; }),
              ElementsAre(true, true, false, false));
  EXPECT_EQ(records.nodes[0].reason, "job 7 failed because of it: a link fell");
  EXPECT_EQ(records.nodes[0].name, "n3");
  EXPECT_EQ(records.find("n1")->status, NodeStatus::ok);
  EXPECT_THAT(records.find("n1")->traced, SizeIs(1));
  EXPECT_EQ(records.find("n2")->status, NodeStatus::ok) << "it is only one to test";
  EXPECT_THAT(to_text(records, {.columns = 200}),
              HasSubstr("due for a check, since job 7 may have"));
  records.nodes[0].slurm_state = "drained";
  EXPECT_THAT(to_text(records), HasSubstr("check-nodes --retest --nodelist n3\n"));

  store(check(hours(1)));
  records = read();
  EXPECT_EQ(records.exit_code(), 0);
  EXPECT_THAT(to_text(records, {.columns = 200}), HasSubstr("passed a check after job 7 failed"));
  store_traced_failure(site, {"7", now - hours(5)});
  EXPECT_THAT(of("n3").traced, IsEmpty());
}

TEST_F(Record, OnlyAJudgementOfANodeChangesItsStatus) {
  auto first = check(hours(30));
  first.nodes[0] = {"n1", NodeVerdict::slow, "half speed", "t"};
  first.nodes[3].verdict = NodeVerdict::untested;
  store(first);
  store_traced_failure(site, {"7", now - hours(29), "link", "a link fell", {"n3"}});
  const auto statuses = [&] {
    std::string all;
    for (const auto& node : read().nodes)
      all += fmt::format("{} {} {}; ", node.name, to_string(node.status), node.reason);
    return all;
  };
  const auto before = statuses();
  ASSERT_EQ(before,
            "n1 bad half speed; n3 suspected job 7 failed because of it: a link fell; "
            "n4 unchecked ; n2 ok ; ");
  for (int age = 20; age > 10; --age) {
    auto cut_short = check(hours(age));
    for (auto& node : cut_short.nodes)
      node.verdict = age % 2 == 0 ? NodeVerdict::inconclusive : NodeVerdict::healthy;
    store_unjudged(cut_short);
  }
  EXPECT_EQ(statuses(), before);
  EXPECT_THAT(to_text(read()), testing::ContainsRegex("n4 +unchecked +never"));
  expect_same_without_cache();

  // A doubt clears nothing.
  auto doubtful = check(hours(5));
  for (auto& node : doubtful.nodes) node = {node.name, NodeVerdict::inconclusive, "odd", "t"};
  store(doubtful);
  EXPECT_THAT(statuses(), AllOf(HasSubstr("n1 bad half speed"), HasSubstr("n3 suspected job 7"),
                                HasSubstr("n2 suspected its last check")));
}

TEST_F(Record, AQuickCheckDoesNotClearWhatOnlyADeeperOneCanFind) {
  auto deep = check(hours(40));
  deep.level = CheckLevel::standard;
  deep.nodes[0].verdict = deep.nodes[0].by_test["gemm"] = NodeVerdict::wrong;
  deep.nodes[1].verdict = deep.nodes[1].by_test["pairs"] = NodeVerdict::slow;
  store(deep);
  for (int age = 30; age > 20; --age) store(check(hours(age)));
  EXPECT_EQ(read().nodes_to_avoid().to_string(), "n1");
  deep = check(hours(20));
  deep.level = CheckLevel::standard;
  store(deep);
  for (int age = 19; age > 9; --age) store(check(hours(age)));
  EXPECT_EQ(read().exit_code(), 0);
}

TEST_F(Record, WithoutAccountingStoredRunsCountAndPruningLosesNothing) {
  night({{"train", {.exit_code = 1, .nodes = "n[1-2]"}}});
  night({{"train", {.nodes = "n3", .state = "NODE_FAIL"}}});
  const auto unfinished = begin().name();
  EXPECT_EQ(read().jobs, 2);
  finish(unfinished, {{"train", {.metrics = {{"rate", 1}}, .nodes = "n1"}}});
  const auto records = read();
  EXPECT_FALSE(records.has_accounting);
  EXPECT_EQ(records.find("n1")->share.jobs, 2);
  EXPECT_EQ(records.find("n1")->share.failed_jobs, 1);
  EXPECT_EQ(records.find("n1")->status, NodeStatus::unchecked);
  EXPECT_EQ(records.find("n3")->status, NodeStatus::suspected);

  const auto before = document();
  EXPECT_THAT(prune({site}, {.older_than = hours(0)}), SizeIs(3));
  remove_caches();
  fs::remove_all(root / ".nodes/cache");
  EXPECT_EQ(document(), before);
  fs::remove_all(root / "n2");
  EXPECT_EQ(of("n3").status, NodeStatus::unchecked);
}

TEST_F(Record, TheCacheFollowsTheChecksAsTheyComeAndGo) {
  for (int day = 2; day <= 24; day += 2) store(check(days(day), 50 + day));
  static_cast<void>(read());
  store(check(days(5), 70));
  store(check(days(1), 40), "round1-report.json");
  EXPECT_EQ(of("n1").trends.at("busbw").points.back().value, 40);
  expect_same_without_cache();
  store(check(days(1), 41));
  EXPECT_EQ(of("n1").trends.at("busbw").points.back().value, 41);
  for (const char* gone : {"c576", "c96"}) {
    fs::remove_all(root / ".checks" / gone);
    expect_same_without_cache();
  }
  write_file(root / ".checks/c48/report.json", "{\"schema\":");
  EXPECT_THAT(read().notes, testing::Contains(HasSubstr("1 check cannot be read")));
  EXPECT_EQ(read().checks, 11);
}

TEST_F(Record, ACacheIsUsedOnlyWhenItIsWholeAndOurOwn) {
  store(check(hours(1), 50));
  const auto first = document();
  // With the same size and time, the new value shows only if the report is read again.
  const auto report = root / ".checks/c1/report.json";
  const auto time = fs::last_write_time(report);
  store(check(hours(1), 60));
  fs::last_write_time(report, time);
  EXPECT_EQ(document(), first);

  const auto file = fs::directory_iterator(root / ".nodes/cache")->path();
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const auto whole = read_file(file);
  auto flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const auto& damaged : {flipped, whole.substr(0, whole.size() - 1), std::string()}) {
    write_file(file, damaged);
    EXPECT_EQ(of("n1").trends.at("busbw").points.back().value, 60);
  }
  fs::remove(file);
  fs::create_symlink(write_file(folder / "another's", whole), file);
  EXPECT_EQ(of("n1").trends.at("busbw").points.back().value, 60);
  EXPECT_EQ(read_file(folder / "another's"), whole);
}

TEST_F(Record, AUserWhoMayNotWriteOrReadAllIsToldAndHasACacheAtHome) {
  if (geteuid() == 0)
    host->prefix.insert(host->prefix.end(),
                        {"setpriv", "--bounding-set=-dac_override,-dac_read_search"});
  store(check(hours(2)));
  store(check(hours(1)));
  fs::permissions(root / ".checks/c1", fs::perms::none);
  fs::permissions(root, static_cast<fs::perms>(0555));
  const auto records = read();
  EXPECT_EQ(records.checks, 1);
  EXPECT_THAT(records.notes, testing::Contains(HasSubstr("1 folder of runs and checks cannot be")));
  EXPECT_FALSE(fs::is_empty(folder / "home/hpclaunch/nodes"));
  EXPECT_THAT(error_of([&] {
                store_traced_failure(site, {"7", now, "", "", {"n1"}});
              }),
              HasSubstr("cannot write in"));
}

TEST_F(Record, AccountingNamesANodeThatPassesChecksAndIsFetchedOnce) {
  store(check(days(40)));
  for (int program = 0; program < 8; ++program) {
    for (int node = 1; node <= 4; ++node) {
      add_row(days(35 - 4 * program) - hours(node), node == 3 ? "FAILED" : "CANCELLED by 5",
              fmt::format("n{}", node), std::string(program + 1, 'p'));
    }
  }
  add_row(hours(9), "FAILED", "n1", "check-1@0123456789abcdef-0-1a");
  add_row(hours(9), "CANCELLED", "None assigned", "p");
  const auto forged =
      fmt::format("9BAR{0}BAR{0}BARFAILEDBARxBARpBARn1BARx", fleet::unix_time(now - hours(8)));
  add_row(hours(8), "COMPLETED", "n2", "aBREAK" + forged);
  keep_accounts();
  const auto records = read();
  EXPECT_EQ(records.jobs, 33);
  EXPECT_EQ(records.nodes[0].status, NodeStatus::kills_jobs);
  EXPECT_EQ(records.nodes[0].reason, "8 failures in 60 days, where a good node would have 2");
  EXPECT_TRUE(records.nodes[0].needs_check);
  EXPECT_THAT(records.notes, IsEmpty());

  fs::remove(folder / "asked");
  add_row(hours(2), "COMPLETED", "n2", "late");
  keep_accounts();
  EXPECT_EQ(read().jobs, 34);
  EXPECT_THAT(text::lines(read_file(folder / "asked")), SizeIs(1));
  expect_same_without_cache();

  stand_in("sacct", "echo 'sacct: error: Problem talking to the database'; exit 1");
  EXPECT_EQ(read().nodes[0].status, NodeStatus::kills_jobs);
  EXPECT_THAT(read().notes,
              ElementsAre(AllOf(HasSubstr("only the jobs from"), HasSubstr("Problem"))));
  fs::remove_all(root / ".nodes/cache");
  EXPECT_FALSE(read().has_accounting);
}

TEST_F(Record, AJobThatLostOneNodeIsTracedToItUnlessManyWentDown) {
  add_row(hours(9), "NODE_FAIL", "n[1-2]", "p");
  add_row(hours(5), "NODE_FAIL", "n[1-4]", "p");
  keep_accounts();
  std::string events;
  for (const auto& [node, age] : {std::pair{2, 9}, {1, 5}, {3, 5}, {4, 5}}) {
    const auto time = fleet::unix_time(now - hours(age));
    events += fmt::format("echo 'c|n{}|{}|{}|DOWN|Not responding'\n", node, time, time + 600);
  }
  stand_in("sacctmgr", events);
  const auto records = read();
  EXPECT_EQ(records.nodes[0].reason,
            "job 101 failed because of it: the node went down: Not responding");
  EXPECT_EQ(records.nodes[1].status, NodeStatus::unchecked);
  EXPECT_THAT(records.nodes[1].outages, SizeIs(1));
}

TEST_F(Record, TheChecksOfTheFirstReleaseCountButNotItsDrills) {
  fs::create_directories(root);
  ASSERT_TRUE(local_host()
                  ->run({.argv = {"tar", "-xzf",
                                  source_dir() + "/tests/history/releases/unfinished/0.1.0.tar.gz",
                                  "-C", root, "--strip-components=1"}})
                  .succeeded());
  EXPECT_EQ(read().checks, 1);
  EXPECT_EQ(of("n2").checks.at(0).run, "baseline-check");
  EXPECT_TRUE(of("n2").trends.contains("node_busbw"));
  // Only its run shows that this check was a drill.
  fs::remove_all(root / "finished-check-round1");
  fs::remove_all(root / ".nodes/cache");
  const auto checks = of("n2").checks;
  EXPECT_THAT(checks, testing::Contains(testing::Field(&PastCheck::verdict, NodeVerdict::wrong)));
  EXPECT_THAT(of("n1").checks,
              Not(testing::Contains(testing::Field(&PastCheck::verdict, NodeVerdict::wrong))));
}

}  // namespace
}  // namespace hpclaunch::test
