// `exclude` and then `include` follow the rules of GitHub Actions.
#include "suite/matrix.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "suite/value_reader.hpp"

namespace hpclaunch::suite {
namespace {

constexpr std::size_t most_axes = 32;
/// A limit on work: each entry under `include` and `exclude` is compared with each cell.
constexpr std::size_t most_comparisons = 10'000'000;

void check_setting(const Entry& entry, const Node& value) {
  if (!text::is_variable_name(entry.key)) {
    throw InputError(
        {{.where = entry.mark.location(),
          .message = fmt::format("{} cannot name a matrix variable; use letters, digits and _",
                                 in_quotes(entry.key))}});
  }
  raw_text(value, entry.key);
}

const Entry* setting_named(const std::vector<Entry>& values, std::size_t among,
                           const std::string& name) {
  const auto end = values.begin() + static_cast<std::ptrdiff_t>(among);
  const auto found =
      std::find_if(values.begin(), end, [&](const Entry& value) { return value.key == name; });
  return found == end ? nullptr : &*found;
}

/// Whether the settings differ from the cell on none of its axes.
bool agrees(const Cell& cell, std::size_t axes, const Node& settings) {
  return std::all_of(settings.entries.begin(), settings.entries.end(), [&](const Entry& setting) {
    const auto* own = setting_named(cell.values, axes, setting.key);
    return own == nullptr || own->value->text == setting.value->text;
  });
}

void append_to_name(Cell& cell, const Entry& setting) {
  cell.suffix +=
      fmt::format("{}{}={}", cell.suffix.empty() ? '/' : ',', setting.key, setting.value->text);
  cell.values.push_back(setting);
}

std::vector<NodePtr> checked_entries(const Node& matrix, const char* key, std::size_t cells) {
  auto items = items_of(matrix.find(key));
  if (items.size() * cells > most_comparisons)
    refuse(matrix,
           fmt::format("{} has too many entries for a matrix of this size; split the job", key));
  for (const auto& item : items) {
    if (item->entries.empty() || item->entries.size() > most_axes) {
      refuse(*item, fmt::format("each entry of {} is a map of 1 to {} variables, such as {{n: 8}}",
                                key, most_axes));
    }
    for (const auto& setting : item->entries) check_setting(setting, *setting.value);
  }
  return items;
}

void apply_excludes(const Node& matrix, const std::vector<std::string>& axes,
                    std::vector<Cell>& cells) {
  for (const auto& item : checked_entries(matrix, "exclude", cells.size())) {
    for (const auto& setting : item->entries) {
      if (std::find(axes.begin(), axes.end(), setting.key) == axes.end()) {
        refuse(*item, fmt::format("the matrix has no axis {}; {}", in_quotes(setting.key),
                                  text::suggest(setting.key, axes)));
      }
      const auto values = raw_texts(matrix.find(setting.key), setting.key);
      if (std::find(values.begin(), values.end(), setting.value->text) == values.end()) {
        refuse(*setting.value, fmt::format("{} is never {}, so this excludes nothing; {}",
                                           setting.key, in_quotes(setting.value->text),
                                           text::suggest(setting.value->text, values)));
      }
    }
    std::erase_if(cells, [&](const Cell& cell) { return agrees(cell, axes.size(), *item); });
  }
}

void apply_includes(const Node& matrix, std::size_t axes, std::vector<Cell>& cells) {
  const auto original = cells.size();
  for (const auto& item : checked_entries(matrix, "include", original)) {
    bool extended = false;
    for (std::size_t i = 0; i < original; ++i) {
      if (!agrees(cells[i], axes, *item)) continue;
      extended = true;
      auto& values = cells[i].values;
      for (const auto& setting : item->entries) {
        if (setting_named(values, axes, setting.key) != nullptr) continue;
        std::erase_if(values, [&](const Entry& value) { return value.key == setting.key; });
        if (values.size() >= 2 * most_axes)
          refuse(*item, fmt::format("a cell has at most {} variables", 2 * most_axes));
        values.push_back(setting);
      }
    }
    if (extended) continue;
    cells.emplace_back();
    for (const auto& setting : item->entries) append_to_name(cells.back(), setting);
  }
}

}  // namespace

std::vector<Cell> cells_of(const NodePtr& matrix, std::size_t most) {
  std::vector<Cell> cells(1);
  if (!matrix || matrix->kind == Node::Kind::null) return cells;
  std::vector<std::string> axes;
  for (const auto& axis : entries_of(*matrix, "matrix")) {
    if (axis.key == "include" || axis.key == "exclude" || axis.value->kind == Node::Kind::null)
      continue;
    axes.push_back(axis.key);
    const auto values = items_of(axis.value);
    if (values.empty())
      refuse(*axis.value,
             fmt::format("the axis {} has no value; list some, such as [2, 8]", axis.key));
    if (axes.size() > most_axes)
      refuse(*axis.value, fmt::format("a matrix has at most {} axes; shorten it", most_axes));
    if (cells.size() * values.size() > most) {
      refuse(*axis.value,
             fmt::format("the suite has room for only {} more jobs; shorten this matrix", most));
    }
    for (const auto& value : values) check_setting(axis, *value);
    std::vector<Cell> wider;
    for (const auto& cell : cells) {
      for (const auto& value : values)
        append_to_name(wider.emplace_back(cell), {axis.key, value->mark, value});
    }
    cells = std::move(wider);
  }
  if (axes.empty()) cells.clear();
  apply_excludes(*matrix, axes, cells);
  apply_includes(*matrix, axes.size(), cells);
  if (cells.empty()) refuse(*matrix, "this matrix leaves no job; add a value, or exclude less");
  return cells;
}

}  // namespace hpclaunch::suite
