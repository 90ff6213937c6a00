// A job's members as text.
#pragma once

#include <string>
#include <type_traits>
#include <utility>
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

/// The keys that it sets, with their values: none when unset, and one for each entry of a map.
template <class T>
std::vector<std::pair<std::string, std::string>> describe_field(const std::string& key,
                                                                const T& field) {
  std::vector<std::pair<std::string, std::string>> rows;
  if constexpr (requires { typename T::mapped_type; }) {
    rows.reserve(field.size());
    for (const auto& [name, value] : field)
      rows.emplace_back(key + "." += name, describe_value(value));
  } else if (auto value = describe_value(field); !value.empty()) {
    rows.emplace_back(key, std::move(value));
  }
  return rows;
}

}  // namespace hpclaunch
