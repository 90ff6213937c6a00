#include "run/session.hpp"

#include <algorithm>
#include <cinttypes>
#include <map>
#include <numeric>

#include "flags/values.hpp"
#include "run/nccl_path.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {

void Session::barrier(const char* name) const {
  device.wait();
  const Waiting waiting(progress, name);
  team.barrier();
}

void Session::line_up(const char* name, int calls) const {
  const Waiting waiting(progress, name);
  communicator.line_up(calls);
}

void Session::connect(Communicator& among, Collective collective) const {
  const Waiting waiting(progress, "the first connections");
  among.connect(collective);
}

bool Session::any(bool mine) const {
  const Waiting waiting(progress, "the check of the results");
  double count = mine ? 1 : 0;
  team.sum(&count, 1);
  return mine || count != 0;
}

void Session::average(std::vector<double>& values) const {
  const Waiting waiting(progress, "the exchange of timings");
  team.sum(values.data(), values.size());
  for (double& value : values) value /= ranks;
}

std::vector<std::string> Session::gather(const std::string& text) const {
  const Waiting waiting(progress, "the exchange of findings");
  return team.gather(text);
}

void Session::print(const std::string& line) const {
  if (rank == 0) reporter.print(line);
}

bool Session::checks(int iteration, int iterations) const {
  return options.check == Check::all ||
         (options.check == Check::last && iteration >= iterations - 1);
}

int Session::drill_iteration(int iterations) const {
  return options.check == Check::last ? iterations - 1 : iterations / 2;
}

std::optional<Outcome> Session::lacks_memory(uint64_t bytes, const std::string& fix) const {
  std::string mine;
  for (const MemoryPool& pool : device.memory_pools()) {
    mine += format("%s\t%s\t%" PRIu64 "\t%" PRIu64 "\n", pool.name.c_str(),
                   pool.description.c_str(), pool.available, bytes);
  }
  const std::vector<std::string> everyone = gather(mine);
  std::map<std::string_view, long double> needed;
  for (const bool totals_known : {false, true}) {
    for (int other = 0; other < ranks; ++other) {
      for (const std::string_view line : split(everyone[other], '\n')) {
        if (line.empty()) continue;
        const std::vector<std::string_view> fields = split(line, '\t');
        long double& need = needed[fields[0]];
        const uint64_t available = read_count(fields[2], 0, UINT64_MAX);
        if (!totals_known) {
          need += read_count(fields[3], 0, UINT64_MAX);
        } else if (need > available) {
          const auto shown = static_cast<uint64_t>(std::min(need, 0x1p63L));
          return Outcome{
              Verdict::failed,
              format("not enough memory: %s and the ranks that share it need %s, and "
                     "%s leaves %s; %s",
                     rank_name(hosts, other).c_str(), rounded_size(shown).c_str(),
                     std::string(fields[1]).c_str(), rounded_size(available).c_str(), fix.c_str())};
        }
      }
    }
  }
  return std::nullopt;
}

std::optional<Outcome> Session::check_path(bool is_final) const {
  if (nccl_log == nullptr) return std::nullopt;
  std::vector<NcclPath> by_rank;
  for (const std::string& text : gather(path_text(own_path(nccl_log->facts(), sysfs)))) {
    by_rank.push_back(read_path_text(text));
  }
  const NodePaths paths(by_rank, hosts);
  reporter.set("paths", paths.json());
  std::optional<Outcome> failure = paths.failure(options.required, is_final);
  if (rank == 0 && (is_final || failure)) {
    for (const std::string& line : paths.lines()) print("# " + line);
    if (const auto warning = paths.warning()) reporter.warn(*warning);
  }
  return failure;
}

Outcome Session::pass(const std::string& checked, std::vector<Suspect> stragglers) const {
  std::string reason = options.check == Check::none ? "values were not checked" : checked;
  if (!stragglers.empty()) reason = describe_suspects(hosts, stragglers) + "; " + reason;
  return {Verdict::passed, reason, std::move(stragglers)};
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace hpclaunch::workload
