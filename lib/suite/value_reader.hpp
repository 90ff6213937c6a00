// Typed values out of tree nodes.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "model/variables.hpp"
#include "suite/tree.hpp"

namespace hpclaunch::suite {

/// Throws `InputError` at the node's place.
[[noreturn]] void refuse(const Node& node, const std::string& message);

/// Runs `read`, and records what it throws. Mistakes with no place of their own get the node's.
template <class Read>
void collect(Diagnostics& diagnostics, const Node& node, Read read) {
  try {
    read();
  } catch (const InputError& error) {
    diagnostics.add(error, node.mark.location());
  }
}

/// Records each key of the map that is not in `known`, with the nearest one that is.
void check_keys(const Node& map, const std::vector<std::string>& known, std::string_view what,
                Diagnostics& diagnostics);

/// The functions below throw `InputError`, in which `key` names the value.

/// A map's entries. A blank or null node has none.
const std::vector<Entry>& entries_of(const Node& node, std::string_view key);
/// A list's items. A lone value counts as a list of one.
std::vector<NodePtr> items_of(const NodePtr& node);
/// The text as written, with no variables expanded.
const std::string& raw_text(const Node& node, std::string_view key);
std::vector<std::string> raw_texts(const NodePtr& node, std::string_view key);

/// Defines the map's entries; a null one undefines its name.
void define_variables(const NodePtr& map, Variables& variables, Diagnostics& diagnostics);

/// Reads values after expanding them.
class ValueReader {
 public:
  explicit ValueReader(Variables& variables) : variables_(variables) {}

  /// Refuses a value that is made from a secret.
  [[nodiscard]] std::string text(const Node& node, std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(const NodePtr& node, std::string_view key) const;
  [[nodiscard]] int count(const Node& node, std::string_view key) const;
  [[nodiscard]] double number(const Node& node, std::string_view key) const;
  [[nodiscard]] bool flag(const Node& node, std::string_view key) const;
  [[nodiscard]] std::chrono::milliseconds duration(const Node& node, std::string_view key) const;
  /// The index of the value in `choices`.
  [[nodiscard]] std::size_t choice(const Node& node, std::string_view key,
                                   const std::vector<std::string>& choices) const;

 private:
  Variables& variables_;
};

}  // namespace hpclaunch::suite
