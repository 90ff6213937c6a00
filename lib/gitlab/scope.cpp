#include "gitlab/scope.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t deepest_variables = 100;
constexpr std::size_t longest_value = 1 << 20;

/// The variable name at the start of the text; empty when there is none.
std::string_view leading_name(std::string_view text) {
  const auto name = text.substr(
      0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
  return text::is_variable_name(name) ? name : "";
}

bool is_reference(const Piece& piece, const Definitions& defined) {
  return !piece.name.empty() && (piece.written.starts_with('$') || defined.contains(piece.name));
}

void note_surprising_value(const std::string& name, const Node& value, bool literal, Notes& notes) {
  static const RE2 octal("0[0-7]+");
  static const RE2 base_sixty(R"(\d+(:[0-5]?\d){1,2})");
  static const RE2 shell_syntax(R"((?:^|[^$])(?:\$\$)*\$(?:\(|\{\w*[^\w}]))");
  if (value.bare && (RE2::FullMatch(value.text, octal) || RE2::FullMatch(value.text, base_sixty))) {
    notes.add(value,
              fmt::format("{} is kept as written, though without quotes GitLab reads it as a "
                          "number in base 8 or 60; check that this is what you meant",
                          name));
  }
  if (!literal && RE2::PartialMatch(value.text, shell_syntax)) {
    notes.add(value, fmt::format("{} holds shell syntax, which is kept as plain text; write the "
                                 "value itself if it was meant to be computed",
                                 name));
  }
}

}  // namespace

Definitions read_variables(const NodePtr& map, Notes& notes) {
  Definitions definitions;
  if (!map) return definitions;
  for (const auto& [name, mark, written, layer] : suite::entries_of(*map, "variables")) {
    const auto value = written->kind == Node::Kind::map ? written->find("value") : written;
    if (value && value->kind == Node::Kind::null) continue;
    if (!text::is_variable_name(name) || name.starts_with("HPCLAUNCH_")) {
      notes.add(mark.location(),
                fmt::format("a suite cannot have a variable named {}; rename it", in_quotes(name)));
      continue;
    }
    const auto expand = written->find("expand");
    Definition definition{.where = mark.location(),
                          .literal = expand && !is_true(*expand, "expand")};
    if (value && value->is_reference) {
      definition = {.text = "$" + name, .where = mark.location(), .is_unknown = true};
    } else if (value && has_value(*value)) {
      definition.text = suite::raw_text(*value, name);
      note_surprising_value(name, *value, definition.literal, notes);
    }
    definitions[name] = std::move(definition);
  }
  return definitions;
}

std::vector<Piece> pieces_of(std::string_view text) {
  std::vector<Piece> pieces;
  const auto cut = [&](std::size_t length, std::string_view name = {}) {
    pieces.push_back({std::string(text.substr(0, length)), std::string(name)});
    text.remove_prefix(pieces.back().written.size());
  };
  while (!text.empty()) {
    const bool braced = text.starts_with("${");
    const std::size_t start = braced ? 2 : 1;
    const auto name = text[0] == '$' || text[0] == '%' ? leading_name(text.substr(start)) : "";
    const auto after = text.substr(start + name.size());
    if (text.starts_with("$$") || text.starts_with("%%")) {
      cut(2);
    } else if (!name.empty() && text[0] == '$' && !braced) {
      cut(1 + name.size(), name);
    } else if (!name.empty() && after.starts_with(braced ? '}' : '%')) {
      cut(start + name.size() + 1, name);
    } else {
      cut(text.find_first_of("$%", 1));
    }
  }
  return pieces;
}

std::vector<std::string> names_in(std::string_view text, const Definitions& defined) {
  std::vector<std::string> names;
  for (auto& piece : pieces_of(text)) {
    if (is_reference(piece, defined)) names.push_back(std::move(piece.name));
  }
  return names;
}

bool is_predefined(std::string_view name) {
  return name == "CI" || name.starts_with("CI_") || name.starts_with("GITLAB_");
}

bool is_credential(std::string_view name) {
  return is_predefined(name) &&
         (name.ends_with("_TOKEN") || name.ends_with("_PASSWORD") || name.ends_with("_KEY") ||
          text::contains(name, "_JWT") || name == "CI_REPOSITORY_URL");
}

Scope::Scope(Definitions definitions) : definitions_(std::move(definitions)) {
  for (const auto& [name, definition] : definitions_) {
    auto& names = references_[name];
    if (!definition.literal) names = names_in(definition.text, definitions_);
    referred_to_.insert(names.begin(), names.end());
  }
  std::vector<std::string> path;
  std::map<std::string, std::size_t> depths;
  for (const auto& entry : definitions_) check_circles(entry.first, path, depths);
}

void Scope::check_circles(const std::string& name, std::vector<std::string>& path,
                          std::map<std::string, std::size_t>& depths) const {
  const auto* definition = find(name);
  if (definition == nullptr || depths.contains(name)) return;
  const auto refuse = [&](const std::string& message) {
    throw InputError({{.where = definition->where, .message = message}});
  };
  if (const auto start = std::find(path.begin(), path.end(), name); start != path.end()) {
    refuse(fmt::format("variables refer to each other in a circle: {} -> {}; remove one link",
                       text::join({start, path.end()}, " -> "), name));
  }
  path.push_back(name);
  std::size_t depth = 0;
  for (const auto& other : references_.at(name)) {
    if (path.size() + depth > deepest_variables) break;
    check_circles(other, path, depths);
    if (depths.contains(other)) depth = std::max(depth, depths.at(other) + 1);
  }
  if (path.size() + depth > deepest_variables)
    refuse(fmt::format("variables nest more than {} deep; flatten them", deepest_variables));
  path.pop_back();
  depths[name] = depth;
}

const Definition* Scope::find(const std::string& name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second;
}

bool Scope::is_referred_to(const std::string& name) const { return referred_to_.contains(name); }

std::set<std::string> Scope::with_references(std::vector<std::string> names) const {
  std::set<std::string> reached;
  while (!names.empty()) {
    const auto [name, fresh] = reached.insert(std::move(names.back()));
    names.pop_back();
    if (const auto found = references_.find(*name); fresh && found != references_.end())
      names.insert(names.end(), found->second.begin(), found->second.end());
  }
  return reached;
}

std::string Scope::to_suite_syntax(const Definition& definition) const {
  if (definition.literal) return text::replace_all(definition.text, "$", "$$");
  std::string result;
  for (const auto& piece : pieces_of(definition.text)) {
    if (is_reference(piece, definitions_)) {
      result += "${" + piece.name + "}";
    } else {
      result += piece.written == "$$" ? "$$" : text::replace_all(piece.written, "$", "$$");
    }
  }
  return result;
}

std::string Scope::expand(std::string_view value, const Location& where) {
  std::string result;
  for (const auto& piece : pieces_of(value)) {
    const auto* definition = piece.written.starts_with('$') ? find(piece.name) : nullptr;
    if (definition != nullptr && !expanded_.contains(piece.name))
      expanded_.emplace(piece.name, expand(to_suite_syntax(*definition), where));
    result += definition != nullptr ? expanded_.at(piece.name) : piece.written;
    if (result.size() > longest_value) {
      throw InputError(
          {{.where = where,
            .message = "this value grows past the limit of 1 MiB when expanded; shorten it"}});
    }
  }
  return result;
}

bool has_value(const Node& node) {
  return node.kind != Node::Kind::blank && node.kind != Node::Kind::null;
}

bool is_true(const Node& node, std::string_view key) {
  Variables none;
  return suite::ValueReader(none).flag(node, key);
}

std::vector<NodePtr> flat_items(const NodePtr& node) {
  std::vector<NodePtr> items;
  for (const auto& item : suite::items_of(node)) {
    if (item->kind == Node::Kind::list) {
      const auto inner = flat_items(item);
      items.insert(items.end(), inner.begin(), inner.end());
    } else if (has_value(*item)) {
      items.push_back(item);
    }
  }
  return items;
}

}  // namespace hpclaunch::gitlab
