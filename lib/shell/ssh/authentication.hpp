// Proves who the user is, over a libssh session whose host key has been checked.
#pragma once

#include <map>
#include <string>

#include "shell/ssh/config.hpp"
#include "shell/ssh/session.hpp"

namespace hpclaunch::ssh {

/// Passphrases by key file. They are kept between logins, so that reconnecting needs no prompt.
using Passphrases = std::map<std::string, std::string>;

/// Throws `Refusal` when the server accepts nothing that the user has, and `Failure` otherwise.
void authenticate(Session& session, const Config& config, const Prompt& prompt,
                  Passphrases& passphrases, Deadline& deadline);

}  // namespace hpclaunch::ssh
