#include "cli/revision.hpp"

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/branches.hpp"
#include "base/strings.hpp"
#include "report/advice.hpp"
#include "shell/git.hpp"

namespace hpclaunch::cli {
namespace {

/// The first of the variables that is set and not empty.
std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return {};
}

/// The git checkout that holds the suite file, if there is one.
struct Checkout {
  /// Empty when there is no suite file.
  std::filesystem::path folder;

  /// No value when git fails.
  [[nodiscard]] std::optional<std::string> ask(std::vector<std::string> words) const {
    if (folder.empty()) return std::nullopt;
    const auto result = ask_git(folder, std::move(words));
    if (!result.succeeded()) return std::nullopt;
    return std::string(text::trim(result.out));
  }

  /// The commit's full hash. Empty when the checkout does not have the commit.
  [[nodiscard]] std::string hash_of(const std::string& commit) const {
    if (commit.empty() || commit.starts_with('-')) return {};
    return ask({"rev-parse", "--verify", "--quiet", commit + "^{commit}"}).value_or("");
  }

  /// No value when neither descends from the other, as far as a shallow clone shows.
  [[nodiscard]] std::optional<bool> is_ancestor(const std::string& hash,
                                                const std::string& commit) const {
    const auto other = hash_of(commit);
    const auto base = other.empty() ? std::nullopt : ask({"merge-base", hash, other});
    if (base != other && base != hash) return std::nullopt;
    return base != other;
  }

  /// Identifies how the tracked files differ from the commit; empty when they do not. The suite
  /// file is left out, since its jobs are compared one by one.
  [[nodiscard]] std::string edits_since(const std::string& hash, const std::string& suite) const {
    const auto diff =
        ask({"-c", "diff.relative=false", "-c", "diff.autoRefreshIndex=false", "diff",
             "--no-ext-diff", "--no-textconv", "--no-color", "--full-index", "--submodule=diff",
             "--ignore-submodules=untracked", hash, "--", ":/", ":(exclude,literal)" + suite});
    // Edits that git cannot list match no others.
    if (!diff) return text::random_hex(16);
    return diff->empty() ? "" : text::fingerprint(*diff);
  }

  [[nodiscard]] bool has_uncommitted_edits() const {
    return !ask({"--no-optional-locks", "status", "--porcelain", "--untracked-files=no",
                 "--ignore-submodules=untracked"})
                .value_or("")
                .empty();
  }
};

/// Strips the prefix from a branch name: Jenkins's git plug-in adds the remote, and GitHub adds
/// `refs/heads/`.
std::string plain_branch(std::string name) {
  for (const std::string_view prefix :
       {"refs/heads/", "refs/tags/", "refs/remotes/", "origin/", "upstream/"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  return name == "HEAD" || name == "detached" ? "" : name;
}

std::string branch_in_ci() {
  return plain_branch(first_variable(
      {"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME",
       "CI_COMMIT_TAG", "GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF", "CHANGE_BRANCH",
       "ghprbSourceBranch", "gitlabSourceBranch", "BRANCH_NAME", "TAG_NAME", "GIT_BRANCH",
       "BUILDKITE_BRANCH", "CIRCLE_BRANCH", "CIRCLE_TAG"}));
}

std::string commit_in_ci() {
  return first_variable(
      {"CI_COMMIT_SHA", "GITHUB_SHA", "GIT_COMMIT", "BUILDKITE_COMMIT", "CIRCLE_SHA1"});
}

bool is_in_ci() {
  const auto said =
      text::lower(first_variable({"CI", "JENKINS_URL", "TEAMCITY_VERSION", "TF_BUILD"}));
  return (!said.empty() && said != "false" && said != "0") || !commit_in_ci().empty() ||
         !branch_in_ci().empty();
}

/// The request's number where CI gives one. No value when this is no merge request's pipeline.
std::optional<std::string> merge_request_in_ci() {
  auto number = first_variable(
      {"CI_MERGE_REQUEST_IID", "CI_MERGE_REQUEST_ID", "CI_EXTERNAL_PULL_REQUEST_IID", "CHANGE_ID",
       "ghprbPullId", "gitlabMergeRequestIid", "BUILDKITE_PULL_REQUEST", "CIRCLE_PR_NUMBER"});
  if (!number.empty() && number != "false") return number;
  if (auto change = first_variable({"GERRIT_CHANGE_NUMBER"});
      !change.empty() && first_variable({"GERRIT_EVENT_TYPE"}) != "change-merged")
    return change;
  const auto event = first_variable({"CI_PIPELINE_SOURCE", "GITHUB_EVENT_NAME"});
  if (event == "merge_request_event" || event.starts_with("pull_request") ||
      !first_variable({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "GITHUB_HEAD_REF"}).empty())
    return "";
  return std::nullopt;
}

/// GitHub has no variable for the default branch, but the event file holds it. Scheduled workflows
/// run only on that branch.
std::string default_branch_on_github() {
  if (first_variable({"GITHUB_EVENT_NAME"}) == "schedule") return branch_in_ci();
  const auto path = first_variable({"GITHUB_EVENT_PATH"});
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {};
  try {
    return nlohmann::json::parse(std::ifstream(path)).at("repository").at("default_branch");
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

/// The main branch's name, from the flag, CI or git. Empty when none of them gives it.
std::string main_branch(const Arguments& arguments, const Checkout& checkout) {
  auto name = arguments.value("main-branch");
  if (name.empty())
    name = first_variable(
        {"HPCLAUNCH_MAIN_BRANCH", "CI_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH"});
  if (name.empty() && first_variable({"BRANCH_IS_PRIMARY"}) == "true") name = branch_in_ci();
  if (name.empty()) name = default_branch_on_github();
  if (name.empty())
    name = checkout.ask({"symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"}).value_or("");
  return plain_branch(name);
}

/// Whether git shows that none of the main branches, local or origin's, holds the commit.
bool is_unmerged(const std::string& hash, const std::vector<std::string>& mains,
                 const Checkout& checkout) {
  std::vector<std::string> tips;
  for (const auto& main : mains) {
    for (const char* place : {"refs/heads/", "refs/remotes/origin/"}) {
      if (auto tip = checkout.hash_of(place + main); !tip.empty()) tips.push_back(std::move(tip));
    }
  }
  if (tips.empty()) return false;
  const bool is_shallow = checkout.ask({"rev-parse", "--is-shallow-repository"}) == "true";
  bool is_in_doubt = false;
  for (const auto& tip : tips) {
    const auto base = checkout.ask({"merge-base", hash, tip});
    if (base == hash) return false;
    // CI often fetches the commit alone, which leaves the main branch behind it.
    is_in_doubt = is_in_doubt || (base ? base == tip && is_in_ci() : is_shallow);
  }
  return !is_in_doubt ||
         !checkout
              .ask({"for-each-ref", "--count=1", "--contains", hash, "refs/heads", "refs/remotes"})
              .value_or("")
              .empty();
}

/// The branch name to store with the run; empty for the main line. `hash` and `head` are empty when
/// the checkout lacks those commits.
std::string branch_under_test(const Arguments& arguments, const Checkout& checkout,
                              const std::string& hash, const std::string& head) {
  const bool is_given = arguments.has("branch");
  const bool tests_head = !head.empty() && hash == head;
  const auto request = is_given ? std::nullopt : merge_request_in_ci();
  auto name = is_given ? plain_branch(arguments.value("branch")) : branch_in_ci();
  const bool is_named = is_given || request || !name.empty();
  if (!is_named && tests_head)
    name = plain_branch(checkout.ask({"symbolic-ref", "--quiet", "HEAD"}).value_or(""));
  if (!is_given && tests_head && !request && !is_in_ci() && checkout.has_uncommitted_edits())
    return (name.empty() ? "HEAD" : name).append(with_edits);

  const auto main = main_branch(arguments, checkout);
  const std::vector<std::string> mains =
      main.empty() ? std::vector<std::string>{"main", "master", "trunk"} : std::vector{main};
  if (!name.empty() && std::find(mains.begin(), mains.end(), name) == mains.end()) {
    const auto exists = [&](const std::string& branch) {
      return !checkout.hash_of("refs/heads/" + branch).empty();
    };
    // In a repository with no main branch by any known name, the one that is checked out may be it.
    return !is_named && main.empty() && std::none_of(mains.begin(), mains.end(), exists) ? ""
                                                                                         : name;
  }
  // A request can come from a fork's own main branch.
  if (request) return "merge-request" + (request->empty() ? "" : "-" + *request);
  if (is_given || hash.empty()) return {};

  // A pipeline of the main branch may check out other code, as one that a comment starts does.
  const auto& tested = arguments.has("commit") ? hash : head;
  // CI knows better than the checkout's refs which branch its own commit is on.
  const auto of_ci = commit_in_ci();
  if (is_named && tested == (of_ci.empty() ? head : checkout.hash_of(of_ci))) return {};
  return is_unmerged(tested, mains, checkout) ? std::string(unmerged_commit) : "";
}

std::optional<std::chrono::system_clock::time_point> time_of_commit(const std::string& commit,
                                                                    const std::string& hash,
                                                                    const Checkout& checkout) {
  std::string written;
  if (!hash.empty()) {
    written = checkout.ask({"show", "--no-patch", "--no-show-signature", "--format=%cI", hash})
                  .value_or("");
  } else if (commit == first_variable({"CI_COMMIT_SHA"})) {
    written = first_variable({"CI_COMMIT_TIMESTAMP"});
  }
  std::tm time{};
  // The system clock overflows in the year 2262.
  if (strptime(written.c_str(), "%Y-%m-%dT%H:%M:%S%z", &time) == nullptr || time.tm_year < 70 ||
      time.tm_year > 300)
    return std::nullopt;
  const auto offset = time.tm_gmtoff;
  return std::chrono::system_clock::from_time_t(timegm(&time) - offset);
}

/// The flags that select jobs, sorted so that the same selection always gives the same text.
std::string selection_in(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const auto& [flag, value] : arguments.options) {
    if (flag == "job" || flag == "tag") words.push_back(text::join({flag, value}, "="));
    // These flags count without their values, which change from one night to the next.
    if (flag == "changed-since" || flag == "failed-in") words.push_back(flag);
  }
  std::sort(words.begin(), words.end());
  return text::join(words, " ");
}

}  // namespace

OptionGroup revision_options() {
  return {"Revision",
          {{"commit", "ID", "the commit under test; by default CI's, or git's HEAD"},
           {"branch", "NAME", "the branch under test; by default CI's, or git's"},
           {"main-branch", "NAME", "the one branch whose runs make history"},
           {"older-commit", nullptr, "an older commit: keep the run out of history"},
           {"newest-commit", nullptr, "continue history from this commit, even if older"}}};
}

OpenOptions with_revision(OpenOptions options, const Arguments& arguments) {
  if (arguments.has("older-commit") && arguments.has("newest-commit"))
    throw InputError("--older-commit and --newest-commit contradict each other; keep one");
  const Checkout checkout{arguments.word(0).empty()
                              ? std::filesystem::path()
                              : std::filesystem::absolute(arguments.word(0)).parent_path()};
  options.commit = arguments.has("commit") ? arguments.value("commit") : commit_in_ci();
  const auto head = checkout.hash_of("HEAD");
  if (options.commit == "HEAD" || (options.commit.empty() && !arguments.has("commit")))
    options.commit = head;
  const auto hash =
      head.empty() || options.commit == head ? head : checkout.hash_of(options.commit);
  // Store the hash, since a branch or tag may point elsewhere tomorrow.
  if (!hash.empty() && !hash.starts_with(options.commit)) options.commit = hash;

  options.branch = branch_under_test(arguments, checkout, hash, head);
  if (!head.empty()) {
    options.edits = checkout.edits_since(hash.empty() ? head : hash,
                                         std::filesystem::path(arguments.word(0)).filename());
  }
  options.commit_time = time_of_commit(options.commit, hash, checkout);
  if (!hash.empty()) {
    options.is_ancestor_of = [checkout, hash](const std::string& other) {
      return checkout.is_ancestor(hash, other);
    };
  }
  if (arguments.has("older-commit") || arguments.has("newest-commit"))
    options.older_commit = arguments.has("older-commit");
  options.selection = selection_in(arguments);

  // A report's rerun command is pasted into a shell that lacks CI's variables.
  auto& rerun = options.rerun_command;
  if (rerun.empty()) return options;
  if (!options.branch.empty()) report::add_option(rerun, "branch", options.branch);
  if (arguments.has("older-commit")) rerun.emplace_back("--older-commit");
  return options;
}

}  // namespace hpclaunch::cli
