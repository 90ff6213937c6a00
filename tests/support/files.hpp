// Scratch folders and whole-file reads and writes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hpclaunch::test {

/// The checkout, and its build folder. No header holds the paths, so ccache serves other checkouts.
std::string source_dir();
std::string binary_dir();

/// A new folder, removed with everything in it on destruction.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Throws when the file cannot be read.
std::string read_file(const std::filesystem::path& path);

/// Creates missing folders, and returns the path.
std::filesystem::path write_file(const std::filesystem::path& path, std::string_view content);

/// As `write_file`, and makes the file executable.
std::filesystem::path write_program(const std::filesystem::path& path, std::string_view content);

}  // namespace hpclaunch::test
