#include "base/file.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"

namespace hpclaunch::text {
namespace {

std::string from_utf16(std::string bytes, const char* encoding, const std::string& file) {
  auto* const converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw InputError(fmt::format("{} is UTF-16, which this system cannot read; use UTF-8", file));
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  auto unread = bytes.size();
  auto room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (unread == 0) return text;
  const auto line = 1 + std::count(text.begin(), text.end(), '\n');
  const auto column = text.size() - text.rfind('\n');
  throw InputError({{.where = {file, static_cast<int>(line), static_cast<int>(column)},
                     .message = "this is not valid UTF-16; save the file as UTF-8"}});
}

}  // namespace

// yaml-cpp can decode too, but keeps the text to itself. Scripts need it, and so do the checks for
// mistakes that yaml-cpp lets pass, such as the ! that it drops from `! grep ERROR log`.
std::string decode_file(std::string_view bytes, const std::string& file) {
  std::string text(bytes);
  // YAML 1.2, section 5.2: UTF-16 starts with a byte order mark or with an ASCII character.
  const auto zero = bytes.substr(0, 2).find('\0');
  if (zero == 0 || bytes.starts_with("\xFE\xFF")) {
    text = from_utf16(std::move(text), "UTF-16BE", file);
  } else if (zero == 1 || bytes.starts_with("\xFF\xFE")) {
    text = from_utf16(std::move(text), "UTF-16LE", file);
  }
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  // A lone CR ends a line only in a file that has no other line end.
  return replace_all(text, contains(text, "\n") ? "\r\n" : "\r", "\n");
}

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
  return decode_file(bytes, path.string());
}

}  // namespace hpclaunch::text
