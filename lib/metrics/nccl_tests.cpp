#include "metrics/nccl_tests.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "flags/values.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::metrics {
namespace {

/// Without the `12:` that `srun --label` puts first.
std::vector<std::string_view> words_of_line(std::string_view line) {
  auto words = text::split(line, ' ');
  std::erase(words, std::string_view());
  if (!words.empty() && words[0].ends_with(':') &&
      text::parse_digits(words[0].substr(0, words[0].size() - 1)))
    words.erase(words.begin());
  return words;
}

bool is_type_name(std::string_view word) {
  return word == "half" || word == "double" || text::contains(word, "float") ||
         text::contains(word, "int") || word.starts_with("f8");
}

}  // namespace

void NcclTestsReader::read_line(std::string_view line) {
  // Printed under NCCL_DEBUG=VERSION and above.
  constexpr std::string_view version_lead = "NCCL version ";
  if (const auto at = line.find(version_lead); at != std::string_view::npos && version_.empty())
    version_ = text::one_line(text::split(line.substr(at + version_lead.size(), 40), ' ').front());
  const bool in_table = tables_ > endings_;
  if (!in_table && !text::contains(line, "# ")) return;
  const auto words = words_of_line(line);
  if (words.size() < 3) return;
  if (words[0] == "#") {
    read_comment(line, words);
  } else if (in_table && text::parse_digits(words[0]) && text::parse_digits(words[1]) &&
             is_type_name(words[2])) {
    read_row(words);
  }
}

void NcclTestsReader::read_comment(std::string_view comment,
                                   const std::vector<std::string_view>& words) {
  const auto after_colon = std::find(words.begin(), words.end() - 1, ":") + 1;
  const auto value = after_colon == words.end() ? std::nullopt : text::parse_number(*after_colon);
  if (words[1] == "size" && text::contains(comment, "busbw")) {
    columns_.assign(words.begin() + 1, words.end());
    fewest_ranks_ = tables_++ == 0 ? ranks_ : std::min(fewest_ranks_, ranks_);
    ranks_ = 0;
  } else if (words[1] == "Rank") {
    ranks_ = std::max(ranks_, text::parse_digits(words[2]).value_or(-1) + 1);
  } else if (text::contains(comment, "Out of bounds values") && value) {
    ++endings_;
    if (*value != 0 && wrong_.empty()) wrong_ = "nccl-tests found values out of bounds";
  } else if (text::contains(comment, "Avg bus bandwidth") && value) {
    average_busbw_ = std::min(*value, average_busbw_.value_or(*value));
  }
}

void NcclTestsReader::read_row(std::vector<std::string_view> words) {
  const auto bytes = text::parse_digits(words[0]).value_or(0);
  // A time stamp is two words; and old versions leave redop and root blank, so count from the end.
  if (columns_.back() == "timestamp") words.pop_back();
  const auto missing = std::ssize(columns_) - std::ssize(words);
  std::map<std::string, double> row;
  for (std::ptrdiff_t i = 3; missing >= 0 && missing <= 2 && i < std::ssize(words); ++i) {
    const auto& column = columns_[i + missing];
    const auto value = text::parse_number(words[i]);
    if (!value) continue;
    row.emplace(column == "cputime" ? "time" : column, *value);
    if (column == "#wrong" && *value != 0 && wrong_.empty())
      wrong_ = fmt::format("nccl-tests counted {} wrong values at {} bytes", *value, bytes);
  }
  if (!row.contains("time") || !row.contains("algbw") || !row.contains("busbw")) {
    broken_ = fmt::format(
        "other output broke nccl-tests' row for {} bytes; send it elsewhere, as with "
        "NCCL_DEBUG_FILE",
        bytes);
  } else if (bytes > 0) {
    auto& kept =
        sizes_.try_emplace(bytes, Figures{row["time"], row["algbw"], row["busbw"]}).first->second;
    kept = {std::max(kept.time_us, row["time"]), std::min(kept.algbw, row["algbw"]),
            std::min(kept.busbw, row["busbw"])};
  }
}

void NcclTestsReader::add_to(LogFindings& findings) const {
  findings.wrong = wrong_;
  if (!version_.empty()) findings.versions["nccl"] = version_;
  if (!broken_.empty() || sizes_.empty() || endings_ < tables_) {
    findings.failures.push_back(!broken_.empty() ? broken_
                                : sizes_.empty() ? "the log has no table of nccl-tests"
                                                 : "nccl-tests did not finish its table");
    return;
  }
  auto& metrics = findings.metrics;
  for (const auto& [bytes, figures] : sizes_) {
    findings.sizes.push_back({bytes, figures.time_us, figures.algbw, figures.busbw});
    const auto suffix = "@" + workload::size_label(bytes);
    metrics.insert({{"latency_us" + suffix, figures.time_us},
                    {"algbw" + suffix, figures.algbw},
                    {"busbw" + suffix, figures.busbw}});
  }
  metrics.insert({{"latency_us", sizes_.begin()->second.time_us},
                  {"algbw", sizes_.rbegin()->second.algbw},
                  {"busbw", sizes_.rbegin()->second.busbw}});
  if (average_busbw_) metrics.emplace("average_busbw", *average_busbw_);
  if (fewest_ranks_ > 0) metrics.emplace("ranks", fewest_ranks_);
}

}  // namespace hpclaunch::metrics
