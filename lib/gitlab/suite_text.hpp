// Writes an imported suite as YAML for people to read and edit.
#pragma once

#include "gitlab/outline.hpp"

namespace hpclaunch::gitlab {

struct SuiteFile {
  /// Paragraphs of comment, above and below the suite.
  std::vector<std::string> heading{};
  std::vector<std::string> footer{};
  /// GitLab's predefined variables, which the suite reads from the environment at submit time.
  std::set<std::string> predefined{};
  std::vector<std::pair<std::string, std::string>> variables{};
  Outline outline{};
};

std::string suite_text(const SuiteFile& file);

}  // namespace hpclaunch::gitlab
