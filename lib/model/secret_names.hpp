// Which variables are taken for secrets although no job lists them.
#pragma once

#include <string_view>

namespace hpclaunch {

/// Whether the name is like a credential's: `HF_TOKEN`, `WANDB_API_KEY`, `DB_PASSWORD`, but
/// not `MAX_TOKENS`, `EOS_TOKEN` or `TOKEN_FILE`.
bool looks_like_secret(std::string_view name);

}  // namespace hpclaunch
