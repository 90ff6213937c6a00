// Reads the tables that NVIDIA's nccl-tests print. Figures are those of the out-of-place columns;
// where a size comes up again, the worst counts.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/records.hpp"

namespace hpclaunch::metrics {

class NcclTestsReader {
 public:
  void read_line(std::string_view line);
  void add_to(LogFindings& findings) const;

 private:
  struct Figures {
    double time_us;
    double algbw;
    double busbw;
  };

  void read_comment(std::string_view comment, const std::vector<std::string_view>& words);
  void read_row(std::vector<std::string_view> words);

  std::vector<std::string> columns_;
  std::map<std::int64_t, Figures> sizes_;
  std::optional<double> average_busbw_;
  std::int64_t ranks_ = 0;
  std::int64_t fewest_ranks_ = 0;
  int tables_ = 0;
  int endings_ = 0;
  std::string version_;
  std::string wrong_;
  std::string broken_;
};

}  // namespace hpclaunch::metrics
