// Image names as people write them, and as each runtime wants them.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::script {

struct Image {
  /// `other` has a scheme that only some runtimes know, such as `oras://` or `docker-archive:`.
  enum class Kind { file, registry, other };

  Kind kind = Kind::registry;
  /// The path, the name within the registry, or the whole text.
  std::string name{};
  std::string user{};
  /// Empty for Docker Hub.
  std::string registry{};
  std::string tag{};
  std::string digest{};

  /// Throws `InputError` with the accepted forms.
  static Image parse(std::string_view text);

  /// `[USER@][REGISTRY#]NAME[:TAG]`
  [[nodiscard]] std::string for_pyxis() const;
  /// `[REGISTRY/]NAME[:TAG|@DIGEST]`, after `registry_prefix`.
  [[nodiscard]] std::string for_docker(std::string_view registry_prefix) const;
  /// A text that is the same for all spellings of one image.
  [[nodiscard]] std::string identity() const;
  /// Whether the name may later refer to other content, as a tag may.
  [[nodiscard]] bool can_move() const;
};

}  // namespace hpclaunch::script
