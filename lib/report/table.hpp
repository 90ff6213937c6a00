// Prints rows as aligned columns for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hpclaunch/report.hpp"

namespace hpclaunch::report {

struct TableRow {
  /// Any bytes. They are made printable.
  std::vector<std::string> cells;
  /// Picks the colour of the cell in `TableStyle::verdict_column`.
  Verdict verdict = Verdict::pending;
};

struct TableStyle {
  bool colour = false;
  std::size_t verdict_column = 1;
  /// The widest line, in terminal columns. 0 for no limit.
  std::size_t width = 0;
  /// Wraps the last cell of a row that is too wide. Otherwise cells are cut, and a row is one line.
  bool wrap = false;
  /// With `wrap`, a wider first cell gets a line of its own.
  std::size_t widest_name = SIZE_MAX;
};

/// Each column is as wide as its widest cell, and two spaces from the next.
std::string format_table(std::vector<TableRow> rows, const TableStyle& style = {});

/// One row, for a caller that fixes the widths of all columns but the last. A cell that is too wide
/// pushes the rest to the right.
std::string format_row(const TableRow& row, const std::vector<std::size_t>& widths,
                       const TableStyle& style = {});

}  // namespace hpclaunch::report
