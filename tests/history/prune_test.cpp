#include <set>
#include <thread>

#include "history/nights.hpp"

namespace hpclaunch::test {
namespace {

namespace fs = std::filesystem;

class Prune : public Nights {
 protected:
  [[nodiscard]] std::set<fs::path> all_files() const {
    std::set<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path()))
      files.insert(entry.path().lexically_relative(root));
    return files;
  }

  /// What pruning every finished run removes.
  std::set<fs::path> removed() {
    auto files = all_files();
    pruned = prune({site}, {.older_than = 0s});
    for (const auto& left : all_files()) files.erase(left);
    return files;
  }

  /// Lets the clock of the file system move on.
  static void tick() { std::this_thread::sleep_for(30ms); }

  std::vector<PrunedRun> pruned;
};

TEST_F(Prune, RemovesLogsAndArtifactsAndKeepsTheValues) {
  rates(steady);
  const auto values = to_json(job_history({site}, "train"));
  remove_caches();
  const auto files = all_files();
  EXPECT_THAT(prune({site}, {.older_than = 1h, .dry_run = true}), IsEmpty());
  const auto rehearsed = prune({site}, {.older_than = 0s, .dry_run = true});
  EXPECT_EQ(all_files(), files);

  EXPECT_THAT(removed(), AllOf(SizeIs(15), testing::Contains("n1/jobs/train/1/log"),
                               testing::Contains("n1/jobs/train/1/output/model/weights")));
  EXPECT_EQ(to_json(pruned), to_json(rehearsed));
  EXPECT_EQ(pruned.front().bytes, 10);
  EXPECT_THAT(prune({site}, {.older_than = 0s}), IsEmpty());
  remove_caches();
  EXPECT_EQ(to_json(job_history({site}, "train")), values);
  EXPECT_TRUE(list_runs({site}).front().pruned);
  EXPECT_EQ(rates({90}).verdict, Verdict::slow);
  EXPECT_THAT(error_of([&] { open("n1").read_log("train", [](auto /*piece*/) {}); }),
              HasSubstr("was pruned"));
}

TEST_F(Prune, LeavesALiveRunWhole) {
  suite = "jobs: {a: {command: x}, b: {command: x}}";
  night({{"a", {}}});
  EXPECT_THAT(removed(), IsEmpty());
  ASSERT_THAT(pruned, SizeIs(1));
  EXPECT_THAT(pruned[0].kept_because, HasSubstr("no verdict"));
  EXPECT_FALSE(pruned[0].failed);
}

TEST_F(Prune, TouchesNothingThatItDidNotWrite) {
  rates({1, 1, 1});
  const auto outside = folder / "outside";
  write_file(outside / "data", "mine");
  const auto attempt = root / "n1/jobs/train/1";
  fs::create_directory_symlink(outside, attempt / "output/link");
  fs::remove_all(root / "n2/jobs/train/1/output");
  fs::create_directory_symlink(outside, root / "n2/jobs/train/1/output");
  fs::rename(root / "n3", outside / "n3");
  fs::create_directory_symlink(outside / "n3", root / "n3");
  for (const char* mine : {"notes/jobs/a/1/log", "n1/log", "n1/files/mine", "n1/jobs/mine/1/log",
                           "n1/jobs/train/1/log.bak", "n1/jobs/train/1/output/later"})
    write_file(root / mine, "mine");
  const auto verdict_time = fs::file_time_type::clock::now() + 1min;
  fs::last_write_time(attempt / "outcome.json", verdict_time);
  fs::last_write_time(attempt / "output/later", verdict_time + 1min);
  EXPECT_THAT(removed(),
              ElementsAre("n1/jobs/train/1/log", "n1/jobs/train/1/output/link",
                          "n1/jobs/train/1/output/model", "n1/jobs/train/1/output/model/weights",
                          "n2/jobs/train/1/log"));
}

TEST_F(Prune, KeepsWhatWasMovedOrCopiedInAfterTheJobEnded) {
  const auto run = begin().name();
  const auto attempt = root / run / "jobs/train/1";
  const auto output = attempt / "output";
  for (const char* mine : {"notes", "album/deep/photo", "linked", "extended/old"})
    write_file(folder / mine, "mine");
  tick();
  write_file(attempt / "intent.1", "");
  finish(run, {{"train", {}}});
  write_file(output / "best/weights", "1234");
  fs::create_hard_link(output / "model/weights", output / "latest");
  write_file(attempt / "end", "");
  tick();
  for (const char* mine : {"notes", "album", "extended"}) fs::rename(folder / mine, output / mine);
  write_file(output / "extended/new", "mine");
  fs::create_hard_link(folder / "linked", output / "linked");
  fs::rename(output / "best", output / "best.keep");
  fs::create_directory(output / "empty");
  write_file(output / "model/copy", "mine");
  fs::last_write_time(output / "model/copy", fs::file_time_type::clock::now() - 1000h);
  tick();
  // The verdict may come days after the end.
  write_file(attempt / "outcome.json", read_file(attempt / "outcome.json"));
  EXPECT_THAT(removed(), ElementsAre("n1/jobs/train/1/log", "n1/jobs/train/1/output/latest",
                                     "n1/jobs/train/1/output/model/weights"));
}

TEST_F(Prune, RemovesStepsTestResultsAndStagedFilesWithTheLog) {
  const auto run = begin().name();
  const auto attempt = root / run / "jobs/train/1";
  for (const char* file :
       {"steps/1", "requeue.1/results/a.xml", "slurm_script", "output/staged",
        "../../../files/0123456789abcdef-1", "../../../files/0123456789abcdef-2.list"})
    write_file((attempt / file).lexically_normal(), "x");
  fs::last_write_time(attempt / "output/staged", fs::file_time_type::clock::now() - 1000h);
  fs::create_directory_symlink("../output", attempt / "requeue.1/output");
  write_file(folder / "outside/a.xml", "mine");
  fs::create_directory_symlink(folder / "outside", attempt / "results");
  finish(run, {{"train", {}}});
  std::vector<std::string> names;
  for (const auto& path : removed()) names.push_back(path.filename());
  EXPECT_THAT(names, ElementsAre("0123456789abcdef-1", "0123456789abcdef-2.list", "log", "model",
                                 "weights", "staged", "results", "a.xml", "steps", "1"));
}

TEST_F(Prune, RemovesOnlyTheLogsOfANodeChecksEndedSteps) {
  for (const char* file : {"check.json", "done/log", "done/output/n1.log",
                           "done/output/n1.embedding.json", "done/end", "going/log"})
    write_file(root / ".checks/c" / file, "x");
  tick();
  write_file(root / ".checks/c/done/output/mine.log", "mine");
  EXPECT_THAT(prune({site}, {.older_than = 1h}), IsEmpty());
  EXPECT_THAT(removed(), ElementsAre(".checks/c/done/log", ".checks/c/done/output/n1.log"));
}

TEST_F(Prune, ADamagedRunIsLeftAndReported) {
  rates({1});
  write_file(root / "n1/plan.json", "{");
  EXPECT_THAT(removed(), IsEmpty());
  ASSERT_THAT(pruned, SizeIs(1));
  EXPECT_TRUE(pruned[0].failed);
}

}  // namespace
}  // namespace hpclaunch::test
