// `checkout: true`: what travels, and that each job's tree is its own.
#include <fmt/format.h>

#include "base/shell.hpp"
#include "e2e/harness.hpp"
#include "hpclaunch/hpclaunch.hpp"
#include "plan/plan_data.hpp"

namespace hpclaunch::test {
namespace {

const std::string git_setup =
    "export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test "
    "EMAIL=test@localhost; set -e; ";

class Checkout : public testing::Test {
 protected:
  Checkout() {
    bash(R"(git init -q; mkdir -p ci src/deep docs; echo a >src/a; echo b >src/deep/b
      echo d >docs/d; echo '*.o' >.gitignore; git add .; git commit -qm first)");
  }

  /// Runs in the checkout.
  std::string bash(const std::string& script) const {
    const auto result =
        Process({"bash", "-c", git_setup + "mkdir -p \"$0\"; cd \"$0\"; " + script, dir / "repo"})
            .finish();
    EXPECT_EQ(result.code, 0) << result;
    return result.out;
  }

  Plan plan(const std::string& keys = "") const {
    const auto suite = "jobs: {a: {command: x, checkout: true, " + keys + "}}";
    return make_plan(load_suite(write_file(dir / "repo/ci/suite.yaml", suite), {}), {});
  }

  std::string mistakes(const std::string& keys = "") const {
    try {
      plan(keys);
    } catch (const InputError& error) {
      return error.what();
    }
    return {};
  }

  static std::string manifest_of(const Plan& plan) {
    return PlanData::of(plan).stored.at(0).checkout_manifest;
  }

  /// Stores the checkout as a run does, in the folder `run`.
  void store(const Plan& plan) const {
    const auto& blob = PlanData::of(plan).blobs.at(manifest_of(plan));
    std::string archive;
    blob.write_archive([&](std::string_view piece) { archive += piece; });
    EXPECT_THAT(blob.archive_name(), testing::EndsWith(fmt::format("-{}", archive.size())));
    write_file(dir / "run/files/archive", archive);
    write_file(dir / "run/files/tree.list", "archive\n");
  }

  /// Runs `script` in `run/NAME/output`, between the guard's staging and its handing on.
  std::string job(const std::string& name, const std::string& script,
                  const std::string& settings = "") const {
    return bash(fmt::format(
        R"(set +e; for part in staging checkout test_files; do . {}/lib/guard/$part.sh; done
      guard_quit() {{ exit 75; }}
      guard_run=${{PWD%/*}}/run guard_event={} guard_checkout=tree guard_hands_on=1; {}
      guard_attempt=$guard_run/$guard_event; HPCLAUNCH_OUTPUT_DIR=$guard_attempt/output
      mkdir -p "$HPCLAUNCH_OUTPUT_DIR"; guard_stage_files
      (set -e; cd "$HPCLAUNCH_OUTPUT_DIR"; {}); guard_status=$?; guard_hand_on_checkout)",
        text::shell_quote(source_dir()), name, settings, script));
  }

  TempDir dir;
};

const std::string list_tree =
    "find . -mindepth 1 -printf '%P %y%l\\n' | LC_ALL=C sort | paste -sd,";

TEST_F(Checkout, HoldsWhatGitTracksAsItIsOnDisk) {
  const std::string long_name(120, 'n');
  bash(fmt::format(R"(
    git init -q ../inner; git -C ../inner commit -q --allow-empty -m none
    git init -q ../outer; echo s >../outer/s; git -C ../outer add s
    git -C ../outer -c protocol.file.allow=always submodule -q add ../inner inner
    git -C ../outer commit -qm first
    git -c protocol.file.allow=always submodule -q add ../outer sub
    ln -s src/a link; ln -s {0} far; echo l >{0}; echo t >tool; chmod +x tool; echo T=1 >.env
    echo forced >forced.o; echo q >quiet; git add -f link far {0} tool .env forced.o quiet
    git commit -qm second; git update-index --assume-unchanged quiet
    echo edited | tee src/a sub/s quiet; echo new >new; git add new; rm src/deep/b
    touch untracked ignored.o sub/untracked
    mv docs ../elsewhere; ln -s ../elsewhere docs)",
                   long_name));
  const auto planned = plan();
  store(planned);
  EXPECT_EQ(job("1", list_tree + "; cat src/a sub/s quiet; test -x tool"),
            fmt::format(".gitignore f,.gitmodules f,far l{0},forced.o f,link lsrc/a,new f,{0} f,"
                        "quiet f,src d,src/a f,sub d,sub/.gitmodules f,sub/inner d,sub/s f,tool f\n"
                        "edited\nedited\nedited\n",
                        long_name));
  EXPECT_THAT(PlanData::of(planned).uncommitted_files,
              ElementsAre("docs/d", "new", "quiet", "src/a", "src/deep/b", "sub/s"));
  Words warnings;
  for (const auto& warning : planned.warnings()) warnings.push_back(warning.message);
  EXPECT_THAT(warnings, testing::UnorderedElementsAre(HasSubstr("\"sub/inner\" is not checked out"),
                                                      HasSubstr("goes without \".env\"")));
}

TEST_F(Checkout, IsNamedByItsContentAlone) {
  const auto clean = plan();
  EXPECT_THAT(PlanData::of(clean).uncommitted_files, IsEmpty());
  bash("touch -d yesterday src/a; echo x >ignored.o; echo x >untracked");
  EXPECT_EQ(manifest_of(plan()), manifest_of(clean));
  for (const char* change : {"echo A >src/a", "chmod +x src/a", "git mv src/a src/c", "rm src/a"}) {
    bash(std::string("git reset -q --hard; ") + change);
    EXPECT_NE(manifest_of(plan()), manifest_of(clean)) << change;
  }
}

TEST_F(Checkout, MistakesAreFoundBeforeSubmitting) {
  setenv("CHECKOUT_TEST_TOKEN", "s3cr3t-value", 1);
  bash("mkdir ci/out; touch ci/out/x ci/.gitignore ci/src; ln -s /tmp out; git add out");
  for (const char* file : {"out", ".gitignore", "src"})
    EXPECT_THAT(mistakes(std::string("files: ") + file),
                HasSubstr("clashes with a file or folder"));
  EXPECT_THAT(mistakes("workdir: /home/me/code"), HasSubstr("would start outside its checkout"));
  EXPECT_THAT(mistakes("sbatch: --chdir=/home"), HasSubstr("make its --chdir relative"));
  for (const char* folder : {"scr", "src/a", "ci/out"}) {
    EXPECT_THAT(mistakes(std::string("workdir: ") + folder),
                AllOf(HasSubstr("suite.yaml:1:49:"), HasSubstr("the checkout has no folder")));
  }
  write_file(dir / "repo/ci/data/x", "");
  for (const char* keys :
       {"workdir: ./src/", "workdir: .", "workdir: out/deep", "workdir: data, files: data"})
    EXPECT_EQ(mistakes(keys), "") << keys;
  EXPECT_EQ(mistakes("workdir: src, secrets: CHECKOUT_TEST_TOKEN"), "");
  // The second is too large to be kept in memory, and has the value across two pieces.
  for (const char* padding : {"0", "1048570"}) {
    bash(fmt::format("printf '%{}s%s' '' $CHECKOUT_TEST_TOKEN >src/a", padding));
    EXPECT_THAT(mistakes("secrets: CHECKOUT_TEST_TOKEN"),
                AllOf(HasSubstr("\"src/a\" has uncommitted edits"), Not(HasSubstr("s3cr3t"))));
  }
  bash("rm -rf .git");
  EXPECT_THAT(mistakes(), AllOf(HasSubstr("suite.yaml:1:"), HasSubstr("is in no git checkout")));
  bash("git init -q");
  EXPECT_THAT(mistakes(), HasSubstr("git tracks no file"));
  bash("rm -rf .git; echo nonsense >.git");
  EXPECT_THAT(mistakes(), HasSubstr("checkout needs git to read"));
}

TEST_F(Checkout, UntouchedFoldersGoToTheNextJobAndNoWriteDoes) {
  bash(R"(mkdir -p big/a $'odd \n*'/in; echo 1 >big/a/1; echo 2 >$'odd \n*'/in/2; git add .)");
  store(plan());
  const std::string print_tree =
      "find . -mindepth 1 -printf '%P %y %m\\n' | sort; grep -r '' | sort";
  const auto fresh = job("first", print_tree);
  const auto inode = bash("stat -c %i ../run/files/tree.spare/first/big/a/1");
  int count = 0;
  for (const std::string change :
       {"printf A 1<>src/deep/b", "chmod +x src/deep/b", "chmod 700 src/deep", "rm src/deep/b",
        "touch src/deep/new", "mv src moved", "mv src/deep docs/", "ln src/deep/b mine",
        "cp -p src/deep/b old; echo B >src/deep/b; touch -r old src/deep/b",
        "mv src real; ln -s real src", "echo 3 >odd*/in/2"}) {
    const auto name = std::to_string(++count);
    EXPECT_EQ(job(name, fmt::format("stat -c %i big/a/1; {}; {}", print_tree, change)),
              inode + fresh)
        << "before " << change;
  }
  EXPECT_EQ(job("last", print_tree, "guard_artifacts='d*/*'"), fresh);
  EXPECT_EQ(bash("cd ../run; cat 1/output/src/deep/b 7/output/docs/deep/b last/output/docs/d"),
            "A\nb\nd\n");
  job("failed", "exit 1");
  EXPECT_EQ(bash("cd ../run; cat failed/output/big/a/1; ls -A files/tree.spare"), "1\n");
}

TEST(CheckoutOnSlurm, TravelsOnceAndIsReportedAndResumed) {
  const Site site;
  site.configure("max_jobs", "1");
  const auto suite = site.suite(R"(
defaults: {checkout: true}
jobs:
  writes: {command: 'echo mine >>src/a; stat -c %i lib/b >$BOX/inodes', artifacts: [src/a, docs]}
  reads: {command: 'cat src/a extra >$BOX/seen; stat -c %i lib/b >>$BOX/inodes', files: extra, nodes: 1}
  script: {script: "#!/bin/bash\ncat a >>$BOX/seen", workdir: src}
)");
  site.sh(git_setup + R"(mkdir -p project/{src,lib,docs}; cd project; git init -q
    echo old | tee src/a lib/b docs/c; git add .; git commit -qm first
    echo new >src/a; echo extra >extra; mv )" +
          text::shell_quote(suite) + " suite.yaml");
  const Words submit{"submit",
                     site.dir() / "project/suite.yaml",
                     "--run",
                     "r",
                     "--resume",
                     "--artifacts",
                     site.dir() / "back"};
  const auto run = site.run(submit);
  ASSERT_EQ(run.code, 0) << run;
  EXPECT_THAT(site.lines("seen"), ElementsAre("new", "extra", "new"));
  EXPECT_EQ(site.sh("uniq -c inodes | awk '{print $1}'"), "2");
  EXPECT_EQ(site.sh("cat back/writes/src/a back/writes/docs/c"), "new\nmine\nold");
  EXPECT_EQ(site.sh("grep -l lib/b runs/r/files/*[0-9] | wc -l"), "1");
  EXPECT_THAT(run.report.at("uncommitted_files"), ElementsAre("src/a"));
  EXPECT_THAT(run.out + run.err, HasSubstr("The checkout had uncommitted edits: src/a"));

  EXPECT_EQ(site.run(submit).code, 0);
  site.sh("echo newer >project/src/a");
  EXPECT_THAT(site.run(submit).err, HasSubstr("exists with other files in its checkout"));
  EXPECT_EQ(site.submitted(), 3);
}

}  // namespace
}  // namespace hpclaunch::test
