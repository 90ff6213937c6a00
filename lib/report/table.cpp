#include "report/table.hpp"

#include <algorithm>

#include "base/layout.hpp"
#include "base/unicode.hpp"
#include "report/verdicts.hpp"

namespace hpclaunch::report {
namespace {

std::string cut_to_columns(const std::string& cell, std::size_t width) {
  if (text::columns(cell) <= width) return cell;
  const auto dots = std::min<std::size_t>(width, 3);
  return std::string(text::first_columns(cell, width - dots)).append(dots, '.');
}

}  // namespace

std::string format_row(const TableRow& row, const std::vector<std::size_t>& widths,
                       const TableStyle& style) {
  const bool cuts = style.width > 0 && !style.wrap;
  std::string out;
  std::size_t used = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (i > 0) start = std::max(start + widths.at(i - 1) + 2, used + 1);
    auto cell = text::one_line(row.cells[i]);
    if (cuts) cell = cut_to_columns(cell, style.width - std::min(start, style.width));
    if (cell.empty()) continue;
    // Cutting the name would not do: the jobs of a matrix differ only at the ends of their names.
    if (style.wrap && i == 0 && text::columns(cell) > widths.at(0)) {
      out += text::hang("", cell, style.width);
      continue;
    }
    out.append(start - used, ' ');
    if (style.wrap && i + 1 == row.cells.size())
      return out + text::hang(std::string(start, ' '), cell, style.width).substr(start);
    out += paint(row.verdict, cell, style.colour && i == style.verdict_column);
    used = start + text::columns(cell);
  }
  return out + '\n';
}

std::string format_table(std::vector<TableRow> rows, const TableStyle& style) {
  std::vector<std::size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.cells.size()));
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      auto& cell = row.cells[i] = text::one_line(row.cells[i]);
      // One long name or node list must not push the other columns off the screen.
      if (style.width > 0 && !style.wrap && i + 1 < row.cells.size())
        cell = cut_to_columns(cell, style.width / 3);
      const auto size = text::columns(cell);
      if (i > 0 || size <= style.widest_name) widths[i] = std::max(widths[i], size);
    }
  }
  std::string table;
  for (const auto& row : rows) table += format_row(row, widths, style);
  return table;
}

}  // namespace hpclaunch::report
