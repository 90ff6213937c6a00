#include "shell/git.hpp"

namespace hpclaunch {

CommandResult ask_git(const std::filesystem::path& folder, std::vector<std::string> words) {
  // In a git hook these variables name the hook's repository, whatever the folder.
  words.insert(words.begin(), {"env", "-u", "GIT_DIR", "-u", "GIT_WORK_TREE", "-u",
                               "GIT_INDEX_FILE", "git", "-C", folder});
  return local_host()->run({.argv = std::move(words), .timeout = std::chrono::minutes(5)});
}

}  // namespace hpclaunch
