// Each iteration: new data, a barrier, the timed call, and the check. Only the call is timed.
#include "collectives/driver.hpp"

#include <cinttypes>

#include "collectives/diagnosis.hpp"
#include "collectives/report.hpp"
#include "cpu/device.hpp"
#include "faults/pace_meter.hpp"
#include "flags/values.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// No pattern of any type has an element made of this byte.
constexpr uint8_t poison = 0x7f;

class Sweep {
 public:
  explicit Sweep(const Session& session)
      : session_(session), options_(session.options.collective), device_(session.device) {}

  Outcome run() {
    if (options_.root >= session_.ranks) {
      return usage_error(format("--root: there is no rank %d; give one from 0 to %d", options_.root,
                                session_.ranks - 1));
    }
    if (std::optional<Outcome> failure = allocate()) return *failure;
    CollectiveReport report(session_);
    for (const uint64_t size : options_.sizes) {
      const Layout layout = layout_of(size);
      std::vector<Timing> timings;
      for (const Placement placement : placements(options_.placement)) {
        std::vector<double> seconds;
        const CollectiveCall call = call_for(layout, placement);
        const Replay replay = size <= options_.graph_up_to ? record(call) : Replay();
        if (auto wrong = iterate(layout, call, replay, seconds)) return *wrong;
        timings.push_back(summarise(session_, placement, std::move(seconds), wall_seconds_));
        timings.back().from_graph = replay != nullptr;
      }
      report.add(size, layout, timings);
    }
    // The search for stragglers makes communicators, which need memory.
    input_.reset();
    output_.reset();
    const bool all = session_.options.check == Check::all;
    return session_.pass(all ? "every iteration gave the right values"
                             : "the last iteration of each size gave the right values",
                         pace_.stragglers(session_, options_.collective));
  }

 private:
  using Replay = std::function<void()>;

  [[nodiscard]] Layout layout_of(uint64_t size) const {
    return {session_.options, size, session_.rank, session_.ranks};
  }

  std::optional<Outcome> allocate() {
    const Layout largest = layout_of(options_.sizes.back());
    const bool needs_input = options_.placement != Placement::in_place;
    const bool runs_in_place = options_.placement != Placement::out_of_place;
    const uint64_t input_bytes = needs_input ? largest.input_bytes() : 0;
    const uint64_t output_bytes = runs_in_place ? largest.bytes() : largest.output_bytes();
    // MPI's calls are split.
    const uint64_t call_bytes = session_.options.backend == Backend::nccl
                                    ? largest.bytes()
                                    : std::min(largest.bytes(), session_.options.max_count *
                                                                    size_of(session_.options.type));
    const uint64_t scratch =
        session_.communicator.scratch_bytes(options_.collective, runs_in_place, call_bytes);
    if (auto failure = session_.lacks_memory(input_bytes + output_bytes + scratch,
                                             "lower --sizes, or ask for more memory")) {
      return failure;
    }
    input_ = device_.allocate(input_bytes);
    output_ = device_.allocate(output_bytes);
    return std::nullopt;
  }

  [[nodiscard]] CollectiveCall call_for(const Layout& layout, Placement placement) const {
    CollectiveCall call{options_.collective, session_.options.type, options_.op,  options_.root,
                        layout.count(),      input_.get(),          output_.get()};
    if (placement == Placement::in_place) {
      std::byte* block = output_.get() + session_.communicator.in_place_block(call.collective) *
                                             layout.block_bytes();
      call.input = call.collective == Collective::allgather ? block : output_.get();
      call.output = call.collective == Collective::reduce_scatter ? block : output_.get();
      call.in_place = true;
    }
    return call;
  }

  [[nodiscard]] Replay record(const CollectiveCall& call) const {
    const Waiting waiting(session_.progress, "the capture of a graph");
    return session_.communicator.record(call);
  }

  std::optional<Outcome> iterate(const Layout& layout, const CollectiveCall& call,
                                 const Replay& replay, std::vector<double>& seconds) {
    const Placement placement = call.in_place ? Placement::in_place : Placement::out_of_place;
    const int warmup = session_.options.warmup;
    const std::string context = size_label(layout.bytes()) + ", " + name_of(placement);
    session_.progress.set_loop(context, "iteration", warmup);
    seconds.reserve(options_.iterations);
    bool output_is_verified = false;
    double start = 0;
    const auto goes_on = [&](int iteration) {
      if (iteration < options_.iterations) return true;
      return options_.min_seconds > 0 && iteration < 10'000'000 &&
             session_.any(monotonic_seconds() - start < options_.min_seconds);
    };
    for (int iteration = -warmup; goes_on(iteration); ++iteration) {
      session_.progress.set_iteration(iteration);
      if (iteration == 0) pace_.start();
      if (iteration == 0) start = monotonic_seconds();
      const bool checked = session_.checks(iteration, options_.iterations);
      const bool drilled = iteration == session_.drill_iteration(options_.iterations);
      if (checked || iteration == -warmup) prepare(layout, call, !output_is_verified);
      session_.barrier(name_of(call.collective));
      if (drilled) session_.drill.hang_or_crash(Stage::run);
      const double elapsed = timed(call, replay, iteration >= 0);
      if (iteration >= 0) seconds.push_back(elapsed);
      if (drilled) session_.drill.corrupt(device_, middle_of_own_block(layout, call));
      output_is_verified = checked;
      if (!checked) continue;
      const Sighting sighting = check(layout, call);
      if (session_.any(sighting.output.count != 0)) {
        return diagnose(layout, call, sighting, context, iteration);
      }
    }
    wall_seconds_ = monotonic_seconds() - start;
    pace_.stop();
    session_.progress.set_loop("", nullptr, 0);
    return std::nullopt;
  }

  /// The last round's result differs from this one's in every element, so it is poison enough.
  void prepare(const Layout& layout, const CollectiveCall& call, bool needs_poison) {
    ++round_;
    if (needs_poison) device_.set(call.output, poison, layout.output_bytes());
    if (!layout.has_input()) return;
    device_.fill(layout.input_of(session_.rank, round_), 0, input_count(layout),
                 const_cast<void*>(call.input));
  }

  double timed(const CollectiveCall& call, const Replay& replay, bool counts) {
    session_.line_up(name_of(call.collective));
    device_.mark(0);
    if (counts) session_.drill.slow_down();
    const Waiting waiting(session_.progress, name_of(call.collective));
    if (replay) {
      replay();
    } else {
      session_.communicator.run(call);
    }
    device_.mark(1);
    return device_.seconds_between(0, 1);
  }

  Sighting check(const Layout& layout, const CollectiveCall& call) {
    Sighting sighting;
    for (int block = 0; block < layout.output_blocks(); ++block) {
      const Span span = layout.output_span(block, round_);
      Mismatch mismatch =
          device_.compare(span.pattern, span.first, layout.count(), element(call, span.offset));
      mismatch.index += span.offset;
      if (sighting.output.count == 0) sighting.source = span.source;
      sighting.output += mismatch;
    }
    return sighting;
  }

  Outcome diagnose(const Layout& layout, const CollectiveCall& call, Sighting sighting,
                   const std::string& context, int iteration) {
    if (!call.in_place && layout.has_input()) {
      sighting.input = device_.compare(layout.input_of(session_.rank, round_), 0,
                                       input_count(layout), call.input);
    }
    if (sighting.output.count != 0 && reduces(call.collective)) {
      const uint64_t index = sighting.output.index;
      std::vector<long double> sums(std::min<uint64_t>(layout.count() - index, 4096));
      std::vector<std::byte> stored(sums.size() * size_of(call.type));
      device_.read(stored.data(), element(call, index), stored.size());
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = value_at(call.type, stored.data(), i);
      sighting.contributor =
          explain_sums(layout, round_, layout.output_span(0, round_).first + index, sums);
    }
    const int warmup = session_.options.warmup;
    const std::string when = format("%s (%s, %s)", name_of(call.collective), context.c_str(),
                                    iteration_name("iteration", iteration, warmup).c_str());
    Outcome outcome =
        judge_sightings(session_.gather_values(sighting), session_.hosts, when, call.type);
    outcome.mismatch.emplace_back("bytes", Json::number(layout.bytes()));
    outcome.mismatch.emplace_back("iteration", Json::number(iteration + 1));
    session_.progress.set_loop("", nullptr, 0);
    return outcome;
  }

  [[nodiscard]] uint64_t input_count(const Layout& layout) const {
    return layout.input_bytes() / size_of(session_.options.type);
  }

  static std::byte* element(const CollectiveCall& call, uint64_t index) {
    return static_cast<std::byte*>(call.output) + index * size_of(call.type);
  }

  [[nodiscard]] std::byte* middle_of_own_block(const Layout& layout,
                                               const CollectiveCall& call) const {
    const int block = session_.rank % layout.output_blocks();
    return element(call, block * layout.count() + layout.count() / 2);
  }

  const Session& session_;
  const CollectiveOptions& options_;
  Device& device_;
  Buffer input_;
  Buffer output_;
  /// Counts the times that the data has changed.
  uint64_t round_ = 0;
  double wall_seconds_ = 0;
  PaceMeter pace_;
};

}  // namespace

Outcome run_collective(const Session& session) { return Sweep(session).run(); }

}  // namespace hpclaunch::workload
