// Reading many of a job's artifacts in one round trip.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "shell/remote.hpp"

namespace hpclaunch::store {

struct ListedArtifact {
  std::string name{};
  std::uint64_t bytes = 0;
};

/// The files in the reply to `RunFolder::list_artifacts`, by name.
std::vector<ListedArtifact> read_artifact_sizes(const shell::Reply& reply);

/// Hands each file of the cluster's `folder` to `sink`, whole. False, with nothing handed on, when
/// one cannot be read or no longer has its listed size. Throws as `Remote::run` does.
bool read_together(shell::Remote& remote, const std::string& folder,
                   std::span<const ListedArtifact> files, const std::stop_token& stop,
                   const std::function<void(const std::string& name, std::string_view)>& sink);

}  // namespace hpclaunch::store
