// The folder of this machine that artifacts are copied to. It holds a list of the copies, so that
// those of an earlier run can be told from what people put there. Nothing here follows a link below
// the folder, so nothing outside it is written or removed.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "shell/descriptor.hpp"

namespace hpclaunch::store {

/// One job's part of the folder. Every function throws `Error` when it cannot write.
class ArtifactFolder {
 public:
  using Sink = std::function<void(std::string_view)>;

  /// Removes the job's copies from another run than `run_token`'s, unless they were changed since.
  ArtifactFolder(std::filesystem::path root, const std::string& suite, const std::string& job,
                 std::string run_token);

  /// Replaces the file in one step with what `produce` hands to its sink.
  void write(const std::string& name, const std::function<void(const Sink&)>& produce);
  /// Adds the files written so far to the list.
  void save_list();

  /// Removes the unchanged copies of all the suite's jobs.
  static void remove_copies(const std::filesystem::path& root, const std::string& suite);

 private:
  ArtifactFolder(std::filesystem::path root, std::filesystem::path list, std::string run_token);

  /// -1 when it is missing or a link.
  int open_folder(const std::filesystem::path& relative, bool creates);
  /// Returns the new file's stamp.
  std::string replace(const std::filesystem::path& relative,
                      const std::function<void(const Sink&)>& produce);
  /// Also removes the folders that this leaves empty.
  void remove(std::filesystem::path relative);
  void remove_unchanged_copies();

  std::filesystem::path root_;
  /// The path of the list of copies, relative to the root.
  std::filesystem::path list_;
  std::string run_token_;
  /// Each copy's size and time of modification, by its name in the job's folder.
  std::map<std::string, std::string> stamps_;
  /// The folder that was opened last.
  std::filesystem::path open_path_;
  shell::Descriptor open_;
};

}  // namespace hpclaunch::store
