#include "double/mail.hpp"

#include <unistd.h>

#include <cstdio>

#include "double/state.hpp"
#include "run/system.hpp"

namespace emulated {

namespace files = hpclaunch::workload;

std::string Mailbox::path(int from, int to, uint64_t number) const {
  return files::format("%s-%d-to-%d-%s", prefix_.c_str(), from, to, std::to_string(number).c_str());
}

void Mailbox::send(int to, const Letter& letter) {
  const std::string text = letter.subject + '\n' + letter.data;
  require(files::write_whole(path(rank_, to, ++sent_.at(to)), text), "a letter cannot be written");
}

bool Mailbox::is_delivered(int to) const {
  return access(path(rank_, to, sent_.at(to)).c_str(), F_OK) != 0;
}

std::optional<std::string> Mailbox::take(int from, const std::string& subject) {
  const std::string file = path(from, rank_, taken_.at(from) + 1);
  const std::string text = files::read_text(file);
  if (text.empty()) return std::nullopt;
  unlink(file.c_str());
  ++taken_[from];
  const std::string theirs = text.substr(0, text.find('\n'));
  if (theirs != subject) {
    reject(files::format("ranks disagree: rank %d is in %s, and rank %d in %s", rank_,
                         subject.c_str(), from, theirs.c_str()));
  }
  return text.substr(theirs.size() + 1);
}

}  // namespace emulated
