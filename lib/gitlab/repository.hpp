// Finds files in a checkout by the paths and wildcards that a pipeline uses.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hpclaunch::gitlab {

class Repository {
 public:
  explicit Repository(std::filesystem::path root) : root_(std::move(root)) {}

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }

  /// Resolves a path from the repository's root. No value for a path that leads outside it.
  [[nodiscard]] std::optional<std::filesystem::path> locate(std::string_view path) const;

  /// The matching files, sorted. `*` stays within a folder, and `**` does not.
  std::vector<std::string> files_for_include(std::string_view wildcard);

  /// Matches by the glob rules of `exists` and `changes`. Throws `InputError` for an invalid glob.
  bool has_file_matching(const std::string& glob);

 private:
  const std::vector<std::string>& files();

  std::filesystem::path root_;
  std::optional<std::vector<std::string>> files_;
  std::map<std::string, bool> matches_;
};

/// The nearest folder above `file` that has `.gitlab-ci.yml` or `.git`; else the folder of `file`.
std::filesystem::path root_above(const std::filesystem::path& file);

}  // namespace hpclaunch::gitlab
