// We write the archive ourselves, because tar can neither rename each file nor confirm that a file
// still has the content that the plan's hash covers.
#include "model/blob.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <unordered_map>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"

namespace hpclaunch {
namespace {

constexpr std::size_t tar_block = 512;
constexpr std::size_t tar_end = 2 * tar_block;

std::size_t tar_padding(std::uintmax_t bytes) {
  return (tar_block - bytes % tar_block) % tar_block;
}

/// In GNU tar's format, with no owner and no time.
std::string tar_header(std::string_view name, int mode, std::uintmax_t bytes, char type) {
  std::string header(tar_block, '\0');
  const auto put = [&](std::size_t at, std::string_view field) {
    header.replace(at, field.size(), field);
  };
  put(0, name.substr(0, 100));
  put(100, fmt::format("{1:07o}{0}0000000{0}0000000{0}{2:011o}{0}00000000000{0}        {3}", '\0',
                       mode, bytes, type));
  put(257, "ustar  ");
  const auto add = [](int sum, char byte) { return sum + static_cast<unsigned char>(byte); };
  put(148, fmt::format("{:06o}{}", std::accumulate(header.begin(), header.end(), 0, add), '\0'));
  return header;
}

/// A name that is too long for the header goes before it, as an entry of its own.
std::string tar_headers_of(const BlobFile& file) {
  std::string headers;
  if (const auto bytes = file.target.size() + 1; bytes > 100) {
    headers = tar_header("././@LongLink", 0644, bytes, 'L') + file.target;
    headers.append(1 + tar_padding(bytes), '\0');
  }
  return headers +
         tar_header(file.target, file.is_executable ? 0755 : 0644, file.content.bytes, '0');
}

}  // namespace

Content read_content(const std::filesystem::path& file,
                     const std::function<void(std::string_view)>& sink) {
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
  return {fmt::format("{}-{}", fingerprint, bytes), bytes};
}

std::string Blob::manifest_name() const {
  // Plans store this name, and `submit --run` compares it, so the text must not change.
  std::string manifest;
  for (const auto& file : files)
    manifest +=
        file->content.name + (file->is_executable ? " 755 " : " 644 ") + file->target + '\0';
  return fmt::format("{}-{}", text::fingerprint(manifest), manifest.size());
}

std::string Blob::archive_name() const {
  std::uintmax_t bytes = tar_end;
  for (const auto& file : files) {
    const auto name_bytes = file->target.size() + 1;
    if (name_bytes > 100) bytes += tar_block + name_bytes + tar_padding(name_bytes);
    bytes += tar_block + file->content.bytes + tar_padding(file->content.bytes);
  }
  return fmt::format("{}-{}", text::fingerprint(manifest_name()), bytes);
}

void Blob::write_archive(const std::function<void(std::string_view)>& sink) const {
  for (const auto& file : files) {
    const auto require_same = [&](bool is_same) {
      if (is_same) return;
      throw InputError(
          fmt::format("{} changed while it was being sent; submit again", file->source.string()));
    };
    sink(tar_headers_of(*file));
    std::uintmax_t bytes = 0;
    const auto sent = read_content(file->source, [&](std::string_view piece) {
      bytes += piece.size();
      require_same(bytes <= file->content.bytes);
      sink(piece);
    });
    require_same(sent.name == file->content.name);
    sink(std::string(tar_padding(bytes), '\0'));
  }
  sink(std::string(tar_end, '\0'));
}

std::vector<SharedBlob> share_files(const std::map<std::string, Blob>& blobs) {
  // Files that are in exactly the same sets form a group. Each set in turn splits every group into
  // the files that it holds and the rest. A group is kept as a linked list of its sets; link 0 is
  // the empty list.
  struct Link {
    std::size_t before;
    const std::string* user;
  };
  std::vector<Link> links{{0, nullptr}};
  std::unordered_map<const BlobFile*, std::size_t> group_of;
  std::vector<std::shared_ptr<const BlobFile>> files;
  for (const auto& [name, blob] : blobs) {
    std::map<std::size_t, std::size_t> next_of;
    for (const auto& file : blob.files) {
      auto& group = group_of[file.get()];
      if (group == 0) files.push_back(file);
      const auto [next, is_new] = next_of.try_emplace(group, links.size());
      if (is_new) links.push_back({group, &name});
      group = next->second;
    }
  }
  std::map<std::size_t, Blob> groups;
  for (auto& file : files) {
    auto& group = groups[group_of[file.get()]];
    group.files.push_back(std::move(file));
  }
  std::vector<SharedBlob> shared;
  for (auto& [group, blob] : groups) {
    auto& users = shared.emplace_back(SharedBlob{std::move(blob)}).users;
    for (auto link = group; link != 0; link = links[link].before)
      users.push_back(*links[link].user);
  }
  return shared;
}

}  // namespace hpclaunch
