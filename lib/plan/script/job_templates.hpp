// Renders a job with the built-in templates or a site's own, and checks that a site's lose nothing.
#pragma once

#include <string>

#include "hpclaunch/job.hpp"
#include "plan/script/template.hpp"

namespace hpclaunch::script {

/// Every variable that a template can use (docs/templates.md), with no value.
const TemplateValues& blank_values();

/// `kind` is `workload`, `command` or `script`. Throws `InputError` for a site's template that is
/// broken, that nothing uses, or that loses a part of the job.
std::string render_job(const Job& job, const std::string& kind, const TemplateValues& values);

}  // namespace hpclaunch::script
