// The import's warnings about what it could not carry over.
#pragma once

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

/// Equal messages become one note, which lists all their places.
class Notes {
 public:
  void add(const Location& where, const std::string& message);
  void add(const Node& node, const std::string& message) { add(node.mark.location(), message); }
  /// As `add`; the note also says that the job is left out.
  void leave_out(const std::string& job, const Location& where, const std::string& message);

  /// In file order.
  [[nodiscard]] std::vector<Diagnostic> list() const;

 private:
  struct Note {
    std::set<std::tuple<std::string, int, int>> places;
    std::set<std::string> left_out;
  };

  std::map<std::string, Note> notes_;
};

/// Names for a message: `a`, `a and b`, or `a, b, c and 4 more`.
std::string some_of(const std::vector<std::string>& names);

}  // namespace hpclaunch::gitlab
