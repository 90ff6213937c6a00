#include "suite/value_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "base/duration.hpp"
#include "base/strings.hpp"

namespace hpclaunch::suite {
namespace {

/// What people coming from sbatch or other CI systems call our keys.
const std::map<std::string, std::string> other_names_of_keys{{"time", "walltime"},
                                                             {"timeout", "walltime"},
                                                             {"image", "container"},
                                                             {"env", "variables"},
                                                             {"environment", "variables"},
                                                             {"mem", "memory"},
                                                             {"queue", "partition"},
                                                             {"cmd", "command"},
                                                             {"run", "command"},
                                                             {"args", "options"},
                                                             {"host", "ssh"},
                                                             {"retry", "retries"},
                                                             {"volumes", "mounts"},
                                                             {"ntasks", "tasks_per_node"},
                                                             {"gpus", "gpus_per_node"}};

}  // namespace

void refuse(const Node& node, const std::string& message) {
  throw InputError({{.where = node.mark.location(), .message = message}});
}

void check_keys(const Node& map, const std::vector<std::string>& known, std::string_view what,
                Diagnostics& diagnostics) {
  const auto is_known = [&](const std::string& key) {
    return std::find(known.begin(), known.end(), key) != known.end();
  };
  for (const auto& entry : map.entries) {
    if (is_known(entry.key) || diagnostics.is_full()) continue;
    if (text::contains(entry.key, "\u00a0")) {
      diagnostics.error(entry.mark.location(),
                        "this key holds a no-break space; replace it with a plain one");
      continue;
    }
    const auto other = other_names_of_keys.find(entry.key);
    const bool renamed = other != other_names_of_keys.end() && is_known(other->second);
    diagnostics.error(entry.mark.location(),
                      fmt::format("{} is not a key of {}; {}", in_quotes(entry.key), what,
                                  text::suggest(renamed ? other->second : entry.key, known)));
  }
}

const std::vector<Entry>& entries_of(const Node& node, std::string_view key) {
  if (node.kind == Node::Kind::scalar || node.kind == Node::Kind::list) {
    refuse(node, fmt::format("{} takes a map; write \"name: value\" lines under it, with a space "
                             "after each colon",
                             key));
  }
  return node.entries;
}

std::vector<NodePtr> items_of(const NodePtr& node) {
  if (!node || node->kind == Node::Kind::null || node->kind == Node::Kind::blank) return {};
  return node->kind == Node::Kind::list ? node->items : std::vector{node};
}

const std::string& raw_text(const Node& node, std::string_view key) {
  if (node.kind == Node::Kind::list) {
    refuse(node, fmt::format("{} takes one value, not several; put text that starts with [ in "
                             "quotes",
                             key));
  }
  if (node.kind == Node::Kind::map) {
    refuse(node, fmt::format("{} takes text, not a map; put text that holds \": \" or starts with "
                             "{{ in quotes",
                             key));
  }
  if (node.kind != Node::Kind::scalar) {
    refuse(node, fmt::format("{} has no value; give it one, or remove it", key));
  }
  if (node.text.find('\0') != std::string::npos) {
    refuse(node,
           fmt::format("{} holds a NUL character, which no program can be given; remove it", key));
  }
  return node.text;
}

std::vector<std::string> raw_texts(const NodePtr& node, std::string_view key) {
  std::vector<std::string> texts;
  for (const auto& item : items_of(node)) texts.push_back(raw_text(*item, key));
  return texts;
}

void define_variables(const NodePtr& map, Variables& variables, Diagnostics& diagnostics) {
  if (!map) return;
  collect(diagnostics, *map, [&] {
    constexpr std::size_t most_variables = 5000;
    if (entries_of(*map, "variables").size() > most_variables) {
      refuse(*map,
             fmt::format("variables holds at most {} names; put data in a file", most_variables));
    }
    for (const auto& entry : map->entries) {
      const Node& value = *entry.value;
      if (value.kind == Node::Kind::null) {
        variables.undefine(entry.key);
        continue;
      }
      collect(diagnostics, value, [&] {
        const auto text = value.kind == Node::Kind::blank ? "" : raw_text(value, entry.key);
        variables.define(entry.key, {text, entry.mark.location(), value.literal});
      });
    }
  });
}

std::string ValueReader::text(const Node& node, std::string_view key) const {
  const auto& raw = raw_text(node, key);
  if (node.literal) return raw;
  Expansion value;
  try {
    value = variables_.expand(raw);
  } catch (const InputError& error) {
    refuse(node, error.what());
  }
  if (!value.secret.empty()) {
    refuse(node, fmt::format("{} is made from the secret {}, which would be stored with it; use a "
                             "secret only in variables, or read it in the command or script",
                             key, value.secret));
  }
  return value.text;
}

std::vector<std::string> ValueReader::texts(const NodePtr& node, std::string_view key) const {
  std::vector<std::string> values;
  for (const auto& item : items_of(node)) values.push_back(text(*item, key));
  return values;
}

int ValueReader::count(const Node& node, std::string_view key) const {
  const auto value = text(node, key);
  const auto parsed = text::parse_digits(text::trim(value));
  if (!parsed || *parsed > INT_MAX) {
    refuse(node, fmt::format("{} is {}; write a whole number, such as 2", key, in_quotes(value)));
  }
  return static_cast<int>(*parsed);
}

double ValueReader::number(const Node& node, std::string_view key) const {
  const auto value = text(node, key);
  const auto parsed = text::parse_number(text::trim(value));
  if (!parsed) {
    refuse(node, fmt::format("{} is {}; write a number with no unit or separators, such as 180.5",
                             key, in_quotes(value)));
  }
  return *parsed;
}

bool ValueReader::flag(const Node& node, std::string_view key) const {
  const auto value = text(node, key);
  const auto word = text::lower(text::trim(value));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  refuse(node, fmt::format("{} is {}; write true or false", key, in_quotes(value)));
}

std::chrono::milliseconds ValueReader::duration(const Node& node, std::string_view key) const {
  const auto value = text(node, key);
  const auto parsed = text::parse_duration(value);
  if (!parsed) {
    refuse(node, fmt::format("{} is {}; write a time with its unit, such as 30s or 5m", key,
                             in_quotes(value)));
  }
  return *parsed;
}

std::size_t ValueReader::choice(const Node& node, std::string_view key,
                                const std::vector<std::string>& choices) const {
  const auto value = text(node, key);
  const auto found = std::find(choices.begin(), choices.end(), text::lower(text::trim(value)));
  if (found == choices.end()) {
    refuse(node, fmt::format("{} is {}; {}", key, in_quotes(value), text::suggest(value, choices)));
  }
  return found - choices.begin();
}

}  // namespace hpclaunch::suite
