#include <algorithm>
#include <array>

#include "hpclaunch/setup.hpp"
#include "model/json.hpp"

namespace hpclaunch {

std::string_view to_string(SiteCheck::Result result) {
  constexpr std::array names{"ok", "absent", "skipped", "unknown", "failed"};
  return names.at(static_cast<std::size_t>(result));
}

int SiteReport::exit_code() const {
  const auto has = [&](SiteCheck::Result result) {
    return std::any_of(checks.begin(), checks.end(),
                       [&](const SiteCheck& check) { return check.result == result; });
  };
  if (has(SiteCheck::Result::failed)) return 1;
  return has(SiteCheck::Result::unknown) ? 3 : 0;
}

std::string to_json(const SiteReport& report) {
  auto checks = Json::array();
  for (const auto& check : report.checks) {
    checks.push_back({{"name", check.name},
                      {"result", to_string(check.result)},
                      {"detail", check.detail},
                      {"fix", check.fix}});
  }
  return dump({{"schema", 1},
               {"cluster", report.cluster},
               {"exit_code", report.exit_code()},
               {"checks", checks}});
}

}  // namespace hpclaunch
