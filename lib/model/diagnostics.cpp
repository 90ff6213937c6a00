#include "model/diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch {
namespace {

std::string as_lines(const std::vector<Diagnostic>& diagnostics) {
  std::vector<std::string> lines;
  lines.reserve(diagnostics.size());
  for (const auto& diagnostic : diagnostics) lines.push_back(to_string(diagnostic));
  return text::join(lines, "\n");
}

}  // namespace

std::string to_string(const Diagnostic& diagnostic) {
  const auto& [file, line, column] = diagnostic.where;
  std::string place = line > 0 ? fmt::format("{}:{}:{}", file, line, column) : file;
  if (!place.empty()) place += ": ";
  const bool is_error = diagnostic.severity == Diagnostic::Severity::error;
  return fmt::format("{}{}: {}", place, is_error ? "error" : "warning", diagnostic.message);
}

InputError::InputError(std::vector<Diagnostic> diagnostics)
    : Error(as_lines(diagnostics)), diagnostics_(std::move(diagnostics)) {}

InputError::InputError(const std::string& message)
    : Error(message), diagnostics_{{.message = message}} {}

void Diagnostics::error(const Location& where, std::string message) {
  add({Diagnostic::Severity::error, where, std::move(message)});
}

void Diagnostics::warning(const Location& where, std::string message) {
  add({Diagnostic::Severity::warning, where, std::move(message)});
}

void Diagnostics::add(const Diagnostic& diagnostic) {
  const bool is_error = diagnostic.severity == Diagnostic::Severity::error;
  if (is_error ? is_full() : std::ssize(list_) - errors_ >= most_listed) return;
  if (!seen_.insert(to_string(diagnostic)).second) return;
  list_.push_back(diagnostic);
  if (is_error) ++errors_;
}

void Diagnostics::add(const InputError& error, const Location& where) {
  for (auto diagnostic : error.diagnostics()) {
    if (diagnostic.where.file.empty()) diagnostic.where = where;
    add(diagnostic);
  }
}

std::vector<Diagnostic> Diagnostics::finish() {
  std::stable_sort(list_.begin(), list_.end(), [](const Diagnostic& a, const Diagnostic& b) {
    return std::tie(a.where.file, a.where.line, a.where.column) <
           std::tie(b.where.file, b.where.line, b.where.column);
  });
  if (is_full()) list_.push_back({.message = "there may be more mistakes; fix these first"});
  if (has_errors()) throw InputError(list_);
  return list_;
}

Location location_in(const std::string& file, std::string_view text, std::size_t offset) {
  const auto before = text.substr(0, offset);
  return {file, 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n')),
          static_cast<int>(offset - before.rfind('\n'))};
}

std::string in_quotes(std::string_view text) {
  return fmt::format("\"{}\"", text::shorten(text::one_line(text), 120));
}

}  // namespace hpclaunch
