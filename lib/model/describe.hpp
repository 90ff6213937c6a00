// A job's members as text.
#pragma once

#include <string>
#include <vector>

#include "base/strings.hpp"
#include "hpclaunch/job.hpp"

namespace hpclaunch {

std::string describe_value(const Expectation& limits);
std::string describe_value(const Metric& metric);
inline std::string describe_value(const std::string& text) { return text; }
inline std::string describe_value(int count) { return std::to_string(count); }
inline std::string describe_value(bool flag) { return flag ? "true" : "false"; }
inline std::string describe_value(Steps steps) { return steps == Steps::last ? "last" : "worst"; }
inline std::string describe_value(const Container& container) { return container.image; }
inline std::string describe_value(const Secret& secret) { return secret.name; }
inline std::string describe_value(const StagedFile& file) { return file.source.string(); }
inline std::string describe_value(const Template& own) { return own.file; }

template <class T>
std::string describe_value(const T& value) {
  if constexpr (requires { value.to_string(); }) {
    return value.to_string();
  } else if constexpr (requires { value.has_value(); }) {
    return value ? describe_value(*value) : "";
  } else {
    std::vector<std::string> items;
    items.reserve(value.size());
    for (const auto& item : value) items.push_back(describe_value(item));
    return text::join(items, ", ");
  }
}

}  // namespace hpclaunch
