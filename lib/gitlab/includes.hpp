// A pipeline's files, merged into one tree.
#pragma once

#include "gitlab/notes.hpp"
#include "gitlab/repository.hpp"
#include "hpclaunch/gitlab.hpp"

namespace hpclaunch::gitlab {

struct MergedFiles {
  NodePtr root{};
  /// An include was not read, so a name that is missing may well be there.
  bool is_partial = false;
};

/// Merges the includes in order, nested ones first, and the file over them. Throws `InputError`.
MergedFiles merge_includes(const std::filesystem::path& file, Repository& repository,
                           const GitlabOptions& options, Notes& notes);

/// Counts the values of trees with their aliases followed. Throws `InputError` once the total, or a
/// depth, is more than an import may take, so that later steps can walk them freely.
class SizeLimit {
 public:
  void count(const Node& node, std::size_t depth = 0);

 private:
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace hpclaunch::gitlab
