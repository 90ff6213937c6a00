#include "nodes/search.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "nodes/alarm.hpp"
#include "nodes/network_steps.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;

constexpr const char* node_hours_spent = "its --node-hours are spent";

class Search {
 public:
  Search(Layout& layout, const CheckContext& context, Retest& retest, NodeReport& report)
      : rounds_(layout.rounds),
        layout_(layout),
        context_(context),
        retest_(retest),
        report_(report) {}

  bool run(bool is_resumed) {
    while (take_stored_round()) {
    }
    if (context_.store.is_finished()) return true;
    const auto& scope = layout_.scope;
    const auto soak =
        report_.level != CheckLevel::soak
            ? ""
            : ", in a soak of " +
                  text::format_duration(context_.options.duration.value_or(default_soak));
    notify(fmt::format("{} check {} on {}: {}{}{}", is_resumed ? "resuming" : "starting",
                       report_.run, report_.cluster,
                       text::count_of(std::ssize(scope.fleet.nodes), "node"), soak,
                       scope.allocation.empty() ? "" : ", as steps of job " + scope.allocation));
    std::string trouble;
    try {
      if (!retest_.reservation().empty()) {
        notify(fmt::format("resuming the nodes to retest inside the reservation {}",
                           scope.reservation));
        retest_.begin(context_.stop);
      }
      if (is_resumed || context_.options.retest)
        rounds_.set_obstacles(find_obstacles(scope, context_.query_state(context_.stop)));
      trouble = go_on();
    } catch (const InputError& error) {
      if (rounds_.count() == 0 && retest_.reservation().empty()) throw;
      trouble = error.what();
    } catch (const ClusterError& error) {
      trouble = context_.why_stopped();
      const bool has_open_round = context_.store.rounds_begun() > context_.store.rounds_ended();
      if (trouble.empty())
        trouble =
            std::string(error.what()) + (has_open_round ? "; the round's jobs may go on" : "");
    }
    if (!trouble.empty()) {
      report_.notes.push_back(text::one_line(
          fmt::format("the check is unfinished: {}; --run {} resumes it", trouble, report_.run)));
    }
    return trouble.empty();
  }

 private:
  void notify(std::string message) const {
    if (context_.options.on_event) context_.options.on_event({.message = std::move(message)});
  }

  static std::int64_t count_nodes(const std::vector<Batch>& batches) {
    std::int64_t count = 0;
    for (const auto& batch : batches) count += std::ssize(nodes_in(batch));
    return count;
  }

  /// How long a sweep can afford a round of these batches.
  [[nodiscard]] std::optional<Alarm::Duration> time_left_for(
      const std::vector<Batch>& batches) const {
    if (!context_.options.sweep) return std::nullopt;
    return std::chrono::duration_cast<Alarm::Duration>(
        (node_time_of_sweep(context_.options) - node_time_) /
        std::max<std::int64_t>(count_nodes(batches), 1));
  }

  bool take_stored_round() {
    const int round = rounds_.count() + 1;
    const auto batches = context_.store.batches(round, layout_.scope.fleet);
    const auto results = context_.store.results(round, layout_.scope.fleet);
    if (!batches || !results) return false;
    rounds_.add(*batches, *results);
    const bool has_jobs = layout_.scope.allocation.empty();
    report_.rounds.push_back({has_jobs ? context_.run_of(round) : "",
                              has_jobs ? static_cast<int>(batches->size()) : 0, results->elapsed});
    node_time_ += count_nodes(*batches) * results->elapsed;
    was_stopped_ = results->was_stopped;
    return true;
  }

  /// Runs rounds until the search is over. Returns why it stopped early, or else an empty string.
  std::string go_on() {
    auto& store = context_.store;
    const auto& fleet = layout_.scope.fleet;
    for (was_stopped_ = false;;) {
      const int round = rounds_.count() + 1;
      auto batches = store.batches(round, fleet).value_or(rounds_.next());
      if (batches.empty() && !was_stopped_) break;
      if (auto why = context_.why_stopped(); !why.empty()) return why;
      const auto time_left = time_left_for(batches);
      if (time_left && *time_left < 1s) return node_hours_spent;
      if (was_stopped_) return fmt::format("round {} was cancelled", round - 1);
      store.keep(round, batches, context_.stop);
      batches = store.batches(round, fleet).value_or(batches);
      announce_start(round, batches);
      const auto end_of_round = Alarm::at_latest(context_.stop, time_left);
      auto within_round = context_;
      if (time_left) within_round.stop = end_of_round.token();
      auto results = run_round(within_round, round, batches);
      rounds_.inspections().drop_known_values(results.tests);
      store.keep(round, results, context_.reading_stop);
      take_stored_round();
      announce_end(round);
      if (within_round.stop.stop_requested() && !context_.stop.stop_requested())
        return node_hours_spent;
    }
    return {};
  }

  void announce_start(int round, const std::vector<Batch>& batches) const {
    if (batches.front().front().network != nullptr)
      return notify(fmt::format("round {}: {}", round, describe_network_round(batches)));
    std::int64_t alone = 0;
    std::int64_t pairs = 0;
    std::map<std::string, std::int64_t> of_parts;
    for (const auto& batch : batches) {
      for (const auto& target : batch)
        ++(!target.part_test.empty() ? of_parts[target.part_test]
           : target.is_pair()        ? pairs
                                     : alone);
    }
    std::string others;
    for (const auto& [test, count] : of_parts) others += fmt::format("{} on {}, ", test, count);
    notify(fmt::format("round {}: {} alone, {}and {}{}", round, text::count_of(alone, "node"),
                       others, text::count_of(pairs, "pair"),
                       layout_.scope.allocation.empty()
                           ? ", in " + text::count_of(std::ssize(batches), "job")
                           : ""));
  }

  void announce_end(int round) const {
    NodeReport so_far{.types = layout_.types, .level = report_.level};
    rounds_.report_on(so_far, false);
    const auto count = [&](NodeVerdict verdict) {
      return std::count_if(so_far.nodes.begin(), so_far.nodes.end(),
                           [&](const NodeResult& node) { return node.verdict == verdict; });
    };
    notify(fmt::format("round {} took {}: {} healthy, {} bad, {} in doubt, {} untested", round,
                       text::format_duration(report_.rounds.back().elapsed),
                       count(NodeVerdict::healthy), so_far.bad_nodes().names.size(),
                       count(NodeVerdict::inconclusive), count(NodeVerdict::untested)));
  }

  Rounds& rounds_;
  const Layout& layout_;
  const CheckContext& context_;
  Retest& retest_;
  NodeReport& report_;
  /// The rounds' times, queueing included, for each of their nodes.
  std::chrono::seconds node_time_{0};
  bool was_stopped_ = false;
};

}  // namespace

bool run_search(Layout& layout, const CheckContext& context, Retest& retest, NodeReport& report,
                bool is_resumed) {
  return Search(layout, context, retest, report).run(is_resumed);
}

}  // namespace hpclaunch::nodes
