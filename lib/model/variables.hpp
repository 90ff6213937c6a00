// Expansion of `$NAME`, `${NAME}`, `${env:NAME}`, `${output:JOB}` and `$$`.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

struct Expansion {
  std::string text{};
  /// The first secret that went into it, if any.
  std::string secret{};
};

/// The variables that one job sees. Define them all before the first expansion.
class Variables {
 public:
  struct Definition {
    std::string text{};
    Location where{};
    /// The text is final, and a `$` in it is a dollar sign.
    bool literal = false;
  };

  /// A later definition of a name replaces an earlier one.
  void define(const std::string& name, Definition definition);
  void undefine(const std::string& name) { definitions_.erase(name); }
  /// The name is a secret, and so are the environment variables that its definition reads.
  void mark_secret(const std::string& name);

  /// Throws `InputError` for an undefined name, a cycle, or a result over 1 MiB.
  Expansion expand(std::string_view text);

  /// Gives `job` each variable that it lacks, as a secret where it is made from one. A variable
  /// that needs an undefined name is left out, with a warning.
  void export_to(Job& job, Diagnostics& diagnostics);

 private:
  Expansion value_of(const std::string& name);
  Expansion from_environment(const std::string& name);

  std::map<std::string, Definition> definitions_;
  std::map<std::string, Expansion> expanded_;
  std::set<std::string> secrets_;
  std::vector<std::string> in_progress_;
};

}  // namespace hpclaunch
