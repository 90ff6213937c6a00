// A pipeline's files, merged into one tree.
#pragma once

#include "gitlab/notes.hpp"
#include "gitlab/repository.hpp"
#include "hpclaunch/gitlab.hpp"

namespace hpclaunch::gitlab {

struct MergedFiles {
  NodePtr root{};
  /// Some include was not read, so a missing job or key is not an error: it may be defined there.
  bool is_partial = false;
};

/// Merges the includes in order, each after its own includes, and then `file` over them. Throws
/// `InputError`.
MergedFiles merge_includes(const std::filesystem::path& file, Repository& repository,
                           const GitlabOptions& options, Notes& notes);

/// Guards against YAML aliases that expand to a huge tree. Adds up the values and bytes of the
/// trees it is given, and throws `InputError` when the total or a depth is over the limit. Later
/// steps can then walk the trees with no check.
class SizeLimit {
 public:
  void count(const Node& node, std::size_t depth = 0);

 private:
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace hpclaunch::gitlab
