#include <fmt/format.h>

#include "containers/runtimes.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

TEST(ImageCache, RacingJobsImportOnceWithApptainer) {
  const Site site({"--nodes", "2"});
  use_apptainer(site);
  site.configure("image_cache",
                 Json{{"folder", site.dir() / "image cache"}, {"refresh", "365d"}}.dump());
  write_program(site.dir() / "home/bin/apptainer",
                fmt::format("#!/bin/sh\necho \"$1\" >>\"$BOX/calls\"\nexec {} \"$@\"\n",
                            text::shell_quote(apptainer_bin() + "/apptainer")));
  const auto run =
      site.submit(fmt::format("jobs: {{a: {{matrix: {{i: [1, 2, 3]}}, container: "
                              "'docker-archive:{}', command: cat /image-marker}}}}",
                              make_image(site, "archive", "image.tar")));
  ASSERT_EQ(run.code, 0) << with_logs(site, run);
  EXPECT_THAT(site.lines("calls"), ElementsAre("pull", "exec", "exec", "exec"));
  EXPECT_THAT(site.sh("ls 'image cache'/*"), testing::MatchesRegex("[a-z0-9_]+-[0-9]+.sif"));
}

// Runs rendered scripts with an importer that can be held up, and a clock that can be set.
class CacheRules : public Files {
 protected:
  void SetUp() override {
    write_program(folder / "bin/date", "#!/bin/sh\necho \"${NOW:-1000000}\"\n");
    write_program(folder / "bin/srun",
                  "#!/bin/bash\nfor word; do [[ $word != *.img ]] || cat \"$word\"; done\n");
    write_program(folder / "bin/fetch", R"sh(#!/bin/bash
echo "$1" >>"$HOME/imports"
printf 'half ' >"$2"
until [[ -z $HOLD || -e $HOME/go ]]; do sleep 0.05; done
[[ -z $FAIL ]] || exit 1
printf %s "$COPY" >>"$2"
)sh");
  }

  std::unique_ptr<Process> start(const std::string& image, Words environment = {}) {
    const auto site = cluster(
        "image_cache: ~/cache\ncontainer_runtime: {run: run, mount: '{{source}}:{{target}}', "
        "import: 'fetch {{image}} {{file}}'}");
    const auto jobs = fmt::format("jobs: {{a: {{command: x, container: '{}'}}}}", image);
    environment.push_back("HOME=" + folder.path().string());
    environment.push_back(fmt::format("PATH={}/bin:/usr/bin:/bin", folder.path().string()));
    return std::make_unique<Process>(Words{"bash", "-c", render(plan(jobs, site)).at(0).text},
                                     environment);
  }

  std::string image_used(const std::string& image, const Words& environment) {
    const auto finished = start(image, environment)->finish();
    EXPECT_EQ(finished.code, 0) << finished;
    return finished.out;
  }

  std::string in_cache(const std::string& script) {
    const auto result = local_host()->run(
        {.argv = {"bash", "-c", "cd \"$0\"/cache/* && " + script, folder.path()}});
    EXPECT_TRUE(result.succeeded()) << result.err;
    return result.out;
  }

  void await_import() {
    await("an import", [&] { return std::filesystem::exists(folder / "imports"); });
  }
};

TEST_F(CacheRules, ATagIsImportedEachDayAndADigestOnce) {
  EXPECT_EQ(image_used("ubuntu", {"NOW=86400", "COPY=1"}), "half 1");
  EXPECT_EQ(image_used("docker.io/library/ubuntu:latest", {"NOW=172799", "COPY=2"}), "half 1");
  EXPECT_EQ(image_used("ubuntu", {"NOW=172800", "COPY=3"}), "half 3");
  const auto pinned = "ubuntu@sha256:" + std::string(64, 'a');
  EXPECT_EQ(image_used(pinned, {"NOW=0", "COPY=4"}), "half 4");
  EXPECT_EQ(image_used(pinned, {"NOW=99999999", "COPY=5"}), "half 4");
}

TEST_F(CacheRules, OnlyCopiesUnusedForTwoWeeksAreRemoved) {
  image_used("a", {"NOW=0"});
  image_used("a", {"NOW=86400"});
  in_cache("touch -d '15 days ago' *");
  image_used("a", {"NOW=86400"});
  image_used("a", {"NOW=172800"});
  EXPECT_EQ(in_cache("ls | cut -d- -f2 | sort -n"), "86400.img\n172800.img\n");
}

TEST_F(CacheRules, AFailedImportFailsItsJobAndAWaitingJobTakesOver) {
  const auto failing = start("a", {"HOLD=1", "FAIL=1"});
  await_import();
  const auto waiting = start("a", {"COPY=2"});
  write_file(folder / "go", "");
  const auto failed = failing->finish();
  EXPECT_EQ(failed.code, 1);
  EXPECT_THAT(failed.err, HasSubstr("could not be imported"));
  EXPECT_EQ(failed.out, "");
  EXPECT_EQ(waiting->finish().out, "half 2");
  EXPECT_EQ(in_cache("ls | wc -l"), "1\n");
}

TEST_F(CacheRules, ASilentImporterIsPassedOverAndCannotReplaceTheImage) {
  const auto slow = start("a", {"HOLD=1", "COPY=1"});
  await_import();
  in_cache("touch -d '5 minutes ago' *.claim1");
  EXPECT_EQ(image_used("a", {"COPY=2"}), "half 2");
  write_file(folder / "go", "");
  EXPECT_EQ(slow->finish().out, "half 2");
}

TEST_F(CacheRules, ACacheThatCannotBeMadeFailsTheJob) {
  write_file(folder / "cache", "");
  const auto finished = start("a")->finish();
  EXPECT_EQ(finished.code, 1);
  EXPECT_THAT(finished.err, HasSubstr("Not a directory"));
}

}  // namespace
}  // namespace hpclaunch::test
