// Reads a log line by line, and keeps the lines that bear on its failure.
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "verdict/diagnosis/line_kinds.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/diagnosis/place_notes.hpp"
#include "verdict/diagnosis/sign_room.hpp"
#include "verdict/diagnosis/signs.hpp"
#include "verdict/diagnosis/tracebacks.hpp"
#include "verdict/metrics/log_line.hpp"

namespace hpclaunch::verdict {
namespace {

/// A longer line is read in parts.
constexpr std::size_t longest_line = 16 << 10;
constexpr std::size_t longest_sign = 700;
/// How many steps a dying process may still print, as it flushes its buffer.
constexpr std::uint64_t most_buffered_steps = 300;

std::shared_ptr<const SiteRows> rows_of(std::vector<SiteCause> causes) {
  auto site = std::make_shared<SiteRows>(SiteRows{std::move(causes)});
  for (auto& cause : site->given) {
    if (cause.meaning.empty()) cause.meaning = "printed a line that the site knows as " + cause.id;
    if (cause.next_step.empty())
      cause.next_step = is_clusters(cause.owner) ? "ask the administrators" : "look at the code";
    const bool is_local = cause.owner == Owner::node || cause.owner == Owner::network;
    site->rows.push_back({cause.id, cause.owner, cause.meaning, cause.next_step, Source::output,
                          cause.match, "",
                          is_clusters(cause.owner) && cause.retry.value_or(is_local)});
    if (cause.owner == Owner::node) site->rows.back().clue = Clue::faulty;
  }
  return site;
}

}  // namespace

class LogScanner::Reading {
 public:
  explicit Reading(std::vector<SiteCause> causes)
      : found_{.site = rows_of(std::move(causes)), .files = {""}}, sorter_(found_.site) {}

  void begin_file(std::string name, std::string node) {
    end_file();
    if (order_ == 0) found_.files.clear();
    found_.files.push_back(std::move(name));
    file_ = {.node = std::move(node), .first_order = order_ + 1};
  }

  void feed(std::string_view piece) {
    while (!piece.empty()) {
      const auto room = piece.substr(0, longest_line - open_line_.size());
      const auto end = room.find('\n');
      if (end == std::string_view::npos) {
        open_line_ += room;
        piece.remove_prefix(room.size());
        if (open_line_.size() == longest_line) take_open_line(true);
        continue;
      }
      if (open_line_.empty()) {
        take_line(room.substr(0, end));
      } else {
        open_line_ += room.substr(0, end);
        take_open_line(false);
      }
      ++file_.line;
      file_.is_within_line = false;
      piece.remove_prefix(end + 1);
    }
  }

  std::shared_ptr<const LogSigns> finish() {
    end_file();
    notes_.finish();
    found_.last_order = order_;
    found_.is_binary = 50 * stray_bytes_ > bytes_;
    std::ranges::sort(found_.signs, {}, &Sign::order);
    return std::make_shared<LogSigns>(std::move(found_));
  }

 private:
  struct File {
    std::string node{};
    /// The `order` of its first line, and a hash of how that line begins.
    std::uint64_t first_order = 1;
    std::uint64_t first_wording = 0;
    /// Set from Slurm's notice of an end until the job starts again; -1 if the notice has no time.
    std::optional<std::int32_t> stop_time{};
    std::uint64_t line = 1;
    bool is_within_line = false;
    std::uint64_t steps = 0;
    std::array<std::uint64_t, 4> recent_steps{};
    /// `steps` when a process last ended badly, or Slurm ended the job.
    std::optional<std::uint64_t> steps_at_end{};
    std::uint64_t buffered_steps = 0;
    /// A process has ended badly since the last step.
    bool has_death = false;
    Tracebacks tracebacks{};
    /// By task, the host and rank in the block of torchrun's summary that it is printing.
    std::map<std::int64_t, Printer> blocks{};
  };

  void take_open_line(bool goes_on) {
    is_cut_ = goes_on;
    take_line(open_line_);
    open_line_.clear();
    file_.is_within_line = goes_on;
    is_cut_ = false;
  }

  void take_line(std::string_view line) {
    std::string readable;
    bytes_ += line.size();
    if (!metrics::is_plain(line)) {
      // Count the control codes that text never has (SOH to ACK, DLE to SUB), to tell a binary
      // file.
      stray_bytes_ += static_cast<std::uint64_t>(std::ranges::count_if(
          line, [](char c) { return (c > 0 && c < 7) || (c > 15 && c < 27); }));
      line = readable = metrics::readable(line);
    }
    // A progress bar redraws itself after a carriage return.
    for (std::size_t at = 0; at < line.size();) {
      const auto end = std::min(line.find('\r', at), line.size());
      if (end > at) sort_line(line.substr(at, end - at));
      at = end + 1;
    }
  }

  void sort_line(std::string_view whole) {
    ++order_;
    SortedLine line{whole, start_of(whole), {}};
    line.kind = sorter_.kind_of(whole, line.start.body);
    auto& kind = line.kind;
    if (order_ == file_.first_order) file_.first_wording = wording_key_of(whole.substr(0, 16));
    if (file_.stop_time) look_for_restart(line);
    if (kind.forms == 0 && kind.cause == nullptr && file_.tracebacks.empty()) return;
    if (kind.has(Form::node_list)) notes_.note_node_list(line);
    found_.has_relay |= kind.has(Form::relay) ||
                        (line.start.rank >= 0 && text::contains(whole.substr(0, 40), "]<std"));
    if (kind.has(Form::quote)) return;
    Sign sign{.cause = kind.cause};
    if (kind.has(Form::traceback)) notes_.note_host(line.start.maybe_host);
    if (!file_.tracebacks.follow(line, order_, sorter_, sign)) return;
    const bool is_plain_step = kind.has(Form::step) && kind.cause == nullptr && !sign.is_fatal &&
                               !kind.has(Form::complaint) && !kind.has(Form::giving_up) &&
                               !kind.has(Form::notice) && !kind.has(Form::slurm_prefix) &&
                               !kind.has(Form::workload);
    if (is_plain_step) count_step(line);
    if (kind.has(Form::farewell) && found_.leavers.size() < most_places)
      found_.leavers.insert(line.printer());
    if (is_plain_step && !kind.has(Form::placement)) return;
    if (kind.forms == 0 && kind.cause == nullptr && !sign.is_fatal) return;

    line.host = host_in_prefix(line.start.body);
    if (line.host.empty() && !kind.has(Form::srun)) line.host = file_.node;
    notes_.note_places(line);
    if (kind.has(Form::nccl_info) && !kind.is_sites) return;
    if (kind.has(Form::stopping)) {
      if (found_.stoppers.size() < most_places) found_.stoppers.insert(line.printer());
    } else if (kind.has(Form::torchrun_field)) {
      read_torchrun_field(line);
    } else if (choose_role(line, sign)) {
      keep(line, std::move(sign));
    }
  }

  /// Slurm appends a requeued job's output to the same file. The new start shows by the file's
  /// first line coming again, or by a later time stamp, since Slurm waits two minutes before it.
  void look_for_restart(const SortedLine& line) {
    constexpr std::int32_t least_wait = 100'000;
    constexpr std::int32_t between_zones = 1'800'000;
    if (line.kind.cause != nullptr || line.kind.has(Form::slurm_prefix) ||
        line.kind.has(Form::notice) || line.kind.has(Form::complaint))
      return;
    const auto time = time_in(line.start.body);
    const auto wait = time >= 0 && *file_.stop_time >= 0 ? time_between(*file_.stop_time, time) : 0;
    const bool is_later = wait > 0 && (wait + least_wait) % between_zones > 2 * least_wait;
    const bool begins_again = line.kind.has(Form::node_list) ||
                              (!line.kind.has(Form::step) &&
                               wording_key_of(line.whole.substr(0, 16)) == file_.first_wording);
    if (!is_later && !begins_again) return;
    found_.restarted_at = order_;
    file_.stop_time.reset();
  }

  /// Sets the sign's role. False for a line that does not bear on the failure.
  static bool choose_role(const SortedLine& line, Sign& sign) {
    const auto& kind = line.kind;
    sign.gives_up = kind.has(Form::giving_up);
    if (kind.is_sites) return true;
    if (kind.has(Form::workload)) {
      sign.role = Role::workload;
    } else if (kind.has(Form::notice)) {
      sign.role = Role::notice;
    } else if (kind.has(Form::refusal)) {
      // An sbatch that cannot read Slurm's configuration has not judged the job.
      if (sign.cause == nullptr || sign.cause->id != "site-misconfigured")
        sign.cause = cause_in(Source::sbatch, line.start.body);
      sign.is_fatal = true;
    } else if (sign.cause != nullptr) {
      sign.is_fatal |= sign.cause->source == Source::slurm_line;
    } else if (kind.has(Form::srun)) {
      sign.role = Role::srun;
    } else if (kind.has(Form::death)) {
      sign.role = Role::death;
    } else if (kind.has(Form::passed_on)) {
      return false;
    } else {
      sign.role = sign.is_fatal ? Role::exception : Role::complaint;
      return !sign.is_warning && (sign.is_fatal || sign.gives_up || kind.has(Form::complaint));
    }
    return true;
  }

  void count_step(const SortedLine& line) {
    const auto key = step_key_of(line.start.body);
    auto& recent = file_.recent_steps;
    if (std::ranges::find(recent, key) != recent.end()) return;
    std::rotate(recent.begin(), recent.begin() + 1, recent.end());
    recent.back() = key;
    ++found_.steps;
    found_.leavers.clear();
    if (const auto time = time_in(line.start.body); time >= 0) {
      if (found_.last_step_time >= 0)
        found_.longest_step =
            std::max(found_.longest_step, time_between(found_.last_step_time, time));
      found_.last_step_time = time;
    }
    if (file_.buffered_steps > 0) {
      --file_.buffered_steps;
    } else {
      ++file_.steps;
      file_.has_death = false;
    }
  }

  void read_torchrun_field(const SortedLine& line) {
    const auto body = text::trim(line.start.body);
    const auto value = text::trim(body.substr(body.find(':') + 1));
    if (file_.blocks.size() >= most_places) file_.blocks.clear();
    auto& block = file_.blocks[line.start.task];
    if (body.starts_with("host")) {
      static const RE2 host_name(R"([\w.-]{1,100})");
      const bool is_name = RE2::FullMatch({value.data(), value.size()}, host_name);
      block = {.task = line.start.task, .host = std::string(is_name ? value : "")};
      notes_.note_printer(block);
    } else if (body.starts_with("rank")) {
      // Without labels, two nodes' blocks may be mixed.
      if (block.rank >= 0) block.host.clear();
      block.rank = number_after(body, ": ");
      // A node's ranks are consecutive, so those with a lower local rank are on this host too.
      for (auto local = std::min<std::int64_t>(number_after(body, "local_rank: "), 16); local > 0;
           --local)
        notes_.note_printer({.rank = block.rank - local, .host = block.host});
      notes_.note_printer(block);
    } else {
      SortedLine death = line;
      death.start.rank = block.rank;
      death.host = block.host;
      keep(death, {.role = Role::death});
      file_.blocks.erase(line.start.task);
    }
  }

  void keep(SortedLine line, Sign sign) {
    const auto body = line.start.body;
    if (line.start.rank < 0 && sign.cause != nullptr)
      line.start.rank = number_after(body, "[Rank ");
    const bool is_end =
        sign.role == Role::death || sign.role == Role::srun || sign.role == Role::notice;
    file_.has_death |= sign.role == Role::death || sign.role == Role::srun;
    if (is_end || sign.is_uncaught) {
      file_.steps_at_end = file_.steps;
      file_.buffered_steps = is_end ? 0 : most_buffered_steps;
    } else if (sign.is_fatal && !sign.is_warning) {
      file_.steps_at_end.reset();
    }
    if (sign.role == Role::notice) file_.stop_time = time_in(body);
    // The complaints that follow a death are its effects.
    if (sign.role == Role::complaint && !sign.gives_up && file_.has_death) return;
    auto* place = room_.place_for(line, sign, file_.steps, order_);
    if (place == nullptr) return;
    sign.printer = line.printer();
    sign.file = found_.files.size() - 1;
    sign.line = file_.line;
    sign.order = order_;
    sign.time = time_in(body);
    sign.steps_before = file_.steps;
    const auto from = start_of_part(line, sign);
    sign.text = std::move(place->text);
    sign.text = line.whole.substr(from, longest_sign);
    sign.lacks_start = from > 0 || file_.is_within_line;
    sign.lacks_end = from + longest_sign < line.whole.size() || is_cut_;
    *place = std::move(sign);
  }

  /// Where to cut a long line, so that the signature stays in it.
  std::size_t start_of_part(const SortedLine& line, const Sign& sign) {
    if (line.whole.size() <= longest_sign || sign.cause == nullptr || ++long_signs_ > 1000)
      return 0;
    const RE2 signature(std::string(sign.cause->signature), RE2::Quiet);
    re2::StringPiece match;
    if (!signature.Match({line.whole.data(), line.whole.size()}, 0, line.whole.size(),
                         RE2::UNANCHORED, &match, 1))
      return 0;
    const auto at = static_cast<std::size_t>(match.data() - line.whole.data());
    return at < longest_sign / 2 ? 0 : at - longest_sign / 3;
  }

  void end_file() {
    if (!open_line_.empty()) take_open_line(false);
    const auto end = file_.steps_at_end.value_or(file_.steps);
    for (auto& sign : found_.signs) {
      if (sign.file + 1 != found_.files.size()) continue;
      sign.steps_after = (sign.steps_before <= end ? end : file_.steps) - sign.steps_before;
    }
  }

  LogSigns found_;
  LineSorter sorter_;
  PlaceNotes notes_{found_};
  SignRoom room_{found_};
  File file_;
  std::string open_line_;
  bool is_cut_ = false;
  std::uint64_t order_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t stray_bytes_ = 0;
  std::size_t long_signs_ = 0;
};

LogScanner::LogScanner(std::vector<SiteCause> site_causes)
    : reading_(std::make_unique<Reading>(std::move(site_causes))) {}

LogScanner::~LogScanner() = default;

void LogScanner::begin_file(std::string name, std::string node) {
  reading_->begin_file(std::move(name), std::move(node));
}

void LogScanner::feed(std::string_view piece) { reading_->feed(piece); }

std::shared_ptr<const LogSigns> LogScanner::finish() { return reading_->finish(); }

}  // namespace hpclaunch::verdict
