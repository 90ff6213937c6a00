// How a run ended, and who is at fault.
#pragma once

#include <string>
#include <vector>

#include "run/json.hpp"

namespace hpclaunch::workload {

enum class Verdict { passed, wrong, hung, failed };

struct Suspect {
  int rank;
  const char* kind;    ///< wrong, slow, hung or failed.
  std::string reason;  ///< Follows the rank's name: `did not arrive`.
  /// The evidence is against the rank's node, and says nothing of its GPU.
  bool is_whole_node = false;
};

struct Outcome {
  Verdict verdict = Verdict::passed;
  std::string reason{};
  std::vector<Suspect> suspects{};
  /// For `wrong`: where the first wrong value was seen.
  Json::Members mismatch{};
  bool bad_usage = false;
  /// For a failure that need not be any node's: sockets, path, network or setup. Else null.
  const char* cause = nullptr;

  [[nodiscard]] int exit_code() const {
    if (bad_usage) return 2;
    return verdict == Verdict::passed ? 0 : 1;
  }
};

Outcome usage_error(std::string reason);
Outcome failure_of(const char* cause, std::string reason, std::vector<Suspect> suspects = {});

/// The node of each rank. A name is empty where it is not known.
using Hosts = std::vector<std::string>;

/// `rank 2 on n3`.
std::string rank_name(const Hosts& hosts, int rank);

/// The first suspect and its reason, and then the names of a few more.
std::string describe_suspects(const Hosts& hosts, const std::vector<Suspect>& suspects);

/// The `wrong` outcome when `receivers` saw wrong data, all of it from the rank `sender`; -1 when
/// they have no sender in common. `is_forwarded` says that other ranks may have passed the data on,
/// as in a broadcast.
Outcome blame_for_wrong_data(const Hosts& hosts, std::vector<Suspect> receivers, int sender,
                             bool is_forwarded);

/// With the digits that tell neighbouring values of a type of this size apart.
std::string value_text(long double value, size_t type_size);

}  // namespace hpclaunch::workload
