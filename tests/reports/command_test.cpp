// Reports from the built program, on real Slurm.
#include <fmt/format.h>

#include "e2e/harness.hpp"
#include "support/ci_variables.hpp"
#include "support/schema.hpp"

namespace hpclaunch::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::StartsWith;

const Words formats{"junit", "html", "markdown", "csv", "prometheus"};

Words with_every_format(Words words, const fs::path& folder) {
  for (const auto& format : formats) words.insert(words.end(), {"--" + format, folder / format});
  return words;
}

// A job below runs these, so that the XML is GoogleTest's own.
TEST(DISABLED_Inner, Passes) { EXPECT_EQ(formats.size(), 5); }
TEST(DISABLED_Inner, Fails) { FAIL() << "as <planned>"; }

TEST(Reports, SubmitAndReportWriteTheSameFiles) {
  clear_ci_variables();
  const Site site;
  const TempDir out;
  const auto yaml = fmt::format(R"(
name: nightly
jobs:
  allreduce: {{workload: allreduce, nodes: 2, options: {{sizes: "8,1KiB", iterations: 2}}}}
  unit:
    command: >
      [ ! -e $BOX/broken ] || {} --gtest_also_run_disabled_tests --gtest_filter='*Inner*'
      --gtest_output=xml:results/inner.xml
    artifacts: ["**/*.xml"]
)",
                                fs::read_symlink("/proc/self/exe").string());
  ASSERT_EQ(site.submit(yaml, {"--run", "good", "--commit", "aaa111"}).code, 0);
  write_file(site.dir() / "broken", "");
  // What an earlier run left in the folder for artifacts is no part of this one.
  write_file(out / "artifacts/unit/old.xml", R"(<testsuite><testcase name="stale"/></testsuite>)");
  const auto bad = site.submit(
      yaml, with_every_format({"--run", "bad", "--artifacts", out / "artifacts"}, out / "first"));
  ASSERT_EQ(bad.code, 1) << bad;
  EXPECT_THAT(bad.out, AllOf(HasSubstr("Failures (1)\n  failed unit\n"),
                             ContainsRegex("since: this run; last passed in good .*aaa111"),
                             Not(HasSubstr("blame"))));
  EXPECT_EQ(schema_mistakes("report", bad.report.dump()), "");
  EXPECT_THAT(read_file(out / "first/junit"),
              AllOf(HasSubstr(R"(<testsuites name="bad" tests="4" failures="2" errors="0")"),
                    HasSubstr(R"(classname="unit.DISABLED_Inner" name="Fails")"),
                    HasSubstr("as &lt;planned&gt;"), Not(HasSubstr("stale"))));
  EXPECT_THAT(read_file(out / "first/html"), AllOf(HasSubstr("\"sizes\""), HasSubstr("aaa111")));

  const auto again = site.run(with_every_format({"report"}, out / "second"));
  EXPECT_EQ(again.code, 1) << again;
  EXPECT_EQ(again.out, bad.out);
  for (const auto& format : formats)
    EXPECT_EQ(read_file(out / "second" / format), read_file(out / "first" / format)) << format;

  const auto older = site.run({"report", "good", "--markdown", "-"});
  EXPECT_EQ(older.code, 0) << older;
  EXPECT_THAT(older.out, AllOf(StartsWith("## \u2705 Passed: 2 jobs"), Not(HasSubstr("VERDICT"))));
  EXPECT_THAT(older.err, HasSubstr("2 passed"));

  EXPECT_EQ(
      schema_mistakes("render", site.run({"render", site.dir() / "suite.yaml", "--json", "-"}).out),
      "");
  EXPECT_EQ(schema_mistakes("runs", site.run({"runs", "--json", "-"}).out), "");
  EXPECT_EQ(schema_mistakes("history", site.run({"history", "allreduce", "--json", "-"}).out), "");
  EXPECT_EQ(schema_mistakes("compare", site.run({"compare", "good", "bad", "--json", "-"}).out),
            "");
  await("the run to be pruned", [&] {
    const auto pruned = site.run({"prune", "--older-than", "1s", "--json", "-"}).out;
    EXPECT_EQ(schema_mistakes("prune", pruned), "");
    return pruned.find("\"bad\"") != std::string::npos;
  });
  const auto pruned = site.run({"report", "--junit", "-"});
  EXPECT_EQ(pruned.code, 1) << pruned;
  EXPECT_THAT(pruned.out, HasSubstr(R"(<testsuites name="bad" tests="2" failures="1")"));
  EXPECT_THAT(pruned.err, Not(HasSubstr("lacks")));
}

TEST(Reports, AnUnfinishedRunIsNoPass) {
  const Site site;
  ASSERT_EQ(site.submit("jobs: {a: {command: " + gated + "}}", {"--detach"}).code, 0);
  const auto early = site.run({"report", "--junit", "-"});
  EXPECT_EQ(early.code, 3) << early;
  EXPECT_THAT(early.out, HasSubstr(R"(tests="1" failures="0" errors="1")"));

  write_file(site.dir() / "go", "");
  const auto full = site.run({"wait", "--csv", "/dev/full", "--html", site.dir() / "page"});
  EXPECT_EQ(full.code, 3) << full;
  EXPECT_THAT(full.err, HasSubstr("cannot write /dev/full: No space left"));
  EXPECT_THAT(read_file(site.dir() / "page"), HasSubstr("<h1>Passed: 1 job</h1>"));
}

TEST(Reports, AllSayThatARequiredJobNeverRan) {
  const Site site;
  const TempDir out;
  const auto result = site.submit(
      "jobs: {build: {command: exit 1, allow_failure: true}, tests: {command: 'true', needs: "
      "[build]}}",
      with_every_format({"--quiet"}, out.path()));
  EXPECT_EQ(result.code, 3) << result;
  EXPECT_EQ(result.report.at("verdict"), "skipped");
  EXPECT_THAT(result.out, HasSubstr("1 required job never ran"));
  EXPECT_THAT(read_file(out / "junit"), HasSubstr(R"(<error type="skipped")"));
  for (const char* format : {"html", "markdown"})
    EXPECT_THAT(read_file(out / format), HasSubstr("No verdict"));
  EXPECT_THAT(read_file(out / "prometheus"), ContainsRegex("hpclaunch_run_exit_code.*\\} 3\n"));
}

/// Its cluster has no usable run folder, so that each submit ends at once with no verdict.
class ReportFiles : public testing::Test {
 protected:
  Finished submit(Words flags, const std::string& program = cli_path()) const {
    const auto cluster = write_file(
        files / "east.yaml", "run_dir: " + (write_file(files / "blocked", "") / "runs").string());
    flags.insert(flags.begin(), {program, "submit", "--cluster", cluster, "--command", "true"});
    return Process(flags).finish();
  }

  TempDir files;
  TempDir out;
};

TEST_F(ReportFiles, LastNightsAreReplacedInOneStepEvenWithNoRun) {
  for (const auto& format : formats) write_file(out / format, "green");
  fs::create_hard_link(out / "prometheus", files / "being-read");
  fs::permissions(out / "prometheus", fs::perms(0640));
  fs::rename(out / "html", files / "published");
  fs::create_symlink(files / "published", out / "html");

  EXPECT_EQ(submit(with_every_format({}, out.path())).code, 3);
  for (const auto& format : formats) EXPECT_THAT(read_file(out / format), HasSubstr("error"));
  EXPECT_THAT(read_file(out / "prometheus"), ContainsRegex("hpclaunch_run_exit_code.*\\} 3\n"));
  EXPECT_EQ(read_file(files / "being-read"), "green");
  EXPECT_EQ(fs::status(out / "prometheus").permissions(), fs::perms(0640));
  EXPECT_THAT(read_file(files / "published"), HasSubstr("nothing was submitted"));
  EXPECT_EQ(std::distance(fs::directory_iterator(out.path()), {}), std::ssize(formats));
}

TEST_F(ReportFiles, BadPathsAreRefusedFirstInTheProgramsOwnName) {
  fs::create_symlink(cli_path(), files / "acme-launch");
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--html", out.path()}, "is a folder"},
      {{"--junit", files / "blocked/junit.xml"}, "--junit cannot write in"},
      {{"--json", files / "./east.yaml"}, "which this command reads"},
      {{"--csv", out / "a", "--html", out / "./a"}, "--html and --csv both name"},
      {{"--json", "-", "--markdown", "/dev/stdout"}, "--json and --markdown both name"}};
  for (const auto& [flags, message] : cases) {
    const auto result = submit(flags, files / "acme-launch");
    EXPECT_EQ(result.code, 2) << result;
    EXPECT_THAT(result.err, AllOf(StartsWith("acme-launch: "), HasSubstr(message)));
  }
}

}  // namespace
}  // namespace hpclaunch::test
