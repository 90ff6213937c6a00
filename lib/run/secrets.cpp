#include "run/secrets.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/diagnostics.hpp"
#include "model/secret_names.hpp"

namespace hpclaunch::run {

Secrets::Secrets(const std::vector<Job>& jobs) {
  for (const auto& job : jobs) {
    for (const auto& secret : job.secrets) {
      if (secret.value) given_[{job.name, secret.name}] = *secret.value;
    }
  }
}

std::vector<std::string> Secrets::of(const StoredJob& job) const {
  std::vector<std::string> settings;
  for (const auto& secret : job.secrets) {
    std::string value;
    if (const auto given = given_.find({job.name, secret.name}); given != given_.end()) {
      value = given->second;
    } else if (const char* exported = std::getenv(secret.name.c_str());
               exported != nullptr && secret.from_environment) {
      value = exported;
    }
    // CI systems hand out an empty value for a secret that a pipeline may not have.
    if (value.empty()) {
      throw InputError(fmt::format(
          "job {} is not submitted, because the secret {} is not set; {}", in_quotes(job.name),
          secret.name,
          secret.from_environment
              ? "export it and try again"
              : "set what the suite makes it from, and use submit with the suite and --run"));
    }
    settings.push_back(secret.name + "=" + value);
  }
  return settings;
}

std::set<std::string> withheld_names(const Cluster& cluster, const StoredPlan& plan) {
  auto names = plan.secret_names;
  // Over SSH, jobs inherit nothing from the launcher's environment.
  if (!cluster.ssh.destination.empty()) return names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(text::split(*entry, '=').front());
    // Slurm's own commands log in with SLURM_JWT.
    if (looks_like_secret(name) && text::is_variable_name(name) && name != "SLURM_JWT")
      names.insert(name);
  }
  return names;
}

}  // namespace hpclaunch::run
