// A file that a run takes to the cluster.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace hpclaunch::store {

struct Blob {
  /// On this machine; when empty, the content is `text`.
  std::filesystem::path file{};
  std::string text{};

  /// Hands on the content in pieces, at least one, and returns its name: `FINGERPRINT-BYTES`.
  /// Throws `InputError` when the file cannot be read.
  std::string read(const std::function<void(std::string_view)>& sink) const;
};

}  // namespace hpclaunch::store
