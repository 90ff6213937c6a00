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
  /// The listed secrets, and their sources, that went into it.
  std::set<std::string> listed{};
};

/// Each text that a variable is defined as, in any layer of any job.
using AllDefinitions = std::multimap<std::string, std::string>;

/// What the variables that are `listed` as secrets, or named like credentials, are made from.
struct SecretSources {
  std::set<std::string> environment{};
  std::set<std::string> variables{};
  /// Those of both that go into a listed secret.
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
  /// What these hold is a secret, as is what comes from outside under a credential's name. Unlike a
  /// listed secret, each may be unset or empty.
  void hide(SecretSources sources) { hidden_ = std::move(sources); }
  /// Defines a variable that was given by a flag. Call `hide` first.
  void define_given(const std::string& name, const std::string& value);

  /// Throws `InputError` for an undefined name, a cycle, or a result over 1 MiB.
  Expansion expand(std::string_view text);

  /// Gives `job` each variable that it lacks, as a secret where it is made from one. A variable
  /// that needs an undefined name is left out, with a warning. So is, with none, one that holds a
  /// listed secret which is not asked for by `secrets`, `default_secrets` or the job's own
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
