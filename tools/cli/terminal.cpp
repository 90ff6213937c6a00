#include "cli/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/unicode.hpp"
#include "cli/arguments.hpp"

namespace hpclaunch::cli {

bool write_to(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

bool has_colour(std::FILE* stream) {
  const char* refused = std::getenv("NO_COLOR");
  return is_terminal(stream) && (refused == nullptr || *refused == '\0');
}

TerminalSize size_of(std::FILE* stream) {
  winsize size{};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return {};
  return {size.ws_col, size.ws_row};
}

std::string format_table(std::vector<TableRow> rows, bool colour, std::size_t width) {
  std::vector<std::size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.cells.size()));
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      auto& cell = row.cells[i] = text::one_line(row.cells[i]);
      // One long name or node list must not push the other columns off the screen.
      if (width > 0 && i + 1 < row.cells.size()) cell = text::shorten(cell, width / 3);
      widths[i] = std::max(widths[i], text::length(cell));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::size_t used = 0;
    std::size_t column = 0;
    for (std::size_t i = 0; i < row.cells.size() && (width == 0 || column < width); ++i) {
      const auto cell = width == 0 ? row.cells[i] : text::shorten(row.cells[i], width - column);
      if (!cell.empty()) {
        table.append(column - used, ' ').append(i == 1 ? paint(row.verdict, cell, colour) : cell);
        used = column + text::length(cell);
      }
      column += widths[i] + 2;
    }
    table += '\n';
  }
  return table;
}

void print_diagnostics(const std::vector<Diagnostic>& diagnostics) {
  for (auto diagnostic : diagnostics) {
    if (diagnostic.where.file.empty()) diagnostic.where.file = program_name();
    write_to(stderr, text::printable(to_string(diagnostic)) + "\n");
  }
}

void print_message(std::string_view message) {
  write_to(stderr, fmt::format("{}: {}\n", program_name(), text::printable(message)));
}

}  // namespace hpclaunch::cli
