#include "shell/process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>

#include <fmt/format.h>

#include "base/strings.hpp"

namespace hpclaunch::shell {
namespace {

using namespace std::chrono_literals;

std::vector<char*> c_strings(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const auto& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> with_inherited(const std::vector<std::string>& overrides) {
  std::vector<std::string> entries = overrides;
  for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const auto prefix = entry.substr(0, entry.find('=') + 1);
    const auto replaces = [&](const std::string& other) { return other.starts_with(prefix); };
    if (std::none_of(overrides.begin(), overrides.end(), replaces)) entries.emplace_back(entry);
  }
  return entries;
}

// Closes every descriptor above 2 in the child, or a long-lived ssh would hold the caller's locks
// and pipes. They are listed one by one, since `addclosefrom_np` needs glibc 2.34, which many login
// nodes lack.
void close_other_files(posix_spawn_file_actions_t& actions) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    const auto file = text::parse_digits(entry->path().filename().string()).value_or(0);
    if (file > STDERR_FILENO) posix_spawn_file_actions_addclose(&actions, static_cast<int>(file));
  }
}

pid_t spawn(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
            const std::array<int, 3>& streams) {
  const auto arguments = c_strings(argv);
  const auto variables = c_strings(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < 3; ++target) {
    posix_spawn_file_actions_adddup2(&actions, streams.at(target), target);
  }
  close_other_files(actions);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return pid;
}

// Gives a failure to start the exit code that a shell would (126 or 127), so that local and remote
// commands end alike.
CommandResult failed_spawn(const std::string& program, const std::error_code& error) {
  const std::string words = fmt::format("{}: {}", program, error.message());
  switch (error.value()) {
    case ENOENT:
      return {.ending = Ending::exited, .code = 127, .err = words + "\n"};
    case E2BIG:
    case EACCES:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOEXEC:
    case ENOTDIR:
      return {.ending = Ending::exited, .code = 126, .err = words + "\n"};
    default:
      return no_status(Ending::not_started, "cannot start " + words);
  }
}

}  // namespace

Process::Process(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
                 Descriptor socket) {
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  input_.writer.make_nonblocking();
  std::array streams{input_.reader.get(), out.writer.get(), err.writer.get()};
  if (socket.is_open()) streams[0] = streams[1] = socket.get();
  pid_ = spawn(argv, with_inherited(environment), streams);
  out_reader_ = std::move(out.reader);
  err_reader_ = std::move(err.reader);
}

Process::~Process() {
  if (ending_) return;
  kill(-pid_, SIGKILL);
  for (const Deadline timeout(20ms); !timeout.passed(); std::this_thread::sleep_for(200us)) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  }
  // A process that is stuck on a dead file server can outlast SIGKILL for hours, so reap it in the
  // background.
  try {
    std::thread([pid = pid_] { waitpid(pid, nullptr, 0); }).detach();
  } catch (const std::system_error&) {
    return;  // No thread could be started. Leave a zombie rather than block.
  }
}

void Process::pump(std::chrono::nanoseconds wait) {
  if (ending_) return;
  write_input();
  std::array<pollfd, 3> streams{{
      {.fd = unsent_.empty() ? -1 : input_.writer.get(), .events = POLLOUT, .revents = 0},
      {.fd = out_reader_.get(), .events = POLLIN, .revents = 0},
      {.fd = err_reader_.get(), .events = POLLIN, .revents = 0},
  }};
  if (!out_reader_.is_open() && !err_reader_.is_open()) {
    // The child has closed its output, so it is probably about to exit. Older kernels cannot poll
    // for an exit, so check again after short pauses that double.
    wait = std::min<std::chrono::nanoseconds>(wait, exit_pause_);
    exit_pause_ = std::min<std::chrono::microseconds>(exit_pause_ * 2, Deadline::poll_interval);
  }
  const timespec limit{.tv_sec = 0, .tv_nsec = wait.count()};
  ppoll(streams.data(), streams.size(), &limit, nullptr);
  check_for_exit();
  out_reader_.read_available(out_);
  err_reader_.read_available(err_);
}

void Process::write_input() {
  if (!unsent_.empty()) {
    const ssize_t count =
        write(input_.writer.get(), unsent_.data() + sent_, unsent_.size() - sent_);
    sent_ += std::max<ssize_t>(count, 0);
    if (sent_ < unsent_.size()) return;
    unsent_.clear();
    sent_ = 0;
  }
  if (input_ends_) input_.writer.close();
}

void Process::check_for_exit() {
  int status = 0;
  const pid_t ended = waitpid(pid_, &status, WNOHANG);
  if (ended == 0) return;
  if (ended < 0) {
    ending_ = no_status(Ending::unknown,
                        "a command's exit status was lost: this process ignores SIGCHLD, or "
                        "waits for children that it did not start");
  } else if (WIFSIGNALED(status)) {
    ending_ = {.ending = Ending::signalled, .code = WTERMSIG(status)};
  } else {
    ending_ = {.ending = Ending::exited, .code = WEXITSTATUS(status)};
  }
}

CommandResult no_status(Ending ending, std::string problem) {
  return {.ending = ending, .problem = std::move(problem)};
}

std::optional<CommandResult> reject_early(const Command& command, const Deadline& deadline) {
  if (command.argv.empty() || command.argv[0].empty()) {
    return no_status(Ending::refused, "the command names no program");
  }
  for (size_t index = 0; index < command.argv.size(); ++index) {
    if (command.argv[index].find('\0') != std::string::npos) {
      return no_status(Ending::refused,
                       fmt::format("argument {} holds a NUL byte; send it as input", index));
    }
  }
  if (deadline.passed()) {
    return no_status(Ending::not_started, deadline.reason() + " before the command started");
  }
  return std::nullopt;
}

CommandResult run_process(const std::vector<std::string>& argv, std::string_view input,
                          const Deadline& deadline) {
  std::optional<Process> process;
  try {
    process.emplace(argv);
  } catch (const std::system_error& error) {
    return failed_spawn(argv[0], error.code());
  }
  process->send(input);
  process->end_input();
  while (!process->ending() && !deadline.passed()) process->pump();
  CommandResult result = process->ending().value_or(no_status(
      Ending::unknown, fmt::format("{} while {} ran; it was killed", deadline.reason(), argv[0])));
  result.out = std::move(process->out());
  result.err = std::move(process->err());
  return result;
}

}  // namespace hpclaunch::shell
