#include "embedding/report.hpp"

#include <cinttypes>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// This rank's time in each step for the phases from `first` to `last`.
std::vector<double> step_times(const Measurements& mine, Phase first, Phase last) {
  std::vector<double> seconds;
  for (const PhaseTimes& step : mine.steps) {
    double sum = 0;
    for (auto i = static_cast<size_t>(first); i <= static_cast<size_t>(last); ++i) sum += step[i];
    seconds.push_back(sum);
  }
  return seconds;
}

/// Reports each phase, and keeps its times.
class PhaseTable {
 public:
  PhaseTable(const Session& session, const Measurements& mine) : session_(session), mine_(mine) {
    session.print(
        format("# %-18s %10s %10s %10s %10s", "phase (ms)", "mean", "min", "median", "p99"));
  }

  /// Returns each rank's mean.
  std::vector<double> add(const std::string& name, Phase first, Phase last) {
    std::vector<double> seconds = step_times(mine_, first, last);
    std::vector<double> rank_means = session_.gather_values(mean(seconds));
    session_.average(seconds);
    std::vector<Json> ranks;
    ranks.reserve(rank_means.size());
    for (const double rank_mean : rank_means) ranks.push_back(Json::number(rank_mean * 1e3));
    const double mean_ms = mean(seconds) * 1e3;
    const double min_ms = percentile(seconds, 0) * 1e3;
    const double median_ms = percentile(seconds, 0.5) * 1e3;
    const double p99_ms = percentile(seconds, 0.99) * 1e3;
    session_.print(format("  %-18s %10.3f %10.3f %10.3f %10.3f", name.c_str(), mean_ms, min_ms,
                          median_ms, p99_ms));
    session_.reporter.add_metric(name + "_ms", mean_ms);
    phases_.emplace_back(name, Json::object({{"mean_ms", Json::number(mean_ms)},
                                             {"min_ms", Json::number(min_ms)},
                                             {"median_ms", Json::number(median_ms)},
                                             {"p99_ms", Json::number(p99_ms)},
                                             {"rank_ms", Json::array(ranks)}}));
    return rank_means;
  }

  [[nodiscard]] Json json() const { return Json::object(phases_); }

 private:
  const Session& session_;
  const Measurements& mine_;
  Json::Members phases_;
};

}  // namespace

void report_plan(const Session& session, const Plan& plan) {
  const EmbeddingOptions& model = session.options.embedding;
  std::vector<Json> tables;
  std::array<int, names_of(Sharding{}).size()> counts{};
  uint64_t bytes = 0;
  auto piece = plan.pieces.begin();
  for (const Table& table : plan.tables) {
    const Sharding sharding = sharding_of(table, *piece);
    ++counts[static_cast<size_t>(sharding)];
    std::vector<Json> ranks;
    for (; piece != plan.pieces.end() && piece->table == table.index; ++piece) {
      bytes += piece_bytes(session.options, *piece) * (piece->is_replica() ? session.ranks : 1);
      if (!piece->is_replica()) ranks.push_back(Json::number(piece->rank));
    }
    tables.push_back(Json::object({{"rows", Json::number(table.rows)},
                                   {"dim", Json::number(table.dim)},
                                   {"pooling", Json::number(table.pooling)},
                                   {"sharding", Json::string(name_of(sharding))},
                                   {"ranks", Json::array(ranks)}}));
  }
  session.reporter.set("dtype", Json::string(name_of(session.options.type)));
  session.reporter.set("optimizer", Json::string(name_of(model.optimizer)));
  session.reporter.set("batch", Json::number(model.batch));
  session.reporter.set("steps", Json::number(model.steps));
  session.reporter.set("table_bytes", Json::number(bytes));
  session.reporter.set("tables", Json::array(tables));

  std::string shardings;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] != 0) shardings += format(", %d %s", counts[i], names_of(Sharding{})[i]);
  }
  session.print(format("# %s of %s tables and %s state; batch %" PRIu64 "; sharding:%s",
                       rounded_size(bytes).c_str(), name_of(session.options.type),
                       name_of(model.optimizer), model.batch, shardings.c_str() + 1));
}

void report_measurements(const Session& session, const Plan& plan, const Measurements& mine) {
  PhaseTable table(session, mine);
  PhaseTimes means{};
  for (size_t i = 0; i < means.size(); ++i) {
    const auto phase = static_cast<Phase>(i);
    means[i] = mean(table.add(name_of(phase), phase, phase));
  }
  table.add("forward", Phase::key_exchange, Phase::vector_exchange);
  table.add("backward", Phase::gradient_exchange, Phase::allreduce);
  const std::vector<double> steps = table.add("step", Phase::key_exchange, Phase::allreduce);
  session.reporter.set("phases", table.json());

  const auto per_step = [&](uint64_t bytes) {
    return session.gather_values(static_cast<double>(bytes) /
                                 static_cast<double>(mine.steps.size()));
  };
  const auto seconds = [&](Phase phase) { return means[static_cast<size_t>(phase)]; };
  const auto report = [&](const char* name, double value, const char* unit) {
    session.reporter.add_metric(name, value);
    session.print(format("  %-18s %10.2f%s", name, value, unit));
  };
  const std::vector<double> lookups = per_step(mine.lookup_bytes);
  const double exchange_seconds = seconds(Phase::key_exchange) + seconds(Phase::vector_exchange) +
                                  seconds(Phase::gradient_exchange);
  report("samples_per_second",
         static_cast<double>(session.options.embedding.batch) / percentile(steps, 1), "");
  report("lookup_bw", mean(lookups) / seconds(Phase::lookup) * 1e-9, " GB/s per rank");
  report("exchange_bw", mean(per_step(mine.exchange_bytes)) / exchange_seconds * 1e-9,
         " GB/s per rank");
  report("imbalance", percentile(lookups, 1) / mean(lookups), "");
  report("memory_imbalance", plan.imbalance.memory, "");
}

}  // namespace hpclaunch::workload
