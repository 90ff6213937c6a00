#include "cli/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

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
