#include "store/blob.hpp"

#include <fmt/format.h>

#include <fstream>

#include "hpclaunch/error.hpp"
#include "text/strings.hpp"

namespace hpclaunch::store {

std::string Blob::read(const std::function<void(std::string_view)>& sink) const {
  if (file.empty()) {
    sink(text);
    return fmt::format("{}-{}", text::fingerprint(text), text.size());
  }
  constexpr std::uintmax_t piece_bytes = 1 << 20;
  std::error_code ignored;
  std::ifstream stream(file, std::ios::binary);
  std::string buffer(std::min(piece_bytes - 1, std::filesystem::file_size(file, ignored)) + 1,
                     '\0');
  std::string fingerprint;
  std::uintmax_t bytes = 0;
  do {
    stream.read(buffer.data(), std::ssize(buffer));
    if (!stream.is_open() || stream.bad())
      throw InputError(fmt::format("cannot read {}; check its mode", file.string()));
    const std::string_view piece(buffer.data(), stream.gcount());
    fingerprint = text::fingerprint(fingerprint + text::fingerprint(piece));
    bytes += piece.size();
    sink(piece);
  } while (stream);
  return fmt::format("{}-{}", fingerprint, bytes);
}

}  // namespace hpclaunch::store
