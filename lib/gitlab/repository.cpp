#include "gitlab/repository.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"
#include "suite/selection.hpp"

namespace hpclaunch::gitlab {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_files_searched = 1'000'000;

std::string_view without_leading_slashes(std::string_view path) {
  return path.substr(std::min(path.find_first_not_of('/'), path.size()));
}

}  // namespace

std::optional<fs::path> Repository::locate(std::string_view path) const {
  const auto inside = fs::path(without_leading_slashes(path)).lexically_normal();
  if (inside.empty() || *inside.begin() == "..") return std::nullopt;
  return (root_ / inside).lexically_normal();
}

std::vector<std::string> Repository::files_for_include(std::string_view wildcard) {
  const auto quoted = RE2::QuoteMeta(std::string(without_leading_slashes(wildcard)));
  const RE2 regex(text::replace_all(text::replace_all(quoted, "\\*\\*", ".*"), "\\*", "[^/]*"),
                  RE2::Quiet);
  std::vector<std::string> found;
  for (const auto& file : files()) {
    if (RE2::FullMatch(file, regex)) found.push_back(file);
  }
  return found;
}

bool Repository::has_file_matching(const std::string& glob) {
  const auto [known, fresh] = matches_.emplace(glob, false);
  if (!fresh) return known->second;
  // `exists` has the glob rules of a suite's `changes`, so reuse that matcher with every file
  // marked as changed.
  const SuiteOptions all_changed{.changed_paths = files()};
  return known->second = suite::Selection(all_changed).wants("", "", [&](const char*) {
    return std::vector{glob};
  });
}

const std::vector<std::string>& Repository::files() {
  if (files_) return *files_;
  std::vector<std::string> found;
  std::error_code error;
  fs::recursive_directory_iterator entry(root_, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename() == ".git") entry.disable_recursion_pending();
    if (entry->is_regular_file(ignored)) found.push_back(entry->path().lexically_relative(root_));
    if (found.size() > most_files_searched) {
      throw InputError(fmt::format("{} holds more than {} files; import from a clean checkout",
                                   root_.string(), most_files_searched));
    }
  }
  if (error) throw InputError(fmt::format("cannot list {}: {}", root_.string(), error.message()));
  std::sort(found.begin(), found.end());
  return files_.emplace(std::move(found));
}

fs::path root_above(const fs::path& file) {
  auto start = file.has_parent_path() ? file.parent_path() : ".";
  std::error_code ignored;
  for (auto folder = start;; folder /= "..") {
    if (fs::exists(folder / ".gitlab-ci.yml", ignored) || fs::exists(folder / ".git", ignored)) {
      // The lexical form reads better in messages, but is wrong if `..` follows a symbolic link.
      const auto normal = folder.lexically_normal();
      return fs::equivalent(normal, folder, ignored) ? normal : fs::canonical(folder, ignored);
    }
    if (fs::equivalent(folder, folder / "..", ignored) || ignored) return start;
  }
}

}  // namespace hpclaunch::gitlab
