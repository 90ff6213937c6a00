// The import's warnings about what it could not carry over.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "suite/value_reader.hpp"

namespace hpclaunch::gitlab {

using suite::Entry;
using suite::Node;
using suite::NodePtr;

/// A place in the pipeline, from whatever has one.
struct Place : Location {
  Place(const Location& where) : Location(where) {}            // NOLINT(*-explicit-*)
  Place(const Node& node) : Location(node.mark.location()) {}  // NOLINT(*-explicit-*)
};

/// Throws `InputError`, which ends the import.
template <class... Args>
[[noreturn]] void refuse(const Place& where, fmt::format_string<Args...> format, Args&&... args) {
  throw InputError({{.where = where, .message = fmt::format(format, std::forward<Args>(args)...)}});
}

/// Equal messages become one note, which lists all their places.
class Notes {
 public:
  template <class... Args>
  void add(const Place& where, fmt::format_string<Args...> format, Args&&... args) {
    note_at(where, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Keeps the job out of the suite, and notes why.
  template <class... Args>
  void leave_out(const std::string& job, const Place& where, fmt::format_string<Args...> format,
                 Args&&... args) {
    note_at(where, fmt::format(format, std::forward<Args>(args)...)).left_out.insert(job);
    left_out_.insert(job);
  }

  [[nodiscard]] bool is_left_out(const std::string& job) const { return left_out_.contains(job); }

  /// The notes, in the order of their places in the files.
  [[nodiscard]] std::vector<Diagnostic> list() const;

 private:
  struct Note {
    std::set<std::tuple<std::string, int, int>> places;
    std::set<std::string> left_out;
  };

  Note& note_at(const Location& where, const std::string& message);

  std::map<std::string, Note> notes_;
  std::set<std::string> left_out_;
};

/// Names for a message: `a`, `a and b`, or `a, b, c and 4 more`.
std::string some_of(const std::vector<std::string>& names);

/// Whether a list holds the item.
bool has_item(const auto& list, const auto& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

}  // namespace hpclaunch::gitlab
