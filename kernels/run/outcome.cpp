#include "run/outcome.hpp"

#include <cmath>

#include "run/system.hpp"

namespace hpclaunch::workload {

Outcome usage_error(std::string reason) {
  return {Verdict::failed, std::move(reason), {}, {}, true};
}

Outcome failure_of(const char* cause, std::string reason, std::vector<Suspect> suspects) {
  return {Verdict::failed, std::move(reason), std::move(suspects), {}, false, cause};
}

std::string rank_name(const Hosts& hosts, int rank) {
  const bool known = static_cast<size_t>(rank) < hosts.size() && !hosts[rank].empty();
  return format("rank %d on %s", rank, known ? hosts[rank].c_str() : "an unknown node");
}

std::string accusation(const Hosts& hosts, const std::vector<Suspect>& suspects) {
  constexpr size_t most_named = 4;
  std::string text = rank_name(hosts, suspects.front().rank) + " " + suspects.front().reason;
  for (size_t i = 1; i < suspects.size() && i < most_named; ++i) {
    text.append(i == 1 ? "; also " : ", ").append(rank_name(hosts, suspects[i].rank));
  }
  if (suspects.size() > most_named) text += format(" and %zu more", suspects.size() - most_named);
  return text;
}

std::string value_text(long double value, size_t type_size) {
  if (value == std::floor(value) && std::fabs(value) < 0x1p64L) return format("%.0Lf", value);
  return format("%.*Lg", type_size == 8 ? 17 : 9, value);
}

}  // namespace hpclaunch::workload
