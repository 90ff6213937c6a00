// The library's exceptions. A job that fails is a result, never an exception.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace hpclaunch {

/// Where a value was written. Lines and columns count from 1; 0 means that `file` is not a file but
/// a flag such as `--nodes`, or is empty for a value that came from C++.
struct Location {
  std::string file{};
  int line = 0;
  int column = 0;

  friend bool operator==(const Location&, const Location&) = default;
};

struct Diagnostic {
  enum class Severity { error, warning };

  Severity severity = Severity::error;
  Location where{};
  /// What is wrong, and the fix.
  std::string message{};
};

/// `FILE:LINE:COLUMN: error: MESSAGE`, as compilers print it.
std::string to_string(const Diagnostic& diagnostic);

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input is wrong and nothing was submitted. Holds all the mistakes that were found.
class InputError : public Error {
 public:
  explicit InputError(std::vector<Diagnostic> diagnostics);
  explicit InputError(const std::string& message);

  [[nodiscard]] const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

/// The cluster or its run directory cannot be used. Jobs already submitted go on, and the run can
/// be opened again later.
class ClusterError : public Error {
 public:
  using Error::Error;
};

}  // namespace hpclaunch
