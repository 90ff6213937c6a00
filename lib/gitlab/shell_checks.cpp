#include "gitlab/shell_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hpclaunch::gitlab {
namespace {

/// Whether Slurm, the shell or the login sets this variable on the node.
bool is_set_on_nodes(const std::string& name) {
  static const std::set<std::string> names{
      "EUID",   "FUNCNAME", "HOME",   "HOSTNAME", "IFS",   "LANG",       "LD_LIBRARY_PATH",
      "LINENO", "OLDPWD",   "OPTARG", "OPTIND",   "PATH",  "PIPESTATUS", "PPID",
      "PWD",    "RANDOM",   "REPLY",  "SECONDS",  "SHELL", "TMPDIR",     "UID",
      "USER",   "_"};
  return names.contains(name) || name.starts_with("SLURM") || name.starts_with("BASH");
}

/// The job key that the variable is mapped to; empty when there is none.
std::string key_held_by(const std::string& name, const Mapping& mapping) {
  const auto found = std::find_if(mapping.begin(), mapping.end(),
                                  [&](const auto& entry) { return entry.second == name; });
  return found == mapping.end() || found->first == "output" || found->first == "scheduler"
             ? ""
             : found->first;
}

}  // namespace

std::vector<Diagnostic> check_runner_code(const JobVariables& variables, const ScriptFacts* script,
                                          const std::vector<UnresolvedVariable>& unresolved,
                                          const Mapping& mapping, Notes& notes) {
  const auto& shell = variables.shell;
  for (const auto& code : shell.dropped) {
    notes.add(code.mark.location(),
              fmt::format("{} is shell code for the runner, and only its plain export lines are "
                          "carried over; move what the job needs to its script or to job_setup",
                          code.key));
  }
  std::vector<Diagnostic> obstacles;
  std::set<std::string> unresolved_names;
  for (const auto& variable : unresolved) unresolved_names.insert(variable.name);
  for (const auto& [name, where] : shell.computed) {
    if (unresolved_names.contains(name)) continue;
    const auto key = key_held_by(name, mapping);
    const bool is_read = script != nullptr && script->read.contains(name) && !is_set_on_nodes(name);
    if (key.empty() && !is_read) {
      notes.add(where, fmt::format("shell code computes {}, and that value is not carried over; "
                                   "set it under variables if the job reads it",
                                   name));
      continue;
    }
    obstacles.push_back(
        {.where = where,
         .message = fmt::format("shell code computes {}, which {}, and the import runs none; "
                                "set it under variables, or in a matrix",
                                name, key.empty() ? "the batch script reads" : "gives " + key)});
  }
  if (const auto nodes = mapping.find("nodes");
      shell.sourced && nodes != mapping.end() && !variables.has(nodes->second)) {
    obstacles.push_back(
        {.where = *shell.sourced,
         .message = fmt::format("this shell code could set {}, which the job lacks, and the "
                                "import runs none; set it under variables",
                                nodes->second)});
  }
  return obstacles;
}

void check_batch_script(const ScriptFacts& script, const JobVariables& variables,
                        const Mapping& mapping, Notes& notes) {
  for (const auto& [name, where] : script.read) {
    if (variables.has(name) || script.handled.contains(name) || is_predefined(name) ||
        is_set_on_nodes(name) || !key_held_by(name, mapping).empty()) {
      continue;
    }
    notes.add(where,
              fmt::format("the script reads {}, which the pipeline does not define; if it is in "
                          "the project's settings, add it to the job's secrets or variables",
                          name));
  }
  if (script.retry) {
    notes.add(*script.retry,
              "the script mentions a retry, but any failed step fails a job; give the "
              "job \"steps: last\" if only the last one should count");
  }
}

}  // namespace hpclaunch::gitlab
