// Tells from its name whether a variable is a secret, when no job lists it as one.
#pragma once

#include <string_view>

namespace hpclaunch {

/// Whether the name is like a credential's: `HF_TOKEN`, `WANDB_API_KEY`, `DB_PASSWORD`, but
/// not `MAX_TOKENS`, `EOS_TOKEN` or `TOKEN_FILE`.
bool looks_like_secret(std::string_view name);

}  // namespace hpclaunch
