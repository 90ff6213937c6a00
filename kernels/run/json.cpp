#include "run/json.hpp"

#include <cmath>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// The length of the well-formed sequence of several bytes at `start`, or zero.
size_t utf8_length(const std::string& text, size_t start) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[start + i]); };
  const size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
  if (byte(0) < 0xc2 || byte(0) > 0xf4 || start + length > text.size()) return 0;
  uint32_t code = byte(0) & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

}  // namespace

Json Json::string(const std::string& text) {
  std::string quoted = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '"' || byte == '\\') quoted += '\\';
    if (byte < 0x20) {
      quoted += format("\\u%04x", byte);
    } else if (byte < 0x80) {
      quoted += text[i];
    } else if (const size_t length = utf8_length(text, i)) {
      quoted.append(text, i, length);
      i += length - 1;
    } else {
      quoted += "\\ufffd";
    }
  }
  return Json(quoted + '"');
}

Json Json::number(long double value, int digits) {
  if (!std::isfinite(value)) return Json("null");
  const bool whole = value == std::floor(value) && std::fabs(value) < 0x1p64L;
  return Json(whole ? format("%.0Lf", value) : format("%.*Lg", digits, value));
}

Json Json::strings(const std::vector<std::string>& texts) {
  std::vector<Json> elements;
  elements.reserve(texts.size());
  for (const std::string& text : texts) elements.push_back(string(text));
  return array(elements);
}

Json Json::array(const std::vector<Json>& elements) {
  std::string text = "[";
  for (const Json& element : elements)
    text.append(text.size() > 1 ? ", " : "").append(element.text_);
  return Json(text + ']');
}

Json Json::object(const Members& members) {
  std::string text = "{";
  for (const auto& [name, value] : members) {
    text.append(text.size() > 1 ? ", " : "").append(string(name).text_);
    text.append(": ").append(value.text_);
  }
  return Json(text + '}');
}

}  // namespace hpclaunch::workload
