#include "faults/watchdog.hpp"

#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <csignal>
#include <cstring>
#include <thread>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

constexpr double tick_seconds = 0.1;
/// A rank looks at the board once in this many ticks, and only while it is stalled.
constexpr int ticks_per_look = 5;
constexpr double roll_call_seconds = 2.5;
constexpr double report_seconds = 10;
/// SIGALRM ends the process even if the storage that it reports to hangs too.
constexpr unsigned last_resort_seconds = 20;

std::atomic<int> fatal_signal{0};

/// Holds the faulting thread while the watchdog, which can allocate and write, reports.
void on_fatal_signal(int signal) {
  fatal_signal = signal;
  alarm(last_resort_seconds);
  while (true) pause();
}

void catch_fatal_signals() {
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    std::signal(signal, on_fatal_signal);
  }
}

template <typename Condition>
void wait_until(const Condition& condition, double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  while (!condition() && monotonic_seconds() < deadline) sleep_seconds(tick_seconds);
}

}  // namespace

Watchdog::Watchdog(const Options& options, const Launch& launch, Progress& progress,
                   Reporter& reporter)
    : options_(options),
      launch_(launch),
      progress_(progress),
      reporter_(reporter),
      rank_(launch.rank),
      heard_by_all_(!launch.id.empty()),
      board_(options, !launch.id.empty() ? launch.id
                                         : format("%s-%d-%.0f", launch.node.c_str(), getpid(),
                                                  monotonic_seconds())) {
  pthread_getcpuclockid(pthread_self(), &main_clock_);
  std::thread(&Watchdog::watch, this).detach();
  catch_fatal_signals();
}

Board Watchdog::board() const {
  const std::lock_guard lock(board_mutex_);
  return board_;
}

void Watchdog::set_team(int rank, const Board& board, bool heard_by_all) {
  const std::lock_guard lock(board_mutex_);
  rank_ = rank;
  board_ = board;
  heard_by_all_ = heard_by_all;
}

void Watchdog::fail(const std::string& problem) { report_own_fault("failed: " + problem, 0); }

void Watchdog::fail_in_call(const std::string& error) { call_roll(false, error); }

void Watchdog::watch() {
  uint64_t position = 0;
  int ticks = 0;
  double stalled = 0;
  std::bitset<20> activity;
  for (double last = monotonic_seconds();;) {
    sleep_seconds(tick_seconds);
    if (const int signal = fatal_signal) {
      report_own_fault(
          format("crashed with signal %d (%s) %s %s", signal, strsignal(signal),
                 progress_.position() % 2 == 1 ? "in" : "after", progress_.activity().c_str()),
          signal);
    }
    // Time in which this thread could not run does not count: a job may be suspended and resumed.
    const double now = monotonic_seconds();
    stalled += std::min(now - last, 5 * tick_seconds);
    last = now;
    if (progress_.position() != position) {
      position = progress_.position();
      ticks = 0;
      stalled = 0;
      activity.reset();
      continue;
    }
    ++ticks;
    activity <<= 1;
    activity[0] = main_thread_is_active();
    if (stalled >= options_.timeout_seconds ||
        (ticks % ticks_per_look == 0 && board().note_count() > 0)) {
      call_roll(2 * activity.count() <= std::min<size_t>(ticks, activity.size()), "");
    }
  }
}

bool Watchdog::main_thread_is_active() {
  const timespec before = main_time_;
  clock_gettime(main_clock_, &main_time_);
  if (main_time_.tv_nsec != before.tv_nsec || main_time_.tv_sec != before.tv_sec) return true;
  return line_after(read_text("/proc/self/status"), "State:\t").rfind('R', 0) == 0;
}

void Watchdog::take_charge() {
  progress_.halt();
  if (in_charge_.exchange(true)) progress_.stay_if_halted();
  alarm(last_resort_seconds);
}

template <typename Judge>
void Watchdog::report_once(const Judge& judgement) {
  const Board meeting = board();
  if (reporter_.hosts().size() == 1) {
    reporter_.publish(judgement());
  } else if (meeting.claim_report()) {
    reporter_.publish(judgement());
    meeting.set_reported();
  } else {
    wait_until([&] { return meeting.is_reported(); }, report_seconds);
  }
}

void Watchdog::call_roll(bool asleep, const std::string& error) {
  take_charge();
  const Board meeting = board();
  const size_t ranks = reporter_.hosts().size();
  const Note note{rank_, launch_.node, progress_.position(), asleep, progress_.activity(), error};
  const bool posted = ranks > 1 && meeting.post(note);
  if (posted) {
    wait_until([&] { return meeting.note_count() >= ranks || meeting.is_claimed(); },
               roll_call_seconds);
  }
  report_once([&] {
    RollCall roll{meeting.notes(static_cast<int>(ranks)),
                  {},
                  options_.timeout_seconds,
                  posted && heard_by_all_};
    if (!posted || roll.notes.empty()) roll.notes = {note};
    roll.hosts = complete_hosts(reporter_.hosts(), roll.notes, launch_.task_nodes);
    roll.others_finished = shutting_down_ && roll.heard_by_all && !meeting.has_marker();
    reporter_.set_hosts(roll.hosts);
    return judge(roll);
  });
  _exit(1);
}

void Watchdog::report_own_fault(const std::string& reason, int signal) {
  take_charge();
  report_once([&] {
    const std::vector<Suspect> suspects{{rank_, "failed", reason}};
    return Outcome{Verdict::failed, accusation(reporter_.hosts(), suspects), suspects};
  });
  if (signal != 0) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  _exit(1);
}

}  // namespace hpclaunch::workload
