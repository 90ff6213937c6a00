// A metric's first or last value when several ranks print it: each rank has one, and the worst of
// them counts. Otherwise the verdict would depend on which rank happened to print last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hpclaunch/job.hpp"
#include "verdict/metrics/line_origin.hpp"
#include "verdict/metrics/log_line.hpp"

namespace hpclaunch::metrics {

/// Each is 0 when it is not known.
struct JobSize {
  std::size_t tasks = 0;
  std::size_t nodes = 0;
};

class RankValues {
 public:
  /// `reduce` is `first` or `last`, and `limits` tell which values are the worse ones.
  RankValues(Metric::Reduce reduce, const Expectation& limits, JobSize size);

  /// `line` counts line feeds, so that it stays the same while a progress bar is redrawn.
  void add(double number, const LineOrigin& origin, const RankPrefix& prefix, std::uint64_t line);

  struct Worst {
    double value = 0;
    /// Whose value it is, when it misses a limit and other ranks printed too; else empty.
    std::string whose{};
  };
  /// Not before the first `add`.
  [[nodiscard]] Worst worst() const;

 private:
  struct Value {
    double value = 0;
    /// These two are `LineOrigin`'s.
    std::uint64_t step = 0;
    bool is_finer_than_epoch = false;
    std::uint64_t line = 0;
  };
  /// The values of the lines that name one rank, or of those that name none.
  using Source = std::vector<Value>;
  /// The task or rank, and the local rank; -1 for one that the line does not give.
  using Sources = std::map<std::pair<std::int64_t, std::int64_t>, Source>;

  void add_to(Sources& sources, Sources::key_type key, Value value) const;
  [[nodiscard]] bool labels_are_ranks() const;
  [[nodiscard]] std::vector<double> ends_of(const Source& source, std::size_t writers) const;
  [[nodiscard]] bool goes_on_unnamed(const Sources& sources, Sources::key_type key) const;
  [[nodiscard]] std::vector<double> last_of_each_task(const std::vector<double>& values) const;
  [[nodiscard]] bool misses_limit(double value) const;
  [[nodiscard]] double badness(double value, double usual) const;

  bool wants_first_;
  Expectation limits_;
  JobSize size_;
  /// How many processes may be behind lines that name no rank.
  std::size_t writers_;
  /// Only the whole log shows whether `12: ` is srun's label or a step, so both readings are kept.
  Sources with_labels_;
  Sources without_labels_;
  /// The first or last value under each name such as `node1`, and that of the whole log.
  std::map<std::string, Value> workers_;
  std::optional<Value> end_;
  std::int64_t highest_label_ = -1;
  bool labels_only_rise_ = true;
};

}  // namespace hpclaunch::metrics
