// Feeds a file's text to yaml-cpp, and turns yaml-cpp's errors into messages with a fix.
#pragma once

#include <yaml-cpp/exceptions.h>

#include <streambuf>
#include <string>

#include "model/diagnostics.hpp"

namespace hpclaunch::suite {

/// A stream buffer that bounds yaml-cpp's memory. yaml-cpp holds every token of a [ or { until it
/// knows whether that is a key, and reports no value meanwhile. This throws `InputError` when it
/// reads too far past the last value that was reported.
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

/// Describes a syntax error, with its likely cause and fix. `last_read` is the offset of the last
/// good value.
Diagnostic explain_syntax_error(const YAML::Exception& error, std::string_view text,
                                std::size_t last_read, const std::string& file);

}  // namespace hpclaunch::suite
