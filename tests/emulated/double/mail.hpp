// Carries NCCL's messages between processes, as files in a folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace emulated {

struct Letter {
  /// The call that it belongs to. The receiver must be in the same one.
  std::string subject;
  std::string data;
};

/// One rank's mail within one communicator. Letters between two ranks keep their order.
class Mailbox {
 public:
  /// `prefix` starts the path of each file.
  Mailbox(std::string prefix, int rank, int ranks)
      : prefix_(std::move(prefix)), rank_(rank), sent_(ranks), taken_(ranks) {}

  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int ranks() const { return static_cast<int>(sent_.size()); }

  void send(int to, const Letter& letter);
  /// Whether `to` has taken all that was sent to it.
  [[nodiscard]] bool is_delivered(int to) const;
  /// The next letter's data, if it has come. Rejects one on another subject.
  std::optional<std::string> take(int from, const std::string& subject);

 private:
  [[nodiscard]] std::string path(int from, int to, uint64_t number) const;

  std::string prefix_;
  int rank_;
  std::vector<uint64_t> sent_;
  std::vector<uint64_t> taken_;
};

/// Every rank sends the same letter to all.
class RoundTable {
 public:
  /// Call it until it returns true. `write` is called the first time.
  template <typename Write>
  bool advance(Mailbox& mailbox, const std::string& subject, const Write& write) {
    if (!has_written_) {
      const Letter letter{subject, write()};
      for (int to = 0; to < mailbox.ranks(); ++to) mailbox.send(to, letter);
      has_written_ = true;
    }
    while (static_cast<int>(answers_.size()) < mailbox.ranks()) {
      std::optional<std::string> data = mailbox.take(static_cast<int>(answers_.size()), subject);
      if (!data) return false;
      answers_.push_back(std::move(*data));
    }
    return true;
  }

  /// By rank.
  [[nodiscard]] const std::vector<std::string>& answers() const { return answers_; }

 private:
  bool has_written_ = false;
  std::vector<std::string> answers_;
};

}  // namespace emulated
