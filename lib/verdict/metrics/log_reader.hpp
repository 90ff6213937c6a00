// Reads a job's metrics and patterns out of its log, in pieces of any size and in bounded memory.
#pragma once

#include <memory>
#include <string_view>

#include "hpclaunch/extensions.hpp"
#include "model/records.hpp"
#include "verdict/metrics/label_joiner.hpp"

namespace hpclaunch::metrics {

class LogReader {
 public:
  /// The regexes have passed `check_measures`. Throws `InputError` when the rules name a reader
  /// that is not at hand. `nodes` is how many the job ran on; 0 when that is not known.
  explicit LogReader(const Criteria& criteria, const MetricReaders& readers = {},
                     std::size_t nodes = 0);
  ~LogReader();
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;

  void feed(std::string_view piece);
  LogFindings finish();

 private:
  struct Watchers;

  void split_into_lines(std::string_view piece);
  void read_line(std::string_view raw);

  std::unique_ptr<Watchers> watchers_;
  LabelJoiner joiner_{[this](std::string_view piece) { split_into_lines(piece); }};
  bool hides_labels_;
  bool is_at_line_start_ = true;
  std::string unfinished_line_;
  bool has_cut_a_line_ = false;
};

}  // namespace hpclaunch::metrics
