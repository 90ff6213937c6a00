// A GitLab pipeline's cluster jobs as a suite file (docs/gitlab.md).
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "hpclaunch/error.hpp"

namespace hpclaunch {

struct GitlabOptions {
  /// Win over all the pipeline's variables, and are written to the suite.
  std::map<std::string, std::string> variables{};
  /// From a job key to the variable that holds it, over the default mapping. Empty means none.
  std::map<std::string, std::string> mapping{};
  /// From the name in an `include: project` to a checkout of that project.
  std::map<std::string, std::filesystem::path> projects{};
  /// The repository's top folder. Empty: the nearest with `.gitlab-ci.yml` or `.git`.
  std::filesystem::path root{};
  /// Where the suite will be saved, since it names scripts from there.
  std::filesystem::path suite_folder = ".";
  /// A mount of a needed job's log folder becomes a mount of that job's output folder.
  bool link_outputs = false;
};

struct ImportedSuite {
  std::string text{};
  /// With each cell of a matrix counted.
  std::size_t jobs = 0;
  /// The cluster jobs that could not be carried over.
  std::vector<std::string> left_out{};
  /// All that was not carried over, each at its place in the pipeline.
  std::vector<Diagnostic> notes{};
};

/// Only reads files: it runs nothing and connects to nothing. Throws `InputError` for a pipeline
/// that is not valid, or of which no job can be carried over.
ImportedSuite import_gitlab(const std::filesystem::path& file, const GitlabOptions& options = {});

}  // namespace hpclaunch
