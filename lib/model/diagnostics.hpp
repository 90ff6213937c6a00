// Collects a file's mistakes, so that they are reported together.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "hpclaunch/error.hpp"

namespace hpclaunch {

/// Keeps each message once, even for a mistake in a base that many jobs extend.
class Diagnostics {
 public:
  void error(const Location& where, std::string message);
  void warning(const Location& where, std::string message);
  void add(const Diagnostic& diagnostic);
  /// Adds the error's mistakes, at `where` if they have no place of their own.
  void add(const InputError& error, const Location& where);

  [[nodiscard]] bool has_errors() const { return errors_ > 0; }
  /// Further errors are dropped: nobody reads so many, and a file could hold millions.
  [[nodiscard]] bool is_full() const { return errors_ >= most_listed; }

  /// Throws `InputError` if there was an error; otherwise gives the warnings. Both in file order.
  std::vector<Diagnostic> finish();

 private:
  static constexpr int most_listed = 200;

  std::vector<Diagnostic> list_;
  std::set<std::string> seen_;
  int errors_ = 0;
};

/// The line and column of a byte of a file's text.
Location location_in(const std::string& file, std::string_view text, std::size_t offset);

/// The text in double quotes, on one line and not too long, for a message.
std::string in_quotes(std::string_view text);

}  // namespace hpclaunch
