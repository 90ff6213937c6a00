// The built-in templates, a site's own on top of them, and what a site's must keep.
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
