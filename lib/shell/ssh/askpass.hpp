// Asks the user for passphrases, passwords and codes, both for libssh and for child ssh programs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "shell/descriptor.hpp"
#include "shell/ssh/connection.hpp"

namespace hpclaunch::ssh {

/// Asks, and postpones the deadline by the time that takes. Throws `Refusal` if the user gives up.
std::string ask(const Prompt& prompt, const std::string& question, bool echo, Deadline& deadline);

/// A folder that only this user can enter, removed on destruction. Its path is short enough for
/// the sockets in it.
class PrivateFolder {
 public:
  PrivateFolder();
  ~PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Routes the questions of child ssh programs to a `Prompt`. Answers pass through a FIFO, never
/// through a file, a command line or the environment. With an empty prompt, every question fails.
class Askpass {
 public:
  explicit Askpass(Prompt prompt);

  /// What the child needs in its environment.
  [[nodiscard]] std::vector<std::string> environment() const;

  /// Answers a question if one is waiting. Throws as `ask` does.
  void serve(Deadline& deadline);

 private:
  Prompt prompt_;
  std::unique_ptr<PrivateFolder> folder_;
  shell::Descriptor questions_;
  shell::Descriptor answers_;
  std::string question_;
};

}  // namespace hpclaunch::ssh
