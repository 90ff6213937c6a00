// Expansion of `$NAME`, `${NAME}`, `${env:NAME}`, `${output:JOB}` and `$$`.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

struct Expansion {
  std::string text{};
  /// The first secret that went into it, if any.
  std::string secret{};
  /// The names listed under `secrets` that went into it, and the variables that those are made
  /// from.
  std::set<std::string> listed{};
};

/// Each text that a variable is defined as, in any layer of any job.
using AllDefinitions = std::multimap<std::string, std::string>;

/// What the variables that are `listed` as secrets, or named like credentials, are made from.
struct SecretSources {
  std::set<std::string> environment{};
  std::set<std::string> variables{};
  /// The names in either set that go into a secret listed under `secrets`.
  std::set<std::string> listed{};
};

SecretSources trace_secrets(const AllDefinitions& definitions, const std::set<std::string>& listed);

/// The variables that one job sees. Define them all before the first expansion.
class Variables {
 public:
  struct Definition {
    std::string text{};
    Location where{};
    /// The text is final, and a `$` in it is a dollar sign.
    bool literal = false;
    bool is_secret = false;
  };

  /// A later definition of a name replaces an earlier one.
  void define(const std::string& name, Definition definition);
  void undefine(const std::string& name) { definitions_.erase(name); }
  /// The name is a secret, and so are the environment variables that its definition reads.
  void mark_secret(const std::string& name);
  /// Treats these names as secrets, along with any flag or environment variable that is named like
  /// a credential. Unlike a secret listed under `secrets`, each may be unset or empty.
  void hide(SecretSources sources) { hidden_ = std::move(sources); }
  /// Defines a variable that was given by a flag. Call `hide` first.
  void define_given(const std::string& name, const std::string& value);

  /// Throws `InputError` for an undefined name, a cycle, or a result over 1 MiB.
  Expansion expand(std::string_view text);

  /// Gives `job` each variable that it lacks; one that is made from a secret becomes a secret. Two
  /// kinds are left out: with a warning, one that needs an undefined name; silently, one that holds
  /// a listed secret which this job does not ask for in `secrets`, `default_secrets` or its own
  /// variables.
  void export_to(Job& job, const std::vector<Secret>& default_secrets, Diagnostics& diagnostics);

 private:
  Expansion value_of(const std::string& name);
  Expansion from_environment(const std::string& name, bool is_assigned_to_credential = false);
  std::set<std::string> secrets_asked_by(const Job& job,
                                         const std::vector<Secret>& default_secrets);

  std::map<std::string, Definition> definitions_;
  std::map<std::string, Expansion> expanded_;
  std::set<std::string> secrets_;
  SecretSources hidden_;
  std::vector<std::string> in_progress_;
};

}  // namespace hpclaunch
