#include "support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace hpclaunch::test {

namespace fs = std::filesystem;

std::string source_dir() { return HPCLAUNCH_SOURCE_DIR; }
std::string binary_dir() { return HPCLAUNCH_BINARY_DIR; }

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "hpcl-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

fs::path write_file(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << content << std::flush;
  if (!file) throw std::runtime_error("cannot write " + path.string());
  return path;
}

fs::path write_program(const fs::path& path, std::string_view content) {
  fs::permissions(write_file(path, content), fs::perms::owner_all, fs::perm_options::add);
  return path;
}

}  // namespace hpclaunch::test
