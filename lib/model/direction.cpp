// One word can turn a name around: `loss_scale`, `accuracy_drop`, `time_to_failure`. So a name is
// read whole. Each word becomes a letter for its kind, and the letters must fit a pattern.
#include "model/direction.hpp"

#include <re2/re2.h>

#include <array>
#include <utility>

#include "base/strings.hpp"

namespace hpclaunch {
namespace {

/// The letter for a word's kind: empty for a word that implies no direction, and `?` for an unknown
/// word.
const char* kind_of_word(const std::string& word) {
  static const std::array<std::pair<const char*, RE2>, 11> kinds{{
      {"/", "per"},
      // A duration, and a unit of time.
      {"D", "(wall|run)?time|latency|duration|elapsed|ttft|tpot"},
      {"T", "[num]s|[num]secs?|(milli|micro|nano)?seconds|secs|minutes|hours"},
      // A unit that can also stand for "per second", as in `img_s`.
      {"t", "s|sec|second|minute|hour"},
      // One piece of work, and an amount of work.
      {"w", "step|it|iter|iteration|epoch|batch|sample|token|tok|image|img|request|query|frame|op"},
      {"W",
       "(step|iter|iteration|epoch|sample|token|image|img|example|request|frame|op|row|word|"
       "sequence|byte)s|batches|queries|[kmgt]i?b"},
      // Words for which less is better, more is better, and a larger share is better.
      {"H", "loss|errors?|perplexity|ppl|imbalance|failures?|miss|misses|drop|drops|mse|rmse|mae"},
      {"G",
       "throughput|goodput|bandwidth|(bus|alg)?bw|[gtp]flops|[kmgt]bps|[qf]ps|iops|speed|"
       "speedup|accuracy|acc|auc|mfu"},
      {"S", "hit|success|pass"},
      {"R", "rate"},
      {"",
       "mean|avg|average|median|min|max|peak|best|final|last|total|wall|top|"
       "(p|top|fp|bf|int)?[0-9]+|train|training|val|valid|validation|test|eval|inference|"
       "forward|backward|fwd|bwd|optimizer|update|lookup|exchange|key|vector|gradient|"
       "allreduce|alltoall|allgather|nccl|mpi|bus|read|write|copy|load|data|checkpoint|compile|"
       "build|startup|init|prefill|decode|kernel|cache|memory|disk|network|packet|gpu|cpu|node|"
       "rank|device"},
  }};
  for (const auto& [kind, words] : kinds) {
    if (RE2::FullMatch(word, words)) return kind;
  }
  return "?";
}

std::string kinds_in(std::string name) {
  static const RE2 hump("([a-z]{2})([A-Z])");
  static const RE2 separators("[-_. ]+");
  RE2::GlobalReplace(&name, hump, "\\1 \\2");
  name = text::lower(text::replace_all(name, "/", " per "));
  RE2::GlobalReplace(&name, separators, " ");
  std::string kinds;
  for (const auto word : text::split(name, ' ')) {
    if (!word.empty()) kinds += kind_of_word(std::string(word));
  }
  // The slash of `train/loss` divides nothing.
  return kinds.starts_with('/') && text::contains("DHG", kinds.substr(1, 1)) ? kinds.substr(1)
                                                                             : kinds;
}

}  // namespace

HistoryLimit::Better better_by_name(const std::string& metric, bool is_speed) {
  static const RE2 cost("([wW]*D+[Tt]?|w*T|t/[wW]+)(/[wW]*)*|[wW]*H+R?(/[wWTt]*)*");
  static const RE2 gain("([wW]*G+[wW]?(/[Tt])?|[wW]+/[Tt]|SR)/*");
  static const RE2 rate("[wW]*R");
  const auto kinds = kinds_in(metric.substr(0, metric.find('@')));
  using enum HistoryLimit::Better;
  if (RE2::FullMatch(kinds, cost)) return lower;
  return RE2::FullMatch(kinds, gain) || (is_speed && RE2::FullMatch(kinds, rate)) ? higher
                                                                                  : neither;
}

}  // namespace hpclaunch
