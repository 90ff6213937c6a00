#include "cli/session.hpp"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

#include "base/unicode.hpp"
#include "cli/terminal.hpp"

namespace hpclaunch::cli {
namespace {

std::optional<std::string> read_line(const std::stop_token& stop) {
  std::string line;
  while (!stop.stop_requested()) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 100) <= 0) continue;
    char c = 0;
    if (read(STDIN_FILENO, &c, 1) != 1) break;
    if (c == '\n') return line;
    line += c;
  }
  return std::nullopt;
}

}  // namespace

Session::~Session() {
  if (!listener_.joinable()) return;
  ending_ = true;
  pthread_kill(listener_.native_handle(), SIGINT);
  listener_.join();
}

std::stop_token Session::catch_signals() {
  if (listener_.joinable()) return stop_.get_token();
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A second signal stays blocked: CI systems often send two, and the clean-up is brief.
  listener_ = std::thread([this, signals] {
    int number = 0;
    if (sigwait(&signals, &number) != 0 || ending_) return;
    signal_ = number;
    stop_.request_stop();
  });
  return stop_.get_token();
}

std::optional<int> Session::signal_exit_code() const {
  if (signal_ == 0) return std::nullopt;
  return 128 + signal_;
}

Prompt Session::prompt() {
  // A background job that read the terminal would be stopped, and so wait for ever.
  if (isatty(STDERR_FILENO) == 0 || tcgetpgrp(STDIN_FILENO) != getpgrp()) return {};
  return [this](const std::string& question, bool echo) {
    const std::lock_guard lock(terminal);
    live_lines = 0;
    termios normal{};
    tcgetattr(STDIN_FILENO, &normal);
    termios asking = normal;
    if (!echo) asking.c_lflag &= ~static_cast<tcflag_t>(ECHO);
    tcsetattr(STDIN_FILENO, TCSANOW, &asking);
    write_to(stderr, text::printable(question));
    auto answer = read_line(stop_.get_token());
    tcsetattr(STDIN_FILENO, TCSANOW, &normal);
    if (!echo || !answer) write_to(stderr, "\n");
    return answer;
  };
}

}  // namespace hpclaunch::cli
