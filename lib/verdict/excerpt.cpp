#include "verdict/excerpt.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/strings.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::verdict {
namespace {

constexpr std::size_t kept_log_lines = 20;
constexpr std::size_t longest_log_line = 400;
/// A line within this many of the log's end needs no excerpt, since reports show the tail.
constexpr std::size_t few_lines = 5;

struct LogLine {
  std::string_view whole;
  /// srun's or PyTorch's label for the rank, and what follows it.
  std::string label{};
  std::string body{};
};

std::vector<LogLine> lines_of_log(std::string_view clean) {
  static const RE2 labelled(R"(((?: *\d+: )?(?:\[(?:rank|default)\d+\]: ?)*)(.*))");
  std::vector<LogLine> lines;
  for (const auto whole : text::split(clean, '\n')) {
    auto& line = lines.emplace_back(LogLine{whole});
    RE2::FullMatch({whole.data(), whole.size()}, labelled, &line.label, &line.body);
  }
  if (lines.back().whole.empty()) lines.pop_back();
  return lines;
}

/// At most `most` lines, up to `end`.
std::string lines_before(const std::vector<LogLine>& lines, std::size_t end, std::size_t most) {
  std::string joined;
  end = std::min(end, lines.size());
  for (auto i = end - std::min(end, most); i < end; ++i)
    joined.append(text::shorten(lines[i].whole, longest_log_line)).append("\n");
  return joined;
}

/// The places of the lines that name an exception, less those that only pass on another's failure.
std::vector<std::size_t> exceptions_in(const std::vector<LogLine>& lines) {
  static const RE2 named(R"(^[\w.]*(Error|Exception): |^\s*what\(\): |Assertion .* failed|)"
                         R"(^thread .* panicked at )");
  static const RE2 any_name(R"(^[A-Za-z_][\w.]*(: |:?$))");
  static const RE2 passed_on(
      R"(^[\w.]*(ChildFailedError|SignalException|Process(Raised|Exited)Exception|)"
      R"(KeyboardInterrupt)\b)");
  std::vector<std::size_t> places;
  std::set<std::string> in_traceback;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto& [whole, label, body] = lines[i];
    if (body.starts_with("Traceback (most recent call last)")) {
      in_traceback.insert(label);
      continue;
    }
    const bool ends_traceback =
        !body.empty() && !body.starts_with(' ') && in_traceback.erase(label) > 0;
    if ((RE2::PartialMatch(body, named) || (ends_traceback && RE2::PartialMatch(body, any_name))) &&
        !RE2::PartialMatch(body, passed_on))
      places.push_back(i);
  }
  return places;
}

/// What a rank raises when it loses a peer, or a launcher when it loses a child.
bool is_consequence(const LogLine& line) {
  static const RE2 words(
      "Connection (closed|reset) by (remote )?peer|Broken ?[pP]ipe|remote process exited|"
      "collective operation timeout|killed by signal: Terminated|Dist(Network|Store)Error|"
      "Rendezvous\\w*Error|communicator was aborted|CalledProcessError");
  return RE2::PartialMatch(line.body, words);
}

class Excerpter {
 public:
  Excerpter(std::string_view log, std::string_view failure_line)
      : clean_(text::printable(log)), lines_(lines_of_log(clean_)), failure_(lines_.size()) {
    for (std::size_t i = 0; i < lines_.size() && !failure_line.empty(); ++i) {
      if (text::contains(lines_[i].whole, failure_line)) failure_ = i;
    }
    static const RE2 launcher(
        R"(closing signal SIG|failed \(exitcode: |Killing subprocess \d|exits with return code|)"
        R"(Primary job +terminated normally)");
    for (stop_ = 0; stop_ < failure_ && !RE2::PartialMatch(lines_[stop_].body, launcher);) ++stop_;
  }

  [[nodiscard]] Excerpt find(int exit_code) const {
    const auto exception = find_exception(exit_code);
    const auto end = end_without_exception();
    Excerpt excerpt{.last_words = lines_before(lines_, end, 2 * few_lines)};
    auto shown_to = end;
    if (!exception) {
      excerpt.lines = lines_before(lines_, end, kept_log_lines);
    } else {
      shown_to = *exception + 1;
      excerpt.exception = text::shorten(text::trim(lines_[*exception].body), 300);
      // NCCL's exceptions go on for some lines, and give the cause last.
      const auto last = std::min(shown_to + few_lines, lines_.size());
      excerpt.last_words = lines_before(lines_, last, last - *exception);
      if (has_launcher() || shown_to > end) {
        excerpt.lines = lines_before(lines_, shown_to, kept_log_lines);
      } else if (end - shown_to <= few_lines) {
        excerpt.lines = lines_before(lines_, end, kept_log_lines);
      } else {
        // The exception may have been caught, so the job's last words are shown too.
        excerpt.lines = lines_before(lines_, shown_to, kept_log_lines - 4) + "[...]\n" +
                        lines_before(lines_, end, 3);
      }
    }
    if (lines_.size() - shown_to <= few_lines) excerpt.lines.clear();
    return excerpt;
  }

 private:
  /// torchrun or its like noticed the failure before srun did.
  [[nodiscard]] bool has_launcher() const { return stop_ < failure_; }

  [[nodiscard]] std::size_t end_without_exception() const {
    for (auto i = stop_; i < failure_; ++i) {
      if (text::contains(lines_[i].body, "failed (exitcode: ")) return i + 1;
    }
    // A task's last lines can reach the log after srun's.
    auto end = std::min(failure_ + 1, lines_.size());
    while (end < std::min(failure_ + 4, lines_.size()) && !is_notice(end)) ++end;
    return end;
  }

  [[nodiscard]] bool is_notice(std::size_t place) const {
    return text::contains(lines_[place].body, "*** STEP ");
  }

  /// Whether the job went on after that line, so that the exception there did not end it.
  [[nodiscard]] bool went_on_after(std::size_t place, int exit_code) const {
    static const RE2 progress(R"((?i)\b(step|iter(ation)?|epoch|batch|loss)\b\W{0,3}\d)");
    static const RE2 stack(R"(^(\s|$|frame #|Traceback |[\w.]*(Error|Exception)\b|srun: ))");
    std::size_t steps = 0;
    std::size_t others = 0;
    for (auto i = place + 1; i < stop_; ++i) {
      if (RE2::PartialMatch(lines_[i].body, stack)) continue;
      ++others;
      if (RE2::PartialMatch(lines_[i].body, progress)) ++steps;
    }
    if (has_launcher()) return steps > 10 * few_lines;
    const bool as_if_uncaught = exit_code == 1 || exit_code == 128 + SIGABRT;
    return steps > few_lines || others > (as_if_uncaught ? 500 : 2 * few_lines);
  }

  [[nodiscard]] std::optional<std::size_t> find_exception(int exit_code) const {
    const auto places = exceptions_in(lines_);
    for (const bool takes_consequences : {false, true}) {
      // A rank's last exception is the one that ended it, and the first rank to end is the one that
      // failed the job.
      std::map<std::string, std::size_t> last_of_rank;
      std::optional<std::size_t> late;
      for (const auto place : places) {
        if (!takes_consequences && is_consequence(lines_[place])) continue;
        if (place < stop_) {
          last_of_rank[lines_[place].label] = place;
        } else if (!late) {
          late = place;
        }
      }
      std::set<std::size_t> candidates;
      for (const auto& entry : last_of_rank) candidates.insert(entry.second);
      const auto found = std::ranges::partition_point(
          candidates, [&](std::size_t place) { return went_on_after(place, exit_code); });
      if (found != candidates.end()) return *found;
      if (late && is_before_the_stop(*late)) return late;
    }
    return std::nullopt;
  }

  /// Whether a line after srun's report of the failure was still written before Slurm stopped any
  /// task.
  [[nodiscard]] bool is_before_the_stop(std::size_t place) const {
    for (auto i = stop_; i < place; ++i) {
      if (is_notice(i)) return false;
    }
    return place <= failure_ + 3 * kept_log_lines;
  }

  std::string clean_;
  std::vector<LogLine> lines_;
  /// The place of srun's line about the failure, and of the first line that notices it.
  std::size_t failure_;
  std::size_t stop_ = 0;
};

}  // namespace

Excerpt excerpt_of(std::string_view log, std::string_view failure_line, int exit_code) {
  return Excerpter(log, failure_line).find(exit_code);
}

std::string last_lines(std::string_view log) {
  const auto clean = text::printable(log);
  const auto lines = lines_of_log(clean);
  return lines_before(lines, lines.size(), kept_log_lines);
}

}  // namespace hpclaunch::verdict
