#include "run/outcome.hpp"

#include <algorithm>
#include <cmath>
#include <set>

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

std::string describe_suspects(const Hosts& hosts, const std::vector<Suspect>& suspects) {
  constexpr size_t most_named = 4;
  std::string text = rank_name(hosts, suspects.front().rank) + " " + suspects.front().reason;
  for (size_t i = 1; i < suspects.size() && i < most_named; ++i) {
    text.append(i == 1 ? "; also " : ", ").append(rank_name(hosts, suspects[i].rank));
  }
  if (suspects.size() > most_named) text += format(" and %zu more", suspects.size() - most_named);
  return text;
}

Outcome blame_for_wrong_data(const Hosts& hosts, std::vector<Suspect> receivers, int sender,
                             bool is_forwarded) {
  std::string reason = describe_suspects(hosts, receivers);
  if (receivers.size() == 1) return {Verdict::wrong, reason, receivers};
  reason += "; the data cannot tell whose fault it is";
  if (sender < 0) return {Verdict::wrong, reason, receivers};

  std::set<std::string> nodes;
  bool sender_saw_it = false;
  ptrdiff_t remote_receivers = 0;
  for (const Suspect& receiver : receivers) {
    nodes.insert(hosts[receiver.rank]);
    sender_saw_it |= receiver.rank == sender;
    remote_receivers += hosts[receiver.rank] != hosts[sender] ? 1 : 0;
  }
  const Suspect by_sender{sender, "wrong",
                          format("sent data that reached %zu ranks wrong", receivers.size())};
  // One bad NIC gives wrong data to all ranks of its node, and one bad rank to all that it forwards
  // to. Neither is the sender's fault.
  if (sender_saw_it || (!is_forwarded && (nodes.size() > 1 || remote_receivers == 0))) {
    return {Verdict::wrong,
            describe_suspects(hosts, {by_sender}) + "; " +
                describe_suspects(hosts, {receivers.front()}),
            {by_sender}};
  }
  // The sender stays a suspect unless its data reached a rank on another node intact.
  const auto is_remote = [&](const std::string& host) { return host != hosts[sender]; };
  if (remote_receivers == std::count_if(hosts.begin(), hosts.end(), is_remote))
    receivers.push_back(by_sender);
  return {Verdict::wrong, reason, receivers};
}

std::string value_text(long double value, size_t type_size) {
  if (value == std::floor(value) && std::fabs(value) < 0x1p64L) return format("%.0Lf", value);
  return format("%.*Lg", type_size == 8 ? 17 : 9, value);
}

}  // namespace hpclaunch::workload
