// The commit and the branch, from flags, CI's variables and a real git checkout.
#include "cli/revision.hpp"

#include "support/ci_variables.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

class Revision : public Files {
 protected:
  using Flags = std::vector<std::pair<std::string, std::string>>;

  /// `variables` has `NAME=VALUE` words.
  OpenOptions found_with(const std::string& variables, const Flags& flags = {}) {
    clear_ci_variables();
    for (const auto word : text::split(variables, ' ')) {
      const auto parts = text::split(word, '=');
      if (parts.size() == 2)
        setenv(std::string(parts[0]).c_str(), std::string(parts[1]).c_str(), 1);
    }
    auto found =
        cli::with_revision({.rerun_command = {"submit"}}, {flags, {folder / "suite.yaml"}, {}});
    clear_ci_variables();
    return found;
  }

  std::string git(const std::string& script) {
    clear_ci_variables();
    const auto result =
        local_host()->run({.argv = {"bash", "-ec",
                                    "cd \"$0\"; commit() { git -c user.name=a -c user.email=a@b "
                                    "commit -q --allow-empty -m $1; }; " +
                                        script,
                                    folder.path()}});
    EXPECT_TRUE(result.succeeded()) << result.err;
    return std::string(text::trim(result.out));
  }
};

TEST_F(Revision, EachCiSystemTellsTheBranch) {
  const auto event =
      "GITHUB_EVENT_PATH=" +
      write_file(folder / "event", R"({"repository": {"default_branch": "dev"}})").string();
  const auto damaged = "GITHUB_EVENT_PATH=" + write_file(folder / "damaged", "[1").string();
  for (const auto& [variables, branch] :
       Flags{{"", ""},
             {"CI_COMMIT_BRANCH=dev CI_DEFAULT_BRANCH=dev", ""},
             {"CI_COMMIT_BRANCH=main CI_DEFAULT_BRANCH=dev", "main"},
             {"CI_COMMIT_REF_NAME=faster CI_DEFAULT_BRANCH=main CI_MERGE_REQUEST_IID=7", "faster"},
             {"CI_COMMIT_REF_NAME=main CI_DEFAULT_BRANCH=main CI_MERGE_REQUEST_IID=7",
              "merge-request-7"},
             {"CI_COMMIT_TAG=v1 CI_DEFAULT_BRANCH=main", "v1"},
             {"GITHUB_REF=refs/heads/main " + damaged, ""},
             {"GITHUB_REF_NAME=dev " + event, ""},
             {"GITHUB_REF_NAME=main " + event, "main"},
             {"GITHUB_REF_NAME=dev GITHUB_EVENT_NAME=schedule", ""},
             {"GITHUB_REF=refs/pull/7/merge", "refs/pull/7/merge"},
             {"GITHUB_REF_NAME=main GITHUB_HEAD_REF=main", "merge-request"},
             {"GIT_BRANCH=origin/master", ""},
             {"GIT_BRANCH=origin/fix/main", "fix/main"},
             {"BRANCH_NAME=dev BRANCH_IS_PRIMARY=true", ""},
             {"BRANCH_NAME=dev HPCLAUNCH_MAIN_BRANCH=dev", ""},
             {"BRANCH_NAME=PR-7 CHANGE_ID=7", "PR-7"},
             {"GIT_BRANCH=origin/main GERRIT_CHANGE_NUMBER=3", "merge-request-3"},
             {"GIT_BRANCH=main GERRIT_CHANGE_NUMBER=3 GERRIT_EVENT_TYPE=change-merged", ""},
             {"BUILDKITE_BRANCH=main BUILDKITE_PULL_REQUEST=false", ""}})
    EXPECT_EQ(found_with(variables).branch, branch) << variables;
}

TEST_F(Revision, TheVariablesOfAGitHookDoNotLeadToAnotherCheckout) {
  const auto head = git("git init -q -b main; commit one; git rev-parse HEAD");
  const auto found = found_with("GIT_DIR=/nowhere/.git");
  unsetenv("GIT_DIR");
  EXPECT_EQ(found.commit, head);
}

TEST_F(Revision, FlagsWinAndReachTheRerunCommand) {
  EXPECT_EQ(found_with("CHANGE_ID=7", {{"branch", "main"}}).branch, "");
  EXPECT_EQ(
      found_with("CI_COMMIT_BRANCH=dev CI_DEFAULT_BRANCH=main", {{"main-branch", "dev"}}).branch,
      "");
  EXPECT_THAT(found_with("", {{"branch", "x"}, {"older-commit", ""}}).rerun_command,
              ElementsAre("submit", "--branch", "x", "--older-commit"));
  EXPECT_EQ(found_with("", {{"newest-commit", ""}}).older_commit, false);
  EXPECT_THAT(error_of([&] {
                found_with("", {{"newest-commit", ""}, {"older-commit", ""}});
              }),
              HasSubstr("keep one"));
  EXPECT_EQ(
      found_with("CI_COMMIT_SHA=abc CI_COMMIT_TIMESTAMP=1970-01-02T02:00:00+02:00").commit_time,
      std::chrono::system_clock::time_point(24h));
}

TEST_F(Revision, GitTellsTheBranchAndTheOrderOfCommits) {
  const auto first = git("git init -q -b dev; commit one; git rev-parse HEAD");
  EXPECT_EQ(found_with("").branch, "");
  const auto second = git("git branch main; commit two; git rev-parse HEAD");
  const auto tip = found_with("");
  EXPECT_EQ(tip.branch, "dev");
  EXPECT_EQ(tip.commit, second);
  EXPECT_TRUE(tip.commit_time);
  EXPECT_EQ(tip.is_ancestor_of(first), false);
  git("git checkout -q --detach main");
  const auto bisect = found_with("");
  EXPECT_EQ(bisect.branch, "");
  EXPECT_EQ(bisect.is_ancestor_of(second), true);
  for (const char* unknown : {"0123456789abcdef", "--all"})
    EXPECT_EQ(bisect.is_ancestor_of(unknown), std::nullopt);
}

TEST_F(Revision, AnUnmergedCommitStaysOutAndAStaleMainBranchDoesNot) {
  const auto main = git("git init -q -b main; commit one; git rev-parse HEAD");
  const auto next = git("git checkout -q --detach; commit two; git rev-parse HEAD");
  EXPECT_EQ(found_with("").branch, "unmerged commit");
  EXPECT_EQ(found_with("CI=true").branch, "");
  git("git branch feature");
  EXPECT_EQ(found_with("CI=true").branch, "unmerged commit");
  EXPECT_EQ(found_with("GITHUB_REF_NAME=main GITHUB_SHA=" + next).branch, "");
  EXPECT_EQ(found_with("GITHUB_REF_NAME=main GITHUB_SHA=" + main).branch, "unmerged commit");
  git("git checkout -q main");
  EXPECT_EQ(found_with("", {{"commit", "feature"}}).branch, "unmerged commit");
  git("git checkout -q --detach feature; git update-ref refs/remotes/origin/main HEAD");
  EXPECT_EQ(found_with("").branch, "");
  git("git branch -qD main; git update-ref -d refs/remotes/origin/main");
  EXPECT_EQ(found_with("").branch, "");
}

TEST_F(Revision, UncommittedEditsStayOutExceptInCi) {
  git("git init -q -b main; touch file untracked; git add file; commit one");
  EXPECT_EQ(found_with("").branch, "");
  git("echo edit >file");
  EXPECT_EQ(found_with("").branch, "main with uncommitted edits");
  EXPECT_EQ(found_with("CI=true").branch, "");
  EXPECT_EQ(found_with("", {{"branch", "main"}}).branch, "");
}

TEST_F(Revision, NamesThatGitKnowsAreStoredAsHashes) {
  EXPECT_EQ(found_with("BUILDKITE_COMMIT=HEAD").commit, "");
  const auto hash = git("git init -q -b main; commit one; git tag v1; git rev-parse HEAD");
  EXPECT_EQ(found_with("BUILDKITE_COMMIT=HEAD").commit, hash);
  for (const char* name : {"HEAD", "main", "v1", "@~0"})
    EXPECT_EQ(found_with("", {{"commit", name}}).commit, hash) << name;
  EXPECT_EQ(found_with("", {{"commit", "r12"}}).commit, "r12");
}

}  // namespace
}  // namespace hpclaunch::test
