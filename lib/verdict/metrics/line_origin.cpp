#include "verdict/metrics/line_origin.hpp"

#include <functional>

#include "base/strings.hpp"
#include "verdict/metrics/log_line.hpp"

namespace hpclaunch::metrics {
namespace {

bool is_gap_before_counter(char c) {
  return c == ' ' || c == '=' || c == ':' || c == '#' || c == '[' || c == '(' || c == '"' ||
         c == '\'' || c == '\t';
}

}  // namespace

LineOrigin origin_of(std::string_view line, const Reading& value) {
  constexpr std::size_t searched = 400;
  line = line.substr(0, searched);
  LineOrigin found;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (!is_digit(line[at])) continue;
    const auto begin = at;
    while (is_digit(char_at(line, at)) ||
           (char_at(line, at) == '.' && is_digit(char_at(line, at + 1))))
      ++at;
    if (begin >= value.begin && begin < value.end) continue;
    auto word_end = begin;
    while (is_gap_before_counter(char_at(line, word_end - 1))) --word_end;
    auto word_begin = word_end;
    while (is_letter(char_at(line, word_begin - 1))) --word_begin;
    const bool is_fraction = char_at(line, at) == '/' && is_digit(char_at(line, at + 1));
    if (word_begin == word_end && !is_fraction) continue;
    const auto digits = line.substr(begin, at - begin);
    const auto word = line.substr(word_begin, word_end - word_begin);
    const auto lead = line.substr(0, word_begin);
    if (is_one_of(word, {"rank", "worker"})) {
      // The rank of a LoRA adapter is a size.
      if (is_one_of(lead.substr(lead.size() < 5 ? 0 : lead.size() - 5, 4), {"lora"})) continue;
      const bool is_local = lead.ends_with("local_") || lead.ends_with("local ");
      auto& rank = is_local ? found.local_rank : found.rank;
      if (!rank) rank = text::parse_digits(digits);
    } else if (word.empty() ||
               (is_one_of(word, {"step", "steps", "iter", "iteration", "it", "epoch", "batch",
                                 "update", "ep", "round"}) &&
                // `ms/step: 12` is a time.
                !lead.ends_with('/') && !lead.ends_with("per ") && !lead.ends_with("per_"))) {
      found.step = (found.step * 31 + std::hash<std::string_view>()(digits)) | 1U;
      found.is_finer_than_epoch =
          found.is_finer_than_epoch || !is_one_of(word, {"epoch", "ep", "round"});
    } else if (const char next = char_at(line, at);
               // Neither a measurement, as in `GPU 75%`, nor a part of a time stamp.
               !is_letter(next) && next != '%' && digits.find('.') == std::string_view::npos &&
               !is_digit(char_at(line, word_begin - 1)) &&
               !(next == ' ' && is_date_or_time(line, at + 3))) {
      const bool is_name = word_end == begin && begin < value.begin;
      if (is_name ||
          is_one_of(word, {"gpu", "cuda", "device", "node", "host", "pid", "proc", "process",
                           "task", "thread", "replica", "shard", "actor", "client", "pe"})) {
        if (!found.worker.empty()) found.worker += ' ';
        found.worker += line.substr(word_begin, at - word_begin);
      }
    }
  }
  return found;
}

}  // namespace hpclaunch::metrics
