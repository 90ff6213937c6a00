#include "plan/gitignore.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "base/strings.hpp"

namespace hpclaunch {
namespace {

/// Whether the globs match the path's parts. It backtracks only to the last `**`, so no pattern
/// takes exponential time.
bool matches_parts(const std::vector<std::string>& globs, std::span<const std::string> parts) {
  std::size_t glob = 0;
  std::size_t retry_glob = 0;
  std::size_t retry_part = 0;
  for (std::size_t part = 0; part < parts.size();) {
    if (glob < globs.size() && globs[glob] == "**") {
      retry_glob = ++glob;
      retry_part = part;
    } else if (glob < globs.size() && fnmatch(globs[glob].c_str(), parts[part].c_str(), 0) == 0) {
      ++glob;
      ++part;
    } else if (retry_glob > 0) {
      glob = retry_glob;
      part = ++retry_part;
    } else {
      return false;
    }
  }
  return glob == globs.size();
}

}  // namespace

void IgnoreRules::add(std::string_view file_text, const std::filesystem::path& folder) {
  if (file_text.starts_with("\xEF\xBB\xBF")) file_text.remove_prefix(3);
  for (auto line : text::split(file_text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{.folder = {folder.begin(), folder.end()},
              .is_negated = line.starts_with('!'),
              .is_for_folders = line.ends_with('/')};
    if (rule.is_negated) line.remove_prefix(1);
    if (rule.is_for_folders) line.remove_suffix(1);
    if (!text::contains(line, "/")) rule.globs.emplace_back("**");
    if (line.starts_with('/')) line.remove_prefix(1);
    for (const auto glob : text::split(line, '/')) rule.globs.emplace_back(glob);
    // `a/**` is all that is in `a`, and not `a` itself.
    if (rule.globs.back() == "**") rule.globs.emplace_back("*");
    rules_.push_back(std::move(rule));
  }
}

bool IgnoreRules::ignores(const std::filesystem::path& path, bool is_folder) const {
  const std::vector<std::string> parts(path.begin(), path.end());
  const auto last = std::find_if(rules_.rbegin(), rules_.rend(), [&](const Rule& rule) {
    return (is_folder || !rule.is_for_folders) && rule.folder.size() < parts.size() &&
           std::equal(rule.folder.begin(), rule.folder.end(), parts.begin()) &&
           matches_parts(rule.globs, std::span(parts).subspan(rule.folder.size()));
  });
  return last != rules_.rend() && !last->is_negated;
}

}  // namespace hpclaunch
