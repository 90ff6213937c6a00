#include "cli/report_paths.hpp"

#include <utility>

#include "base/strings.hpp"
#include "base/time.hpp"
#include "cli/output.hpp"

namespace hpclaunch::cli {
namespace {

Arguments with_paths_expanded(Arguments arguments, const char* placeholder,
                              const std::string& expansion) {
  const auto formats = format_options();
  for (auto& [name, value] : arguments.options) {
    if (name == "artifacts" || formats.has(name))
      value = text::replace_all(value, placeholder, expansion);
  }
  return arguments;
}

}  // namespace

Arguments with_date(Arguments arguments) {
  return with_paths_expanded(std::move(arguments), "{date}", text::local_time("%F"));
}

Arguments with_suite(Arguments arguments, const std::string& suite) {
  if (suite.empty()) return arguments;
  return with_paths_expanded(std::move(arguments), "{suite}", text::file_name_for(suite));
}

bool has_placeholder(const std::string& path) {
  return text::contains(path, "{date}") || text::contains(path, "{suite}");
}

}  // namespace hpclaunch::cli
