#include "plan/script/image.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/strings.hpp"
#include "model/diagnostics.hpp"
#include "plan/script/words.hpp"

namespace hpclaunch::script {
namespace {

bool is_host(std::string_view part) {
  return part.find_first_of(".:") != std::string_view::npos || part == "localhost";
}

/// Removes the text before `position` and the separator there, and returns the former.
std::string take_front(std::string_view& text, std::size_t position) {
  std::string front(text.substr(0, position));
  text.remove_prefix(position + 1);
  return front;
}

Image parse_registry_image(std::string_view text) {
  static const RE2 user_form(R"([\w.+$@-]*)");
  static const RE2 registry_form(R"(((\w[\w.-]*|\[[[:xdigit:]:]+\])(:\d+)?)?)");
  static const RE2 rest_form(R"(([a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*))"
                             R"((?::(\w[\w.-]*))??(?:[@:](sha256:[0-9a-f]{64}))?)");
  constexpr auto none = std::string_view::npos;
  Image image;
  auto rest = text;
  if (const auto at = rest.substr(0, rest.find("@sha256:")).rfind('@'); at != none)
    image.user = take_front(rest, at);
  if (text::contains(image.user, ":") && !text::contains(image.user, "/")) {
    // The message does not quote the name, because it may hold a password.
    throw InputError(
        "an image's name has @ only after a user or before sha256:, and holds no password; log in "
        "with the runtime's own credentials file");
  }
  if (const auto hash = rest.find('#'); hash != none) {
    image.registry = take_front(rest, hash);
  } else if (const auto slash = rest.find('/'); slash != none && is_host(rest.substr(0, slash))) {
    image.registry = take_front(rest, slash);
  }
  if (!RE2::FullMatch(image.user, user_form) || !RE2::FullMatch(image.registry, registry_form) ||
      !RE2::FullMatch(std::string(rest), rest_form, &image.name, &image.tag, &image.digest)) {
    throw InputError(
        fmt::format("{} is not an image; write [REGISTRY/]NAME[:TAG][@sha256:64_DIGITS] with NAME "
                    "in lower case, or a file's path from / or ./",
                    in_quotes(text)));
  }
  for (const char* hub : {"docker.io", "index.docker.io", "registry-1.docker.io"}) {
    if (image.registry == hub) image.registry.clear();
  }
  // The digest decides, and neither enroot 3 nor apptainer takes both.
  if (!image.digest.empty()) image.tag.clear();
  return image;
}

}  // namespace

Image Image::parse(std::string_view text) {
  static const RE2 other_form(
      R"((?s)([a-z][a-z0-9-]*://|(docker-archive|docker-daemon|oci-archive|oci):).+)");
  static const RE2 file_form(R"([^:#@]+\.(sif|simg|sqsh|squashfs))");
  constexpr std::string_view docker = "docker://";
  text = text::trim(text);
  const std::string whole(text);
  if (is_rooted(text) || text.starts_with('.')) return {Kind::file, whole};
  if (text.starts_with(docker)) return parse_registry_image(text.substr(docker.size()));
  if (RE2::FullMatch(whole, other_form)) return {Kind::other, whole};
  if (RE2::FullMatch(whole, file_form)) return {Kind::file, "./" + whole};
  return parse_registry_image(text);
}

std::string Image::for_pyxis() const {
  // enroot 3 reads whatever is before an @ as the user, so a digest takes the tag's place.
  const auto version = tag + digest;
  return (user.empty() ? "" : user + "@") + (registry.empty() ? "" : registry + "#") + name +
         (version.empty() ? "" : ":" + version);
}

std::string Image::for_docker(std::string_view registry_prefix) const {
  if (kind != Kind::registry) return name;
  std::string text(registry_prefix);
  // Without a dot or a port, the host would be taken for a Docker Hub account.
  if (!registry.empty()) text += registry + (is_host(registry) ? "/" : ":443/");
  return text + name + (tag.empty() ? "" : ":" + tag) + (digest.empty() ? "" : "@" + digest);
}

std::string Image::identity() const {
  if (kind != Kind::registry) return name;
  Image full = *this;
  if (registry.empty() && !text::contains(name, "/")) full.name = "library/" + name;
  if (tag.empty() && digest.empty()) full.tag = "latest";
  return full.for_docker("");
}

bool Image::can_move() const { return !text::contains(identity(), "@sha256:"); }

}  // namespace hpclaunch::script
