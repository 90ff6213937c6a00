#include "suite/yaml_text.hpp"

#include <re2/re2.h>
#include <yaml-cpp/emitter.h>

namespace hpclaunch::suite {

std::string yaml_scalar(const std::string& value, bool in_brackets) {
  static const RE2 bare(
      R"((?:[A-Za-z_/$]|\.[A-Za-z_./]|--)(?:[\w./${}:=@+,-]*[\w./}])?|0|[1-9]\d{0,8})");
  static const RE2 keyword(R"((?i)null|yes|no|on|off|y|n|\.inf|\.nan|---.*)");
  if (RE2::FullMatch(value, bare) && !RE2::FullMatch(value, keyword) &&
      !(in_brackets && value.find_first_of("{},:") != std::string::npos)) {
    return value;
  }
  YAML::Emitter quoted;
  quoted << YAML::DoubleQuoted << value;
  return quoted.c_str();
}

}  // namespace hpclaunch::suite
