// A job's `container`, `mounts` and `workdir` as the cluster's runtime takes them.
#pragma once

#include <map>
#include <string>

#include "hpclaunch/cluster.hpp"
#include "plan/script/template.hpp"
#include "plan/script/words.hpp"

namespace hpclaunch::script {

/// `CONT` and `MOUNTS` for a `script` job, whatever the runtime. Throws `InputError`.
std::map<std::string, std::string> pyxis_variables(const Job& job);

/// Sets the template variables that concern the job's container, if it has one. Throws `InputError`
/// with all that the runtime cannot do.
void describe_container(const Job& job, const Cluster& cluster, BashWords& words,
                        TemplateValues& values);

}  // namespace hpclaunch::script
