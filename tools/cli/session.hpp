// What a command shares with the rest of the process: its signals and its terminal.
#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

struct Session {
  /// The word that runs this program again.
  std::string program;
  /// What the program is for, in a line.
  std::string summary;
  /// The site's own, if any: a command that follows a run hands it each event.
  EventHandler on_event;
  /// The site's own, if any: it sees each cluster before a command does.
  std::function<void(Cluster&)> prepare_cluster;
  /// Held while drawing on the terminal or asking at it.
  std::mutex terminal;
  /// Lines of live table that stand below the cursor's last message.
  int live_lines = 0;

  /// The names of the suite and the first cluster that the command is about; empty until known.
  std::string suite;
  std::string cluster;
  /// Of the earlier reports that the command has removed, for the files that take their place.
  std::map<std::filesystem::path, std::filesystem::perms> report_modes;

  explicit Session(std::string program_word) : program(std::move(program_word)) {}
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// From now on SIGINT and SIGTERM only request this stop. Call before starting any thread.
  std::stop_token catch_signals();
  /// 128 plus the signal's number, once one has come.
  [[nodiscard]] std::optional<int> signal_exit_code() const;

  /// Asks at the terminal; empty when there is none.
  Prompt prompt();

 private:
  std::stop_source stop_;
  std::atomic<int> signal_ = 0;
  std::atomic<bool> ending_ = false;
  std::thread listener_;
};

}  // namespace hpclaunch::cli
