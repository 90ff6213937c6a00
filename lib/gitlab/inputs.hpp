// Fills in the `$[[ inputs.NAME ]]` placeholders of a file that has a `spec: inputs` header.
#pragma once

#include "gitlab/notes.hpp"

namespace hpclaunch::gitlab {

/// The document, with each input replaced by its value in `given`, which may be null, or by its
/// default. Throws `InputError` for an input that has neither.
NodePtr with_inputs(const NodePtr& document, const Node& header, const NodePtr& given);

}  // namespace hpclaunch::gitlab
