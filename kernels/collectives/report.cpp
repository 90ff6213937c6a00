#include "collectives/report.hpp"

#include <cinttypes>

#include "flags/values.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

double algorithm_bandwidth(const Layout& layout, const Timing& timing) {
  return static_cast<double>(layout.bytes()) / timing.time * 1e-9;
}

double bus_bandwidth(const Layout& layout, double seconds) {
  return static_cast<double>(layout.bytes()) / seconds * 1e-9 * layout.bus_factor();
}

Json::Members timing_members(const Layout& layout, const Timing& timing) {
  std::vector<Json> ranks;
  ranks.reserve(timing.rank_means.size());
  for (const double seconds : timing.rank_means) ranks.push_back(Json::number(seconds * 1e6));
  const double algbw = algorithm_bandwidth(layout, timing);
  return {{"placement", Json::string(name_of(timing.placement))},
          {"timing", Json::string(timing.from_batches ? "batch" : "single")},
          {"single_calls", Json::number(timing.single_calls)},
          {"batched_calls", Json::number(timing.batched_calls)},
          {"time_us", Json::number(timing.time * 1e6)},
          {"algbw", Json::number(algbw)},
          {"busbw", Json::number(algbw * layout.bus_factor())},
          {"min_us", Json::number(timing.least * 1e6)},
          {"median_us", Json::number(timing.median * 1e6)},
          {"p99_us", Json::number(timing.p99 * 1e6)},
          {"max_us", Json::number(timing.most * 1e6)},
          {"mean_us", Json::number(timing.mean * 1e6)},
          {"wall_us", Json::number(timing.wall * 1e6)},
          {"rank_time_us", Json::array(ranks)}};
}

std::string table_row(const Options& options, const Layout& layout,
                      const std::vector<Timing>& timings) {
  const CollectiveOptions& chosen = options.collective;
  std::string row =
      format("%12" PRIu64 " %12" PRIu64 " %5s %6s %5d", layout.bytes(), layout.count(),
             name_of(options.type), reduces(chosen.collective) ? name_of(chosen.op) : "none",
             chosen.collective == Collective::broadcast ? chosen.root : -1);
  for (const Timing& timing : timings) {
    const double algbw = algorithm_bandwidth(layout, timing);
    // A wrong value ends the run before its row is printed.
    row += format(" %10.2f %7.2f %7.2f %6s", timing.time * 1e6, algbw, algbw * layout.bus_factor(),
                  options.check == Check::none ? "N/A" : "0");
  }
  return row + format(" %10.2f %10.2f", timings.front().median * 1e6, timings.front().p99 * 1e6);
}

}  // namespace

std::vector<Placement> placements(Placement choice) {
  if (choice == Placement::both) return {Placement::out_of_place, Placement::in_place};
  return {choice};
}

CollectiveReport::CollectiveReport(const Session& session) : session_(session) {
  const CollectiveOptions& options = session.options.collective;
  session.reporter.set("dtype", Json::string(name_of(session.options.type)));
  if (reduces(options.collective)) session.reporter.set("op", Json::string(name_of(options.op)));
  session.reporter.set("iterations", Json::number(options.iterations));

  std::string groups = format("#%43s", "");
  std::string names = format("#%11s %12s %5s %6s %5s", "size", "count", "type", "redop", "root");
  std::string units = format("#%11s %12s%19s", "(B)", "(elements)", "");
  for (const Placement placement : placements(options.placement)) {
    groups += format("%34s", name_of(placement));
    names += format(" %10s %7s %7s %6s", "time", "algbw", "busbw", "#wrong");
    units += format(" %10s %7s %7s %6s", "(us)", "(GB/s)", "(GB/s)", "");
  }
  session.print(groups + format("%22s", name_of(placements(options.placement).front())));
  session.print(names + format(" %10s %10s", "median", "p99"));
  session.print(units + format(" %10s %10s", "(us)", "(us)"));
}

void CollectiveReport::add(uint64_t size, const Layout& layout,
                           const std::vector<Timing>& timings) {
  session_.print(table_row(session_.options, layout, timings));

  const Timing& first = timings.front();
  Json::Members members = timing_members(layout, first);
  members.insert(members.begin(), {{"bytes", Json::number(layout.bytes())},
                                   {"count", Json::number(layout.count())}});
  if (first.from_graph) members.emplace_back("graph", Json::boolean(true));
  if (timings.size() > 1) {
    members.emplace_back("in_place", Json::object(timing_members(layout, timings.back())));
  }
  sizes_.push_back(Json::object(members));
  session_.reporter.set("sizes", Json::array(sizes_));

  const std::vector<uint64_t>& sizes = session_.options.collective.sizes;
  const auto add_metric = [&](const std::string& name, double value, uint64_t headline_size) {
    if (size == headline_size) session_.reporter.add_metric(name, value);
    session_.reporter.add_metric(name + "@" + size_label(size), value);
  };
  add_metric("busbw", algorithm_bandwidth(layout, first) * layout.bus_factor(), sizes.back());
  add_metric("algbw", algorithm_bandwidth(layout, first), sizes.back());
  add_metric("latency_us", first.time * 1e6, sizes.front());
  add_metric("median_us", first.median * 1e6, sizes.front());
  add_metric("p99_us", first.p99 * 1e6, sizes.front());
}

void CollectiveReport::add_groups(const std::vector<RankGroup>& groups, const Layout& layout,
                                  const Timing& timing) const {
  const std::vector<double> times = group_means(groups, timing.rank_means);
  std::vector<Json> entries;
  for (size_t i = 0; i < groups.size(); ++i) {
    const double busbw = bus_bandwidth(layout, times[i]);
    std::vector<Json> ranks;
    ranks.reserve(groups[i].ranks.size());
    for (const int rank : groups[i].ranks) ranks.push_back(Json::number(rank));
    entries.push_back(Json::object({{"name", Json::string(groups[i].name)},
                                    {"ranks", Json::array(ranks)},
                                    {"time_us", Json::number(times[i] * 1e6)},
                                    {"busbw", Json::number(busbw)}}));
    session_.print(format("# %s: busbw %.2f GB/s", groups[i].name.c_str(), busbw));
  }
  session_.reporter.set("groups", Json::array(entries));
}

void CollectiveReport::add_soak(uint64_t cycles, double seconds, const Layout& layout,
                                const Timing& timing) const {
  const double least = bus_bandwidth(layout, timing.slowest_cycle);
  session_.print(format("# %" PRIu64 " cycles in %.1f s; busbw in the slowest was %.2f GB/s",
                        cycles, seconds, least));
  session_.reporter.add_metric("least_busbw", least);
  session_.reporter.set("soak", Json::object({{"cycles", Json::number(cycles)},
                                              {"seconds", Json::number(seconds)},
                                              {"least_busbw", Json::number(least)}}));
}

}  // namespace hpclaunch::workload
