#include "verdict/diagnosis/place_notes.hpp"

#include <re2/re2.h>

#include "base/strings.hpp"

namespace hpclaunch::verdict {
namespace {

/// How many lines a regex with groups may search. It takes microseconds for each.
constexpr std::size_t most_searches = 100'000;

void note_place(std::map<std::int64_t, std::string>& places, std::int64_t key,
                std::string_view value) {
  if (key < 0 || value.empty() || places.size() >= most_places) return;
  const auto [place, is_new] = places.try_emplace(key, value);
  const auto short_name = [](std::string_view name) { return name.substr(0, name.find('.')); };
  if (!is_new && short_name(place->second) != short_name(value)) place->second.clear();
}

}  // namespace

void PlaceNotes::note_host(std::string_view host) {
  if (!host.empty() && host != last_host_ && found_.hosts.size() < most_places)
    found_.hosts.insert(last_host_ = host);
}

void PlaceNotes::note_node_list(const SortedLine& line) {
  const auto body = text::trim(line.start.body);
  if (body.size() < 1000) found_.node_list = body.substr(body.find_last_of(" :=") + 1);
}

void PlaceNotes::note_places(const SortedLine& line) {
  const auto& [task, rank, maybe_host, body] = line.start;
  const auto host = line.host;
  note_host(host);
  if (rank >= 0) note_host(maybe_host);
  note_place(found_.host_of_task, task, host);
  note_place(found_.host_of_rank, rank, host.empty() ? maybe_host : host);
  if (task >= 0 && rank >= 0) note_place(found_.task_of_rank, rank, std::to_string(task));
  if (line.kind.has(Form::own_address)) note_addresses(line);
  if (line.kind.has(Form::nccl_network) && !host.empty() && found_.hosts.size() < most_places)
    (text::contains(body, "network Socket") ? found_.hosts_on_sockets : found_.hosts_on_fabric)
        .emplace(host);
  if (line.kind.has(Form::nccl_info)) {
    found_.shows_start = found_.shows_start || line.kind.has(Form::own_address);
    // Only in the largest communicator is a rank's number its number in the job.
    const auto size = std::max(number_after(body, " nranks "), number_after(body, " nRanks "));
    if (size > largest_communicator_) nccl_ranks_.clear();
    largest_communicator_ = std::max(largest_communicator_, size);
    if (size > 1 && size == largest_communicator_)
      note_place(nccl_ranks_, number_after(body, " rank "), host);
  } else if (line.kind.has(Form::placement) && ++searches_ < most_searches) {
    note_placement(line);
  }
}

void PlaceNotes::note_addresses(const SortedLine& line) {
  auto body = line.start.body;
  for (const std::string_view start : {"local=[", "localGid "})
    if (const auto at = body.find(start); at != std::string_view::npos)
      body = body.substr(at, body.find(' ', at + start.size()) - at);
  for (auto address = address_in(body); !address.empty(); address = address_in(body)) {
    body.remove_prefix(static_cast<std::size_t>(address.data() - body.data()) + address.size());
    if (found_.owner_of_address.size() >= most_places) return;
    const auto printer = line.printer();
    auto& owner = found_.owner_of_address.try_emplace(std::string(address), printer).first->second;
    // An address that two hosts print identifies neither: a bridge has the same one on every node.
    if (!owner.host.empty() && !printer.host.empty() && owner.host != printer.host) owner = {};
  }
}

/// Reads a program's own words, such as `rank 3 of 8 on n2` or `host=n2 rank=3`.
void PlaceNotes::note_placement(const SortedLine& line) {
  static const RE2 rank_of(R"((?i)(?:^|[^\w ]|global[ _]|(?:^|[^l]) )rank\W{0,3}(\d{1,9}))");
  static const RE2 host_of(R"((?i)\b(?:on (?:host |node )?|(?:host|hostname|node)[=: ]+))"
                           R"(([a-z][\w.-]{0,60}\d[a-z]{0,8})\b)");
  static const RE2 no_host(R"((?i)(cuda|gpu|rank|device|mlx|eth|ib|core|cpu)_?\d)");
  const re2::StringPiece body(line.start.body.data(),
                              std::min<std::size_t>(line.start.body.size(), 300));
  std::int64_t rank = -1;
  std::string host;
  if (line.kind.has(Form::nccl_info) || !RE2::PartialMatch(body, rank_of, &rank) ||
      !RE2::PartialMatch(body, host_of, &host) || RE2::FullMatch(host, no_host))
    return;
  note_host(host);
  note_place(found_.host_of_rank, rank, host);
  const bool is_of_itself = line.kind.cause == nullptr && !line.kind.has(Form::workload) &&
                            !line.kind.has(Form::complaint) && !line.kind.has(Form::death);
  if (is_of_itself) note_place(found_.host_of_task, line.start.task, host);
}

void PlaceNotes::note_printer(const Printer& printer) {
  note_host(printer.host);
  note_place(found_.host_of_task, printer.task, printer.host);
  note_place(found_.host_of_rank, printer.rank, printer.host);
}

void PlaceNotes::finish() {
  for (const auto& [rank, host] : nccl_ranks_) found_.host_of_rank.try_emplace(rank, host);
}

}  // namespace hpclaunch::verdict
