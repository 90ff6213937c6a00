#include "cli/revision.hpp"

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "text/strings.hpp"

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
    words.insert(words.begin(), {"git", "-C", folder});
    const auto result = local_host()->run({.argv = std::move(words)});
    if (!result.succeeded()) return std::nullopt;
    return std::string(text::trim(result.out));
  }

  /// Empty when the checkout lacks it.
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
};

/// Jenkins's git plug-in puts the remote's name in front, and GitHub the kind of reference.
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

/// The request's number where CI gives one. No value when this is no merge request's pipeline.
std::optional<std::string> merge_request_in_ci() {
  const auto number = first_variable(
      {"CI_MERGE_REQUEST_IID", "CI_MERGE_REQUEST_ID", "CI_EXTERNAL_PULL_REQUEST_IID", "CHANGE_ID",
       "ghprbPullId", "gitlabMergeRequestIid", "BUILDKITE_PULL_REQUEST", "CIRCLE_PR_NUMBER"});
  if (!number.empty() && number != "false") return number;
  const auto event = first_variable({"CI_PIPELINE_SOURCE", "GITHUB_EVENT_NAME"});
  if (event == "merge_request_event" || event.starts_with("pull_request") ||
      !first_variable({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "GITHUB_HEAD_REF"}).empty())
    return "";
  return std::nullopt;
}

/// GitHub has no variable for it. It is in the event's file, and schedules run only there.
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

/// Empty when nothing tells.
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

/// Empty for the main line. `tests_head` says that the commit is the checkout's own.
std::string branch_under_test(const Arguments& arguments, const Checkout& checkout,
                              bool tests_head) {
  const bool is_given = arguments.has("branch");
  const auto request = is_given ? std::nullopt : merge_request_in_ci();
  auto name = is_given ? plain_branch(arguments.value("branch")) : branch_in_ci();
  const bool asks_git = !is_given && !request && name.empty() && tests_head;
  if (asks_git) name = plain_branch(checkout.ask({"symbolic-ref", "--quiet", "HEAD"}).value_or(""));
  if (name.empty() && !request) return {};

  const auto main = main_branch(arguments, checkout);
  const std::vector<std::string> mains =
      main.empty() ? std::vector<std::string>{"main", "master", "trunk"} : std::vector{main};
  const bool is_main = name.empty() || std::find(mains.begin(), mains.end(), name) != mains.end();
  // A request can come from a fork's own main branch.
  if (is_main) return request ? "merge-request" + (request->empty() ? "" : "-" + *request) : "";
  const auto exists = [&](const std::string& branch) {
    return !checkout.hash_of("refs/heads/" + branch).empty();
  };
  // In a repository with no main branch by any known name, the one that is checked out may be it.
  return asks_git && main.empty() && std::none_of(mains.begin(), mains.end(), exists) ? "" : name;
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

/// The flags that choose jobs, in an order of their own.
std::string selection_in(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const auto& [flag, value] : arguments.options) {
    if (flag == "job" || flag == "tag") words.push_back(text::join({flag, value}, "="));
    // Their values change from one night to the next.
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
           {"newest-commit", nullptr, "history goes on from this commit, even if it is older"}}};
}

OpenOptions with_revision(OpenOptions options, const Arguments& arguments) {
  if (arguments.has("older-commit") && arguments.has("newest-commit"))
    throw InputError("--older-commit and --newest-commit contradict each other; keep one");
  const Checkout checkout{arguments.word(0).empty()
                              ? std::filesystem::path()
                              : std::filesystem::absolute(arguments.word(0)).parent_path()};
  options.commit = arguments.has("commit")
                       ? arguments.value("commit")
                       : first_variable({"CI_COMMIT_SHA", "GITHUB_SHA", "GIT_COMMIT",
                                         "BUILDKITE_COMMIT", "CIRCLE_SHA1"});
  const auto head = checkout.hash_of("HEAD");
  if (options.commit.empty() && !arguments.has("commit")) options.commit = head;
  const auto hash =
      head.empty() || options.commit == head ? head : checkout.hash_of(options.commit);

  options.branch = branch_under_test(arguments, checkout, !head.empty() && hash == head);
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
  if (!options.branch.empty()) {
    for (auto& word : words_for("branch", options.branch)) rerun.push_back(std::move(word));
  }
  if (arguments.has("older-commit")) rerun.emplace_back("--older-commit");
  return options;
}

}  // namespace hpclaunch::cli
