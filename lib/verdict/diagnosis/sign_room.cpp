#include "verdict/diagnosis/sign_room.hpp"

namespace hpclaunch::verdict {
namespace {

/// Room for seven signs from each of 4,096 ranks, in 30 MB.
constexpr std::size_t most_signs = 30'000;

}  // namespace

std::uint64_t SignRoom::key_for(const SortedLine& line, const Sign& sign) {
  // Only the last few complaints are kept, since their keys go round.
  constexpr std::uint64_t most_complaints = 16;
  if (sign.role == Role::complaint) {
    return sign.gives_up ? most_complaints + ++last_words_ % most_complaints
                         : ++complaints_ % most_complaints;
  }
  const auto body = line.start.body;
  const auto host = line.host.empty() ? line.start.maybe_host : line.host;
  const bool is_anonymous = line.start.task < 0 && line.start.rank < 0 && host.empty();
  const bool numbers_count = (sign.role != Role::cause && sign.role != Role::exception) ||
                             (sign.cause != nullptr && is_anonymous && !sign.is_warning);
  const std::hash<std::string_view> hash;
  return printer_key_of(line.start.task, line.start.rank, host) ^
         (numbers_count ? hash(body)
                        : wording_key_of(body.substr(0, 200)) + hash(address_in(body)));
}

Sign* SignRoom::place_for(const SortedLine& line, const Sign& sign, std::uint64_t steps,
                          std::uint64_t order) {
  const auto key = key_for(line, sign) * 31 + found_.files.size() * 2 + (sign.is_fatal ? 1 : 0);
  if (const auto known = places_.find(key); known != places_.end()) {
    auto& earlier = found_.signs[known->second];
    ++earlier.times;
    // A program may log an exception, and then raise it.
    earlier.is_raised |= sign.is_raised;
    return earlier.steps_before < steps || sign.role == Role::complaint ? &earlier : nullptr;
  }
  // No one kind may take all of the room.
  auto& count = counts_[{sign.role, sign.cause}];
  const auto is_full = [&] {
    return count >= most_signs / 3 || (found_.signs.size() >= most_signs && count >= 64);
  };
  if (is_full()) drop_survived(steps, order);
  if (is_full()) {
    found_.is_partial = true;
    return nullptr;
  }
  ++count;
  places_[key] = found_.signs.size();
  return &found_.signs.emplace_back();
}

void SignRoom::drop_survived(std::uint64_t steps, std::uint64_t order) {
  constexpr std::uint64_t safe_steps = 3;
  if (order < next_drop_ || steps < safe_steps) return;
  next_drop_ = order + most_signs;
  std::vector<Sign> kept;
  for (auto place = places_.begin(); place != places_.end();) {
    auto& sign = found_.signs[place->second];
    if (sign.file + 1 == found_.files.size() && sign.steps_before + safe_steps <= steps) {
      --counts_[{sign.role, sign.cause}];
      place = places_.erase(place);
    } else {
      (place++)->second = kept.size();
      kept.push_back(std::move(sign));
    }
  }
  found_.signs = std::move(kept);
}

}  // namespace hpclaunch::verdict
