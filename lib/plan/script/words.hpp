// Users' text as words of a batch script.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::script {

/// Goes between two words to continue a command on the next line.
inline constexpr std::string_view next_line = " \\\n  ";

/// One bash word that means exactly `text`, and that sbatch neither refuses nor reads as
/// directives.
std::string bash_word(std::string_view text);

/// Quotes the words of one script.
class BashWords {
 public:
  /// As `bash_word`, with each `output_of` as its variable.
  std::string word(std::string_view text);
  /// As `word`, and a leading `~/` is the home folder.
  std::string path(std::string_view text);
  /// Whether some word holds quoted text that shellcheck would flag as a mistake.
  [[nodiscard]] bool has_literal_text() const { return has_literal_text_; }

 private:
  bool has_literal_text_ = false;
};

/// Whether `BashWords::path` gives an absolute path.
bool is_rooted(std::string_view path);

}  // namespace hpclaunch::script
