#include "base/file.hpp"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/unicode.hpp"
#include "hpclaunch/error.hpp"

namespace hpclaunch::text {

std::string read_text_file(const std::filesystem::path& path, std::size_t limit_mib) {
  const auto unreadable = [&] {
    return InputError(
        fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             &std::fclose);
  if (!file) throw unreadable();
  std::string bytes;
  std::array<char, 65536> block{};
  while (const auto count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
    if (bytes.size() > limit_mib << 20) {
      throw InputError(
          fmt::format("{} is larger than the limit of {} MiB; split it", path.string(), limit_mib));
    }
  }
  if (std::ferror(file.get()) != 0) throw unreadable();
  return normalize_file_text(bytes);
}

}  // namespace hpclaunch::text
