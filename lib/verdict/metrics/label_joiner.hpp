// Puts together the long lines that `srun --label` has cut. It writes each 1,024 bytes of a line as
// a line of their own, so a number or a word may be split, with other tasks' lines in between.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace hpclaunch::metrics {

class LabelJoiner {
 public:
  /// `sink` gets the log in pieces, with each such line whole, where its last part stood.
  explicit LabelJoiner(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  void feed(std::string_view piece);
  void finish();

 private:
  void take_line(std::string_view line);
  void release_all();

  std::function<void(std::string_view)> sink_;
  /// The start of a line whose end has not come yet.
  std::string open_line_;
  /// That line is too long to be one of srun's parts, and is passed on as it comes.
  bool is_passing_on_ = false;
  /// The parts so far of each task's cut line, by label.
  std::map<std::string, std::string> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace hpclaunch::metrics
