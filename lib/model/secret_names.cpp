#include "model/secret_names.hpp"

#include <re2/re2.h>

namespace hpclaunch {

bool looks_like_secret(std::string_view name) {
  static const RE2 credential("(?i)(^|_)(token|secret|password|api_key)$");
  return RE2::PartialMatch({name.data(), name.size()}, credential);
}

}  // namespace hpclaunch
