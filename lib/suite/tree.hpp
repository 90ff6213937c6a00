// A YAML document as an immutable tree in which every value knows where it was written.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/diagnostics.hpp"

namespace hpclaunch::suite {

struct Node;
using NodePtr = std::shared_ptr<const Node>;

struct Mark {
  std::shared_ptr<const std::string> file{};
  int line = 0;
  int column = 0;

  [[nodiscard]] Location location() const { return {file ? *file : "", line, column}; }
};

struct Entry {
  std::string key{};
  Mark mark{};
  NodePtr value{};
  /// For a job's key, how many layers lie under the one that set it.
  int layer = 0;
};

struct Node {
  /// `blank` is a key with nothing after it; `null` is spelt out.
  enum class Kind { blank, null, scalar, list, map };

  Kind kind = Kind::blank;
  Mark mark{};
  std::string text{};
  /// The text is never expanded.
  bool literal = false;
  /// A scalar with no quotes, which other YAML readers may take for a number.
  bool bare = false;
  /// A list under GitLab's `!reference` tag.
  bool is_reference = false;
  std::vector<NodePtr> items{};
  /// In file order, with `<<` merged in.
  std::vector<Entry> entries{};

  /// Null when absent, or when this is not a map.
  [[nodiscard]] NodePtr find(std::string_view key) const;
};

/// Throws `InputError` when the text cannot be read at all. Mistakes that leave a usable tree, such
/// as a repeated key, go to `diagnostics`.
NodePtr parse_tree(const std::string& text, const std::string& file, Diagnostics& diagnostics);

NodePtr read_tree(const std::filesystem::path& file, Diagnostics& diagnostics);

/// Reads a file as GitLab does: of two equal keys the later wins, with a warning, `<<` overrides
/// the keys above it, and `!reference` is kept. Gives one document, or a header and a document.
std::vector<NodePtr> parse_gitlab_documents(const std::string& text, const std::string& file,
                                            Diagnostics& diagnostics);

/// `over` on top of `under`: maps merge, and anything else replaces. Either may be null.
NodePtr merge(const NodePtr& under, const NodePtr& over);

}  // namespace hpclaunch::suite
