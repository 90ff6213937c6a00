#include "suite/yaml_text.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

namespace hpclaunch::suite {

std::string yaml_scalar(const std::string& value, bool in_brackets) {
  static const RE2 bare(
      R"((?:[A-Za-z_/$]|\.[A-Za-z_./]|--)(?:[\w./${}:=@+,-]*[\w./}])?|0|[1-9]\d{0,8})");
  static const RE2 keyword(R"((?i)null|yes|no|on|off|y|n|\.inf|\.nan|---.*)");
  if (RE2::FullMatch(value, bare) && !RE2::FullMatch(value, keyword) &&
      !(in_brackets && value.find_first_of("{},:") != std::string::npos)) {
    return value;
  }
  std::string quoted = "\"";
  for (const char c : value) {
    if (c == '\n') {
      quoted += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7F) {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
    }
  }
  return quoted + '"';
}

}  // namespace hpclaunch::suite
