// What a release stored must open in every later one. Each archive in `releases/` was made by
// record_release.sh with the release that names it, and is never changed.
#include "history/nights.hpp"

namespace hpclaunch::test {
namespace {

class Releases : public Nights {
 protected:
  void unpack(const std::filesystem::path& archive) {
    std::filesystem::remove_all(root);
    std::filesystem::create_directory(root);
    ASSERT_TRUE(local_host()->run({.argv = {"tar", "-xzf", archive, "-C", root}}).succeeded());
    site.name = "sandbox";
    suite = read_file(root / "suite.yaml");
  }

  void check_report() {
    const auto report = open("third").status();
    EXPECT_EQ(report.commit, "c-third");
    std::map<std::string, Outcome> jobs;
    for (const auto& job : report.jobs) jobs[job.name] = job.outcome();
    EXPECT_EQ(jobs["train"].verdict, Verdict::slow);
    EXPECT_EQ(jobs["train"].baselines["rate"].value, 101);
    EXPECT_EQ(jobs["broken"].verdict, Verdict::failed);
    EXPECT_THAT(jobs["broken"].log_tail, HasSubstr("it broke"));
    EXPECT_EQ(jobs["after"].skipped_for, "broken");
    EXPECT_EQ(jobs["allreduce/n=2"].verdict, Verdict::passed);
    EXPECT_THAT(jobs["allreduce/n=2"].nodes, SizeIs(2));
    EXPECT_THAT(jobs["allreduce/n=2"].sizes, SizeIs(2));
    EXPECT_TRUE(jobs["allreduce/n=2"].versions.contains("mpi"));
    EXPECT_TRUE(jobs["allreduce/n=2"].started);
  }

  void check_history() {
    const auto runs = list_runs({site});
    ASSERT_THAT(runs, SizeIs(4));
    EXPECT_EQ(runs[0].verdict, Verdict::cancelled);
    EXPECT_TRUE(runs[3].pruned);
    EXPECT_TRUE(history_of("train").points.front().accepted);
    EXPECT_EQ(open("third").history().jobs.at("train").first_bad_commit, "c-third");
  }
};

TEST_F(Releases, StoredRunsStillOpenAndTheirBaselinesGoOn) {
  int archives = 0;
  for (const auto& archive :
       std::filesystem::directory_iterator(source_dir() + "/tests/history/releases")) {
    if (archive.is_directory()) continue;
    SCOPED_TRACE(archive.path());
    ++archives;
    unpack(archive);
    check_report();
    check_history();
    remove_caches();
    check_history();
    // This also shows that a job's shape is still spelt as it was.
    const auto tonight = night({{"train", {{{"rate", 80}}}}, {"allreduce/n=2", {}}});
    EXPECT_THAT(tonight.jobs.front().outcome().reason,
                AllOf(HasSubstr("baseline of 101"), HasSubstr("first bad run third")));
    EXPECT_THAT(job_history({site}, "allreduce/n=2"), SizeIs(1));
  }
  EXPECT_GT(archives, 0);
}

}  // namespace
}  // namespace hpclaunch::test
