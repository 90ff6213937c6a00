#include "verdict/metrics/nccl_tests.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "flags/values.hpp"
#include "model/diagnostics.hpp"
#include "verdict/metrics/log_line.hpp"
#include "verdict/metrics/metric_regex.hpp"

namespace hpclaunch::metrics {
namespace {

std::vector<std::string_view> words_of_line(std::string_view line) {
  auto words = text::split(text::trim(line), ' ');
  std::erase(words, std::string_view());
  return words;
}

/// The message size of a row of nccl-tests that other output broke, anywhere in the line. Forks of
/// nccl-tests add data types, so a row is also known by the operation after its type.
std::optional<std::string> size_of_row_in(std::string_view line) {
  static const RE2 row(R"((\d+) +\d+ +(?:[a-zA-Z]\w* +(?:sum|prod|max|min|avg|mulsum|none) +-?\d)"
                       R"(|(?:u?int\d*|half|b?float\d*|double|[bf]p?8\w*)\b))");
  std::string size;
  return RE2::PartialMatch({line.data(), line.size()}, row, &size) ? std::optional(size)
                                                                   : std::nullopt;
}

constexpr std::string_view keep_other_output_out = "send it elsewhere, as with NCCL_DEBUG_FILE";

}  // namespace

std::int64_t NcclTestsReader::Sweep::sizes() const {
  if (min_bytes > max_bytes || step < (multiplies ? 2 : 1)) return 0;
  if (!multiplies) return std::min<std::int64_t>((max_bytes - min_bytes) / step, INT32_MAX) + 1;
  if (min_bytes == 0) return 0;
  std::int64_t count = 1;
  for (auto size = min_bytes; size <= max_bytes / step; size *= step) ++count;
  return count;
}

void NcclTestsReader::fail(std::string reason) {
  if (broken_.empty()) broken_ = std::move(reason);
}

void NcclTestsReader::read_line(std::string_view line) {
  // Printed under NCCL_DEBUG=VERSION and above.
  constexpr std::string_view version_lead = "NCCL version ";
  if (const auto at = line.find(version_lead); at != std::string_view::npos && version_.empty())
    version_ = text::one_line(text::split(line.substr(at + version_lead.size(), 40), ' ').front());
  const bool in_table = tables_ > endings_;
  if (in_table && read_row(words_of_line(line))) return;
  // Outside a table, a line counts as a row only if it starts with a size and has as many columns.
  constexpr std::size_t fewest_words_in_row = 11;
  const auto first_word = text::trim(line).substr(0, text::trim(line).find(' '));
  const bool may_be_row = in_table || (text::parse_digits(first_word) &&
                                       words_of_line(line).size() >= fewest_words_in_row);
  if (const auto size = may_be_row ? size_of_row_in(line) : std::nullopt) {
    fail(in_table ? fmt::format("other output broke nccl-tests' row for {} bytes; {}",
                                text::shorten(*size, 30), keep_other_output_out)
                  : "the log has rows of nccl-tests but no table header above them");
  }
  // Another rank's unfinished line may stand in front.
  if (const auto at = line.find("# "); at != std::string_view::npos) read_comment(line.substr(at));
}

void NcclTestsReader::read_comment(std::string_view comment) {
  static const RE2 device(R"(^# +Rank +(\d+) (?:.*? on +(\S+))?)");
  static const RE2 options(R"(minBytes (\d+) maxBytes (\d+) step: (\d+)\((factor|bytes)\))");
  static const RE2 reduced(R"(Reducing maxBytes to (\d+))");
  static const RE2 summary(R"((Out of bounds values|Avg bus bandwidth) *: *(\S+) *(FAILED)?)");
  const re2::StringPiece line(comment.data(), comment.size());
  const auto words = words_of_line(comment);
  std::int64_t rank = 0;
  std::string name;
  std::string number;
  std::string status;
  if (words.size() > 3 && words[1] == "size" && text::contains(comment, "busbw")) {
    columns_.assign(words.begin() + 1, words.end());
    begin_table();
  } else if (RE2::PartialMatch(line, device, &rank, &name)) {
    devices_.are_mixed = !devices_.ranks.insert(rank).second || devices_.are_mixed;
    if (!name.empty()) devices_.hosts.insert(name);
  } else if (RE2::PartialMatch(line, options, &sweep_.min_bytes, &sweep_.max_bytes, &sweep_.step,
                               &name)) {
    sweep_.multiplies = name == "factor";
  } else if (RE2::PartialMatch(line, summary, &name, &number, &status)) {
    const auto value = text::parse_number(number);
    if (name.starts_with("Out")) {
      if (value) end_table();
      if (value.value_or(0) != 0 && wrong_.empty())
        wrong_ = "nccl-tests found values out of bounds";
    } else if (!value) {
      fail(fmt::format("nccl-tests' average bus bandwidth is {}", in_quotes(number)));
    } else {
      average_busbw_ = std::min(*value, average_busbw_.value_or(*value));
      if (!status.empty()) fail("nccl-tests' average bus bandwidth is below NCCL_TESTS_MIN_BW");
    }
  } else {
    RE2::PartialMatch(line, reduced, &sweep_.max_bytes);
  }
}

void NcclTestsReader::begin_table() {
  tables_overlap_ = tables_++ > endings_;
  rows_due_ += std::exchange(sweep_, {}).sizes();
  const auto devices = std::exchange(devices_, {});
  some_devices_unclear_ = some_devices_unclear_ || devices.are_mixed || devices.ranks.empty();
  if (devices.ranks.empty()) return;
  // The highest rank still tells when other output broke one of the lines.
  const auto ranks = static_cast<std::size_t>(*devices.ranks.rbegin()) + 1;
  fewest_ranks_ = std::min(ranks, fewest_ranks_.value_or(ranks));
  const auto hosts = devices.hosts.size();
  if (hosts > 0) fewest_hosts_ = std::min(hosts, fewest_hosts_.value_or(hosts));
  if (hosts > 1 && !devices.are_mixed)
    joined_hosts_.insert(devices.hosts.begin(), devices.hosts.end());
}

void NcclTestsReader::end_table() {
  if (endings_ == tables_) return fail("the log has the end of a table but no table header");
  if (++endings_ < tables_) return;
  // The sizes are run again for each type, operation, root and cycle.
  const bool is_short = rows_ < std::max<std::int64_t>(rows_due_, 1) ||
                        (rows_due_ > 0 && !tables_overlap_ && rows_ % rows_due_ != 0);
  if (is_short) {
    fail(fmt::format("rows are missing from nccl-tests' table: it has {}{}", rows_,
                     rows_due_ > 0 ? " for " + text::count_of(rows_due_, "size") : ""));
  }
  rows_ = rows_due_ = 0;
}

bool NcclTestsReader::read_row(std::vector<std::string_view> words) {
  if (words.size() < 6) return false;
  const auto bytes = text::parse_digits(words[0]);
  if (!bytes || !text::parse_digits(words[1]) || !is_letter(words[2][0])) return false;
  // A time stamp is two words; and old versions leave redop and root blank, so count from the end.
  if (columns_.back() == "timestamp") words.pop_back();
  const auto missing = std::ssize(columns_) - std::ssize(words);
  const auto has_column = [&](const char* name) {
    return std::find(columns_.begin(), columns_.end(), name) != columns_.end();
  };
  const bool has_operation = is_letter(words[3][0]);
  // A time is printed without a fraction only when it has six digits or more.
  const auto root = words[has_operation ? 4 : 3];
  const bool has_root = root.size() < 6 && root.find_first_of(".e") == std::string_view::npos;
  const int blanks =
      (has_column("redop") && !has_operation ? 1 : 0) + (has_column("root") && !has_root ? 1 : 0);
  if (missing != 0 && missing != blanks) return false;

  std::map<std::string, double> row;
  for (std::ptrdiff_t i = 3; i < std::ssize(words); ++i) {
    const auto& column = columns_[i + missing];
    const auto value = text::parse_number(words[i]);
    const bool is_measured = column == "time" || column == "cputime" || column.ends_with("bw");
    if (const auto odd = value ? std::vector<Span>() : find_non_finite_words(words[i]);
        is_measured && !odd.empty() && odd[0].end - odd[0].begin == words[i].size()) {
      fail(fmt::format("nccl-tests' row for {} bytes has {} for {}, which {}", *bytes,
                       in_quotes(words[i]), column, not_finite));
    }
    if (!value && (is_measured || (column == "#wrong" && words[i] != "N/A"))) return false;
    if (!value) continue;
    row.emplace(column == "cputime" ? "time" : column, *value);
    if (column == "#wrong" && *value != 0 && wrong_.empty())
      wrong_ = fmt::format("nccl-tests counted {} wrong values at {} bytes", *value, *bytes);
  }
  if (!row.contains("time") || !row.contains("algbw") || !row.contains("busbw")) return false;
  ++rows_;
  some_rows_unchecked_ =
      some_rows_unchecked_ || (!row.contains("#wrong") && !row.contains("error"));
  if (*bytes > 0) {
    auto& kept = sizes_.try_emplace(*bytes, RowValues{row["time"], row["algbw"], row["busbw"]})
                     .first->second;
    kept = {std::max(kept.time_us, row["time"]), std::min(kept.algbw, row["algbw"]),
            std::min(kept.busbw, row["busbw"])};
  }
  return true;
}

/// A program that was built without MPI, or started with the wrong plugin, runs each task as a test
/// of its own. Its values are then those of one node or one GPU.
std::string NcclTestsReader::why_ranks_ran_alone() const {
  const auto count = [](std::size_t number, const char* noun) {
    return text::count_of(static_cast<std::int64_t>(number), noun);
  };
  const auto tasks = std::max(job_.tasks, job_.nodes);
  if (fewest_ranks_ && *fewest_ranks_ < job_.tasks) {
    return fmt::format("a table has {}, and the job has {}", count(*fewest_ranks_, "rank"),
                       count(job_.tasks, "task"));
  }
  if (fewest_ranks_ == 1U && (tasks > 1 || tables_ > 1)) return "a table has only 1 rank";
  // A script may test its nodes in pairs, or each alone before all together.
  const auto hosts =
      job_.tasks > 0 ? fewest_hosts_.value_or(0) : std::max<std::size_t>(joined_hosts_.size(), 1);
  if (fewest_hosts_ && hosts < job_.nodes)
    return fmt::format("a table spans {}, and the job has {}", count(hosts, "node"), job_.nodes);
  if (job_.tasks > 1 && tables_ > 1 && some_devices_unclear_)
    return "several tasks printed a table of their own";
  return {};
}

void NcclTestsReader::add_to(LogFindings& findings) const {
  findings.wrong = wrong_;
  if (!version_.empty()) findings.versions["nccl"] = version_;
  if (const auto why = why_ranks_ran_alone(); !why.empty()) {
    findings.failures.push_back(fmt::format(
        "the ranks of nccl-tests did not run together: {}; build it with MPI=1, and check srun's "
        "--mpi",
        why));
    return;
  }
  if (!broken_.empty() || sizes_.empty() || endings_ < tables_) {
    findings.failures.push_back(!broken_.empty() ? broken_
                                : sizes_.empty() ? "the log has no table of nccl-tests"
                                                 : "nccl-tests did not finish its table");
    return;
  }
  if (some_rows_unchecked_)
    findings.remarks.emplace_back("nccl-tests did not check its results; run it with -c 1");
  auto& metrics = findings.metrics;
  for (const auto& [bytes, values] : sizes_) {
    findings.sizes.push_back({bytes, values.time_us, values.algbw, values.busbw});
    const auto suffix = "@" + workload::size_label(bytes);
    metrics.insert({{"latency_us" + suffix, values.time_us},
                    {"algbw" + suffix, values.algbw},
                    {"busbw" + suffix, values.busbw}});
  }
  metrics.insert({{"latency_us", sizes_.begin()->second.time_us},
                  {"algbw", sizes_.rbegin()->second.algbw},
                  {"busbw", sizes_.rbegin()->second.busbw}});
  if (average_busbw_) metrics.emplace("average_busbw", *average_busbw_);
  if (fewest_ranks_) metrics.emplace("ranks", static_cast<double>(*fewest_ranks_));
}

}  // namespace hpclaunch::metrics
