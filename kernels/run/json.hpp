// Writes JSON. The program builds where no JSON library is installed.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace hpclaunch::workload {

class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// Bytes that are not UTF-8 become U+FFFD.
  static Json string(const std::string& text);
  /// Whole numbers are exact, others have `digits`, and what is not finite is null.
  static Json number(long double value, int digits = 7);
  static Json exact(long double value) { return number(value, 17); }
  static Json boolean(bool value) { return Json(value ? "true" : "false"); }
  static Json strings(const std::vector<std::string>& texts);
  static Json array(const std::vector<Json>& elements);
  static Json object(const Members& members);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  explicit Json(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

}  // namespace hpclaunch::workload
