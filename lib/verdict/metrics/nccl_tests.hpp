// Reads the tables that NVIDIA's nccl-tests print. Values are those of the out-of-place columns;
// where a size comes up again, the worst counts.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/records.hpp"
#include "verdict/metrics/rank_values.hpp"

namespace hpclaunch::metrics {

class NcclTestsReader {
 public:
  explicit NcclTestsReader(JobSize job) : job_(job) {}

  /// Takes a line without its rank's prefix.
  void read_line(std::string_view line);
  void add_to(LogFindings& findings) const;

 private:
  struct RowValues {
    double time_us;
    double algbw;
    double busbw;
  };

  /// The `Rank` lines above one table.
  struct Devices {
    std::set<std::int64_t> ranks;
    std::set<std::string> hosts;
    /// A rank came up twice, so two programs are printing at once.
    bool are_mixed = false;
  };
  /// From the line that gives the program's options.
  struct Sweep {
    std::int64_t min_bytes = 0;
    std::int64_t max_bytes = 0;
    std::int64_t step = 0;
    bool multiplies = false;

    /// How many sizes it has; 0 when that is not known.
    [[nodiscard]] std::int64_t sizes() const;
  };

  void read_comment(std::string_view comment);
  void begin_table();
  void end_table();
  /// False when the words are not a whole row.
  bool read_row(std::vector<std::string_view> words);
  void fail(std::string reason);
  [[nodiscard]] std::string why_ranks_ran_alone() const;

  JobSize job_;
  std::vector<std::string> columns_;
  std::map<std::int64_t, RowValues> sizes_;
  std::optional<double> average_busbw_;
  Devices devices_;
  Sweep sweep_;
  /// Of the tables that are open.
  std::int64_t rows_ = 0;
  std::int64_t rows_due_ = 0;
  bool tables_overlap_ = false;
  /// Over the tables that list their devices.
  std::optional<std::size_t> fewest_ranks_;
  std::optional<std::size_t> fewest_hosts_;
  /// The hosts that shared some table with another.
  std::set<std::string> joined_hosts_;
  bool some_devices_unclear_ = false;
  bool some_rows_unchecked_ = false;
  int tables_ = 0;
  int endings_ = 0;
  std::string version_;
  std::string wrong_;
  std::string broken_;
};

}  // namespace hpclaunch::metrics
