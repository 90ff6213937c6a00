// The board: a folder on shared storage, where each rank's watchdog leaves a note when a run
// stalls. It needs no MPI, so it works before MPI has started and after it has broken. A healthy
// run leaves nothing behind.
//
//   offers/N   where there is no MPI: what rank N tells rank 0 at start-up
//   answers/N  what rank 0 tells it in return
//   answered   all the answers are there
//   marker     exists while the ranks test that all see the folder, and while they shut down
//   rank-N     that rank's note
//   reporter/  made by the one rank that writes the result
//   reported   the result is written, so the others may exit
#pragma once

#include "backend/communicator.hpp"
#include "faults/roll_call.hpp"
#include "flags/options.hpp"

namespace hpclaunch::workload {

class Board {
 public:
  Board(const Options& options, std::string launch_id);

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Sends `text` to rank 0, and returns its answer for this rank. Call it once. It has no
  /// time-out.
  [[nodiscard]] std::string ask_first_rank(int rank, int ranks, const std::string& text,
                                           const Answerer& answerer) const;
  /// For one rank to call, when all are known to have their answers.
  void remove_answers() const;

  void set_marker() const;
  [[nodiscard]] bool has_marker() const { return has("marker"); }
  /// Removes the folder too, unless it holds notes.
  void remove_marker() const;

  [[nodiscard]] bool post(const Note& note) const;
  [[nodiscard]] size_t note_count() const;
  /// By rank.
  [[nodiscard]] std::vector<Note> notes(int ranks) const;

  /// False only when another rank has claimed the report.
  [[nodiscard]] bool claim_report() const;
  [[nodiscard]] bool is_claimed() const { return has("reporter"); }
  void set_reported() const;
  [[nodiscard]] bool is_reported() const { return has("reported"); }

  void remove() const;

 private:
  [[nodiscard]] bool has(const char* name) const;
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool put(const std::string& name, const std::string& text) const;

  std::string id_;
  std::string path_;
};

}  // namespace hpclaunch::workload
