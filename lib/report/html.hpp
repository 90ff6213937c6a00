// The parts that both pages are made of. Text is escaped here; a parameter named `html` is not.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/findings.hpp"

namespace hpclaunch::report {

/// Escapes text for an element's content or a quoted attribute.
std::string escaped(std::string_view words);

/// `<name>words</name>`, or nothing when there are no words.
std::string element(const char* name, std::string_view words);

/// A label with the verdict's sign and colour, which come from the style sheet.
std::string badge(std::string_view verdict, std::string_view words);

/// Labels and their texts; those with no text are left out.
std::string fact_list(const std::vector<Note>& facts);

/// A section with a heading, or nothing when it is empty.
std::string section(const char* title, std::string_view html);

struct Cell {
  std::string html{};
  /// The sort key. With no value, the cell sorts by its text.
  std::optional<double> order{};
};

/// An HTML table that the reader can sort, and filter by text and by verdict.
class Table {
 public:
  /// `what` names the rows: `jobs`.
  Table(const char* what, const std::vector<std::string>& headings);
  void add(std::string_view verdict, const std::vector<Cell>& cells);
  [[nodiscard]] std::string html() const { return html_ + "</tbody></table></div></div>\n"; }

 private:
  std::string html_;
};

struct Page {
  std::string title{};
  /// Colours the headline.
  int exit_code = 0;
  std::string headline{};
  std::vector<Note> facts{};
  std::string lead_html{};
  std::string body_html{};
  std::string script{};
};

std::string to_document(const Page& page);

}  // namespace hpclaunch::report
