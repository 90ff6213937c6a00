// Reads GitLab's variables, follows their references, and converts them to a suite's syntax.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gitlab/notes.hpp"

namespace hpclaunch::gitlab {

struct Definition {
  std::string text{};
  Location where{};
  /// `expand: false`: a `$` in the text is a plain dollar sign.
  bool literal = false;
  /// The value is in a file that was not read. `text` then only refers to the variable itself.
  bool is_unknown = false;
};

using Definitions = std::map<std::string, Definition>;

/// Reads a `variables` map, which may be null. Warns of values that GitLab reads in a surprising
/// way, such as `010`.
Definitions read_variables(const NodePtr& map, Notes& notes);

struct Piece {
  std::string written{};
  /// The variable that this piece refers to; empty for plain text.
  std::string name{};
};

/// Cuts text at `$NAME`, `${NAME}`, `%NAME%` and `$$`.
std::vector<Piece> pieces_of(std::string_view text);
/// The variables that the text refers to. A `%NAME%` counts only when `defined` has it.
std::vector<std::string> names_in(std::string_view text, const Definitions& defined = {});

/// Whether GitLab sets this variable for each job.
bool is_predefined(std::string_view name);
/// Whether this is a predefined variable that holds a token or a password.
bool is_credential(std::string_view name);

/// The variables that one job sees.
class Scope {
 public:
  /// Throws `InputError` when variables refer to each other in a cycle.
  explicit Scope(Definitions definitions);

  /// Null when not defined.
  [[nodiscard]] const Definition* find(const std::string& name) const;
  /// Whether another variable refers to it.
  [[nodiscard]] bool is_referred_to(const std::string& name) const;
  /// The names, plus all names that they refer to directly or indirectly, defined or not.
  [[nodiscard]] std::set<std::string> with_references(std::vector<std::string> names) const;

  /// The same value in a suite's syntax, with references kept.
  [[nodiscard]] std::string to_suite_syntax(const Definition& definition) const;
  /// Expands the defined variables in text that is in a suite's syntax. Throws `InputError` when
  /// the result is over 1 MiB.
  std::string expand(std::string_view value, const Location& where);

 private:
  void check_circles(const std::string& name, std::vector<std::string>& path,
                     std::map<std::string, std::size_t>& depths) const;

  Definitions definitions_;
  std::map<std::string, std::vector<std::string>> references_;
  std::set<std::string> referred_to_;
  std::map<std::string, std::string> expanded_;
};

/// Whether the node is neither blank nor null.
bool has_value(const Node& node);
/// Throws `InputError` unless the node is a truth value.
bool is_true(const Node& node, std::string_view key);
/// As `suite::items_of`, with lists inside the list spliced in and empty items dropped.
std::vector<NodePtr> flat_items(const NodePtr& node);

}  // namespace hpclaunch::gitlab
