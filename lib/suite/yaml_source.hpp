// A file's text on its way into yaml-cpp, and yaml-cpp's errors on their way out.
#pragma once

#include <yaml-cpp/exceptions.h>

#include <streambuf>
#include <string>

#include "model/diagnostics.hpp"

namespace hpclaunch::suite {

/// yaml-cpp keeps every token of a [ or { in memory until it knows whether that is a key, and
/// reports no value meanwhile. So this throws `InputError` when it reads too far past the last one.
class YamlSource : public std::streambuf {
 public:
  YamlSource(const std::string& text, std::string file);

  void note_value_at(std::size_t offset);
  [[nodiscard]] std::size_t last_value() const { return last_value_; }

 private:
  int_type underflow() override;

  std::string text_;
  std::string file_;
  std::size_t served_ = 0;
  std::size_t last_value_ = 0;
  std::size_t signs_ahead_ = 0;
};

/// With the likely cause and its fix. `last_read` is the offset of the last good value.
Diagnostic explain_syntax_error(const YAML::Exception& error, std::string_view text,
                                std::size_t last_read, const std::string& file);

}  // namespace hpclaunch::suite
