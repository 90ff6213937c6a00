// Child processes of this machine.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/host.hpp"
#include "shell/deadline.hpp"
#include "shell/descriptor.hpp"

namespace hpclaunch::shell {

/// A child that leads a session of its own, so it has no terminal to wait on and gets no Ctrl-C.
/// It starts with no signal blocked or ignored. If it still runs on destruction, its whole process
/// group is killed.
class Process {
 public:
  /// `environment` holds `NAME=value` entries that override the inherited ones. Throws
  /// `std::system_error` when the program cannot be started.
  /// An open `socket` becomes its standard input and output, in place of pipes.
  explicit Process(const std::vector<std::string>& argv,
                   const std::vector<std::string>& environment = {}, Descriptor socket = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Queues bytes for standard input.
  void send(std::string_view bytes) { unsent_ += bytes; }
  /// Closes standard input once the queue is empty.
  void end_input() { input_ends_ = true; }

  /// Writes queued input and reads new output, waiting at most `wait`, which must be under a
  /// second.
  void pump(std::chrono::nanoseconds wait = Deadline::poll_interval);

  /// The child's output so far. Callers may remove what they have handled.
  std::string& out() { return out_; }
  std::string& err() { return err_; }

  /// Set by `pump` when the process has ended and all that it wrote has been read. Its children may
  /// live on.
  [[nodiscard]] const std::optional<CommandResult>& ending() const { return ending_; }

 private:
  void write_input();
  void check_for_exit();

  // The reading end stays open here too, so that a write can never raise SIGPIPE.
  Pipe input_ = make_pipe();
  Descriptor out_reader_;
  Descriptor err_reader_;
  std::string unsent_;
  size_t sent_ = 0;
  bool input_ends_ = false;
  std::string out_;
  std::string err_;
  pid_t pid_ = 0;
  std::chrono::microseconds exit_pause_{50};
  std::optional<CommandResult> ending_;
};

/// The result of a command that has no exit status.
CommandResult no_status(Ending ending, std::string problem);

/// The result for a command that must not be started, because it is malformed or its deadline has
/// passed. No value when it may run.
std::optional<CommandResult> reject_early(const Command& command, const Deadline& deadline);

/// Runs a program on this machine to its end, or kills its group at the deadline.
CommandResult run_process(const std::vector<std::string>& argv, std::string_view input,
                          const Deadline& deadline);

}  // namespace hpclaunch::shell
