#include "collectives/diagnosis.hpp"

#include <algorithm>
#include <cinttypes>

#include "cpu/device.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// A rank is blamed only if its fault explains the errors with a chance below 2^-16 of coincidence.
constexpr double bits_of_proof = 16;

/// What the flaw would add to a sum.
long double effect_of(const Layout& layout, uint64_t round, uint64_t element, Contributor guess) {
  const long double part = value_at(layout.input_of(guess.rank, round), element);
  if (guess.flaw == Flaw::stale) {
    return value_at(layout.input_of(guess.rank, round - 1), element) - part;
  }
  return guess.flaw == Flaw::missing ? -part : part;
}

std::string element_text(const Mismatch& mismatch, DataType type) {
  return format("element %" PRIu64 " is %s, expected %s", mismatch.index,
                value_text(mismatch.actual, size_of(type)).c_str(),
                value_text(mismatch.expected, size_of(type)).c_str());
}

/// The ranks whose input or contribution was wrong, whoever saw the wrong result.
std::vector<Suspect> origins(const std::vector<RankCheck>& checks,
                             const std::vector<int>& observers, DataType type) {
  std::vector<Suspect> suspects;
  for (size_t rank = 0; rank < checks.size(); ++rank) {
    const Mismatch& input = checks[rank].input;
    if (input.count == 0) continue;
    suspects.push_back({static_cast<int>(rank), "wrong",
                        "gave a wrong contribution: in its input, " + element_text(input, type)});
  }
  if (!suspects.empty()) return suspects;
  for (const int observer : observers) {
    const Contributor& found = checks[observer].contributor;
    if (found.rank < 0) continue;
    constexpr Names<3> flaws{"missing from the sum", "counted twice", "the previous iteration's"};
    return {
        {found.rank, "wrong",
         format("gave a wrong contribution: it is %s", flaws[static_cast<size_t>(found.flaw)])}};
  }
  return {};
}

}  // namespace

Contributor explain_sums(const Layout& layout, uint64_t round, uint64_t first,
                         const std::vector<long double>& sums) {
  const Pattern result = result_pattern(layout.input_of(0, round));
  if (result.formula != Formula::sum) return {};
  std::vector<std::pair<uint64_t, long double>> errors;
  for (size_t i = 0; i < sums.size(); ++i) {
    const long double error = sums[i] - value_at(result, first + i);
    if (error != 0) errors.emplace_back(first + i, error);
  }
  Contributor found;
  int explanations = 0;
  for (const Flaw flaw : {Flaw::missing, Flaw::doubled, Flaw::stale}) {
    // A sum with a foreign part in it is no longer exact: allow for each addition's rounding.
    const double units_of_slack = flaw == Flaw::missing ? 0 : result.window;
    const double slack = units_of_slack * result.factor;
    const double bits_per_error = std::log2(result.step / (1 + 2 * units_of_slack));
    if (bits_per_error * static_cast<double>(errors.size()) < bits_of_proof) continue;
    for (int rank = 0; rank < static_cast<int>(result.ranks); ++rank) {
      const auto explained = [&](const std::pair<uint64_t, long double>& error) {
        return std::fabs(effect_of(layout, round, error.first, {rank, flaw}) - error.second) <=
               slack;
      };
      if (!std::all_of(errors.begin(), errors.end(), explained)) continue;
      found = {rank, flaw};
      ++explanations;
    }
  }
  return explanations == 1 ? found : Contributor{};
}

Outcome judge_rank_checks(const std::vector<RankCheck>& checks, const Hosts& hosts,
                          const std::string& when, Collective collective, DataType type) {
  std::vector<int> observers;
  std::vector<Suspect> receivers;
  for (int rank = 0; rank < static_cast<int>(checks.size()); ++rank) {
    const RankCheck& check = checks[rank];
    if (check.output.count == 0) continue;
    std::string reason = "saw a wrong value in " + when + ": " + element_text(check.output, type);
    if (check.source >= 0 && check.source != rank) {
      reason += ", sent by " + rank_name(hosts, check.source);
    }
    if (check.output.count > 1) reason += format(" (%" PRIu64 " are wrong)", check.output.count);
    observers.push_back(rank);
    receivers.push_back({rank, "wrong", reason});
  }
  if (observers.empty()) {
    return {Verdict::wrong,
            "in " + when + ", a rank reported a wrong value and the report was lost"};
  }

  Outcome outcome{Verdict::wrong, "", origins(checks, observers, type)};
  if (!outcome.suspects.empty()) {
    outcome.reason = describe_suspects(hosts, outcome.suspects) + "; " +
                     describe_suspects(hosts, {receivers.front()});
  } else {
    int source = checks[observers.front()].source;
    for (const int observer : observers) source = checks[observer].source == source ? source : -1;
    const bool is_forwarded =
        collective == Collective::broadcast || collective == Collective::allgather;
    outcome = blame_for_wrong_data(hosts, std::move(receivers), source, is_forwarded);
  }
  const Mismatch& first = checks[observers.front()].output;
  outcome.mismatch = {
      {"rank", Json::number(observers.front())}, {"node", Json::string(hosts[observers.front()])},
      {"element", Json::number(first.index)},    {"expected", Json::exact(first.expected)},
      {"actual", Json::exact(first.actual)},     {"count", Json::number(first.count)}};
  return outcome;
}

}  // namespace hpclaunch::workload
