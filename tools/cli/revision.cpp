#include "cli/revision.hpp"

#include <cstdlib>

#include "text/strings.hpp"

namespace hpclaunch::cli {
namespace {

/// Empty when nothing tells.
std::string commit_under_test(const Arguments& arguments) {
  if (arguments.has("commit")) return arguments.value("commit");
  for (const char* name :
       {"CI_COMMIT_SHA", "GITHUB_SHA", "GIT_COMMIT", "BUILDKITE_COMMIT", "CIRCLE_SHA1"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  if (arguments.word(0).empty()) return {};
  const auto head = local_host()->run(
      {.argv = {"git", "-C", std::filesystem::absolute(arguments.word(0)).parent_path(),
                "rev-parse", "--verify", "--quiet", "HEAD"}});
  return head.succeeded() ? std::string(text::trim(head.out)) : "";
}

}  // namespace

OptionGroup revision_options() {
  return {"Revision", {{"commit", "ID", "the commit under test; by default CI's, or git's HEAD"}}};
}

OpenOptions with_revision(OpenOptions options, const Arguments& arguments) {
  options.commit = commit_under_test(arguments);
  return options;
}

}  // namespace hpclaunch::cli
