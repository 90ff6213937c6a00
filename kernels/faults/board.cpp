#include "faults/board.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <tuple>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// Shorter than the watchdog's tick, so that a rank that waits does not look asleep.
constexpr double look_seconds = 0.04;

std::string shared_folder(const Options& options) {
  if (!options.shared_dir.empty()) return options.shared_dir;
  const bool json_is_a_file =
      !options.json.empty() && options.json != "-" && !is_special_file(options.json);
  std::string folder = json_is_a_file ? folder_of(options.json) : ".";
  if (access(folder.c_str(), W_OK | X_OK) == 0) return folder;
  return environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR");
}

bool is_note(const std::string& name) { return name.rfind("rank-", 0) == 0; }

}  // namespace

Board::Board(const Options& options, std::string launch_id)
    : id_(std::move(launch_id)), path_(shared_folder(options) + "/.hpclaunch-workload-" + id_) {}

std::vector<std::string> Board::names() const {
  // Opening the parent makes an NFS client forget that the folder was missing.
  close(open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return list_folder(path_);
}

bool Board::has(const char* name) const {
  const std::vector<std::string> present = names();
  return std::find(present.begin(), present.end(), name) != present.end();
}

bool Board::put(const std::string& name, const std::string& text) const {
  mkdir(path_.c_str(), 0700);
  return write_whole(path_ + "/" + name, text);
}

// Only rank 0 reads a file from each rank, so the storage's load grows no faster than the job.
std::vector<std::string> Board::gather(int rank, int ranks, const std::string& text) const {
  if (ranks == 1) return {text};
  const std::string offers = path_ + "/offers";
  const auto require = [&](bool written) {
    if (written) return;
    throw std::runtime_error("cannot write in " + folder_of(path_) + ": " + last_error() +
                             "; give --shared-dir a writable folder that all nodes share");
  };
  mkdir(path_.c_str(), 0700);
  mkdir(offers.c_str(), 0700);
  require(put(format("offers/%d", rank), text));
  std::vector<std::string> texts;
  while (rank != 0) {
    if (has("all-offers")) texts = unpack_texts(read_text(path_ + "/all-offers"));
    if (texts.size() == static_cast<size_t>(ranks)) return texts;
    sleep_seconds(look_seconds);
  }
  const auto offer_count = [&] {
    const std::vector<std::string> found = list_folder(offers);
    return std::count_if(found.begin(), found.end(),
                         [](const auto& name) { return name[0] != '.'; });
  };
  while (offer_count() < ranks) sleep_seconds(look_seconds);
  for (int other = 0; other < ranks; ++other) {
    const std::string file = format("%s/%d", offers.c_str(), other);
    texts.push_back(read_text(file));
    unlink(file.c_str());
  }
  rmdir(offers.c_str());
  require(put("all-offers", pack_texts(texts)));
  return texts;
}

void Board::end_gather() const {
  if (unlink((path_ + "/all-offers").c_str()) == 0) rmdir(path_.c_str());
}

void Board::set_marker() const { std::ignore = put("marker", ""); }

void Board::remove_marker() const {
  if (unlink((path_ + "/marker").c_str()) == 0) rmdir(path_.c_str());
}

bool Board::post(const Note& note) const {
  return put(format("rank-%d", note.rank), note_text(note));
}

size_t Board::note_count() const {
  const std::vector<std::string> present = names();
  return std::count_if(present.begin(), present.end(), is_note);
}

std::vector<Note> Board::notes(int ranks) const {
  std::vector<std::optional<Note>> by_rank(ranks);
  for (const std::string& name : names()) {
    const auto note = is_note(name) ? read_note(read_text(path_ + "/" + name)) : std::nullopt;
    if (note && note->rank < ranks) by_rank[note->rank] = note;
  }
  std::vector<Note> notes;
  for (const std::optional<Note>& note : by_rank) {
    if (note) notes.push_back(*note);
  }
  return notes;
}

bool Board::claim_report() const {
  mkdir(path_.c_str(), 0700);
  return mkdir((path_ + "/reporter").c_str(), 0700) == 0 || errno != EEXIST;
}

void Board::remove() const {
  for (const std::string& name : names()) {
    if (name != "." && name != "..") std::remove((path_ + "/" + name).c_str());
  }
  rmdir(path_.c_str());
}

void Board::set_reported() const { std::ignore = put("reported", ""); }

}  // namespace hpclaunch::workload
