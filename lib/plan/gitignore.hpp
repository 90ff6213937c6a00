// The patterns of gitignore(5), for a checkout that git cannot be asked about.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch {

/// Paths are relative to the checkout's root.
class IgnoreRules {
 public:
  /// Takes in the text of a `.gitignore` that lies in `folder`. Later patterns win.
  void add(std::string_view file_text, const std::filesystem::path& folder);

  /// Judges the path itself, and not the folders above it.
  [[nodiscard]] bool ignores(const std::filesystem::path& path, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> folder;
    /// A glob for each part of a path below `folder`; `**` stands for any number of parts.
    std::vector<std::string> globs{};
    bool is_negated = false;
    bool is_for_folders = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace hpclaunch
