#include "verdict/diagnosis/line_parts.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "verdict/metrics/log_line.hpp"

namespace hpclaunch::verdict {
namespace {

using metrics::char_at;
using metrics::is_digit;
using metrics::is_letter;

constexpr std::size_t longest_host = 100;
constexpr std::int32_t milliseconds_a_day = 24 * 3600 * 1000;

std::size_t end_of_digits(std::string_view text, std::size_t at) {
  while (is_digit(char_at(text, at))) ++at;
  return at;
}

/// The host name that `text` starts with, or empty.
std::string_view leading_host(std::string_view text) {
  std::size_t end = 0;
  for (char c = char_at(text, 0); is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_';)
    c = char_at(text, ++end);
  const auto name = text.substr(0, end);
  return end <= longest_host && std::ranges::any_of(name, is_letter) ? name : std::string_view{};
}

/// `n1:` and a process id, followed by one of `then`.
std::string_view host_with_pid(std::string_view text, std::string_view then) {
  const auto host = leading_host(text);
  // UCX pads the name.
  const auto colon = text.find_first_not_of(' ', host.size());
  if (host.empty() || char_at(text, colon) != ':') return {};
  const auto pid = text.find_first_not_of(' ', colon + 1);
  if (!is_digit(char_at(text, pid))) return {};
  const auto next = char_at(text, text.find_first_not_of(' ', end_of_digits(text, pid)));
  return then.find(next) != std::string_view::npos ? host : std::string_view{};
}

/// Whether what looks like a host is the file in `[train.py:12]`, or the date in
/// `[2030-01-31T02:00:00]`.
bool is_no_host(std::string_view name) {
  const auto dot = name.rfind('.');
  return (name.size() > 10 && name[4] == '-' && name[10] == 'T') ||
         (dot != std::string_view::npos &&
          metrics::is_one_of(name.substr(dot + 1),
                             {"py", "c", "cc", "cpp", "h", "hpp", "cu", "go"})) ||
         metrics::is_one_of(name, {"rank", "cuda", "gpu", "pid", "step", "epoch", "localhost"});
}

std::uint64_t mixed(std::uint64_t hash, char c) {
  return (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3U;
}

}  // namespace

LineStart start_of(std::string_view line) {
  auto prefix = metrics::rank_prefix_of(line);
  LineStart start{.task = prefix.label.value_or(-1), .body = line.substr(prefix.size)};
  if (const auto name = leading_host(start.body);
      !name.empty() && start.body.substr(name.size()).starts_with(": ") && is_letter(name[0]) &&
      std::ranges::any_of(name, is_digit)) {
    start.maybe_host = name;
    start.body.remove_prefix(name.size() + 2);
    const auto inner = metrics::rank_prefix_of(start.body);
    if (inner.rank) prefix.rank = inner.rank;
    start.body.remove_prefix(inner.size);
  }
  start.rank = prefix.rank.value_or(-1);
  return start;
}

std::string_view host_in_prefix(std::string_view body) {
  constexpr std::size_t most_words = 7;
  constexpr std::string_view stepd = "slurmstepd-";
  if (const auto end =
          body.starts_with("MPICH ERROR [") ? body.find("] - ") : std::string_view::npos;
      end != std::string_view::npos)
    return leading_host(body.substr(body.rfind('[', end) + 1));
  std::string_view previous;
  // A time stamp, or the words that wrap NCCL's last error, may come first.
  for (std::size_t i = 0, at = 0; i < most_words && at < body.size(); ++i) {
    const auto rest = body.substr(at);
    if (rest.starts_with(stepd)) return leading_host(rest.substr(stepd.size()));
    if (rest.starts_with("kernel: ")) return leading_host(previous);
    auto host = rest.starts_with('[') ? host_with_pid(rest.substr(1), ":]") : std::string_view{};
    if (host.empty() && text::contains(rest.substr(0, longest_host + 20), " ["))
      host = host_with_pid(rest, ":");
    if (!host.empty() && !is_no_host(host)) return host;
    const auto end = std::min(body.find(' ', at), body.size());
    previous = body.substr(at, end - at);
    at = body.find_first_not_of(' ', end);
  }
  return {};
}

std::int64_t number_after(std::string_view text, std::string_view words) {
  constexpr std::size_t most_digits = 15;
  for (auto at = text.find(words); at != std::string_view::npos; at = text.find(words, at + 1)) {
    const auto from = at + words.size();
    const auto size = end_of_digits(text, from) - from;
    if (size > 0 && size <= most_digits)
      return text::parse_digits(text.substr(from, size)).value_or(-1);
  }
  return -1;
}

std::int32_t time_in(std::string_view line) {
  constexpr std::size_t reach = 100;
  const auto pair_at = [&](std::size_t at) {
    const bool is_pair = is_digit(char_at(line, at)) && is_digit(char_at(line, at + 1));
    return is_pair ? (line[at] - '0') * 10 + (line[at + 1] - '0') : 99;
  };
  for (auto at = line.find(':', 2); at < reach; at = line.find(':', at + 1)) {
    const int hours = pair_at(at - 2);
    const int minutes = pair_at(at + 1);
    const int seconds = pair_at(at + 4);
    if (char_at(line, at + 3) != ':' || hours > 23 || minutes > 59 || seconds > 59 ||
        is_digit(char_at(line, at + 6)) || char_at(line, at + 6) == '<')
      continue;
    std::int32_t time = ((hours * 60 + minutes) * 60 + seconds) * 1000;
    if (char_at(line, at + 6) != '.' && char_at(line, at + 6) != ',') return time;
    auto digit = at + 7;
    for (int unit = 100; unit > 0 && is_digit(char_at(line, digit)); unit /= 10)
      time += unit * (line[digit++] - '0');
    return time;
  }
  return -1;
}

std::int32_t time_between(std::int32_t since, std::int32_t time) {
  constexpr auto half = milliseconds_a_day / 2;
  return (time - since + milliseconds_a_day + half) % milliseconds_a_day - half;
}

std::string_view address_in(std::string_view text) {
  for (auto dot = text.find('.'); dot != std::string_view::npos; dot = text.find('.', dot + 1)) {
    auto start = dot;
    while (start > 0 && dot - start < 4 && is_digit(text[start - 1])) --start;
    auto end = start;
    int parts = 0;
    for (auto next = start; parts < 4; ++parts, next = end + 1) {
      end = end_of_digits(text, next);
      if (end == next || end - next > 3 || (parts < 3 && char_at(text, end) != '.')) break;
    }
    if (parts == 4) return text.substr(start, end - start);
  }
  return {};
}

std::uint64_t step_key_of(std::string_view body) {
  std::uint64_t hash = 0;
  std::string_view word;
  for (std::size_t at = 0; at < body.size();) {
    const auto from = at;
    if (is_letter(body[at])) {
      while (is_letter(char_at(body, at))) ++at;
      word = body.substr(from, at - from);
    } else if (is_digit(body[at])) {
      at = end_of_digits(body, at);
      const bool is_step = metrics::is_one_of(word, {"step", "iter", "iteration", "it", "batch"});
      // tqdm and others write `7/100`.
      if (is_step || metrics::is_one_of(word, {"epoch"}) || char_at(body, at) == '/') {
        for (const char c : body.substr(from, at - from)) hash = mixed(hash + 1, c);
      }
      if (is_step) return hash;
      word = {};
    } else {
      ++at;
    }
  }
  // The Hugging Face trainer prints a dictionary, whose epoch is rounded.
  return hash != 0 && !body.starts_with('{') ? hash : std::hash<std::string_view>{}(body);
}

std::uint64_t printer_key_of(std::int64_t task, std::int64_t rank, std::string_view host) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15U;
  return (static_cast<std::uint64_t>(task) * odd + static_cast<std::uint64_t>(rank)) * odd +
         std::hash<std::string_view>{}(host);
}

std::uint64_t wording_key_of(std::string_view body) {
  std::uint64_t hash = 0;
  for (const char c : body) {
    if (!is_digit(c)) hash = mixed(hash, c);
  }
  return hash;
}

}  // namespace hpclaunch::verdict
