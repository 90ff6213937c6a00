#include "gitlab/shell_code.hpp"

#include <re2/re2.h>

#include <utility>

#include "base/shell.hpp"
#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

std::vector<std::string> captures(std::string_view text, const RE2& regex) {
  re2::StringPiece rest(text.data(), text.size());
  std::vector<std::string> found;
  for (std::string capture; RE2::FindAndConsume(&rest, regex, &capture);) found.push_back(capture);
  return found;
}

bool occurs_in(std::string_view text, const RE2& regex) {
  return RE2::PartialMatch({text.data(), text.size()}, regex);
}

/// The names that follow a command such as `export` or `read`, with or without a value.
std::vector<std::string> names_after(std::string_view line, const RE2& command) {
  std::vector<std::string> names;
  for (const auto& rest : captures(line, command)) {
    for (const auto& word : shell_words(rest)) {
      const auto name = word.substr(0, word.find_first_of("+="));
      if (text::is_variable_name(name)) names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> names_exported(std::string_view line) {
  static const RE2 command(R"((?:^|[\s;&|({])(?:export|declare\s+-x)\s([^;&|]*))");
  return names_after(line, command);
}

/// The variables that the line assigns, except those that it only passes on, as in `NAME=$NAME
/// sbatch`.
std::vector<std::string> names_assigned(std::string_view line) {
  static const RE2 assignment(R"re((?:^|[\s;&|({"'])([A-Za-z_]\w*)\+?=([^\s;&|]*))re");
  static const RE2 command(
      R"((?:^|[\s;&|({])(?:read|unset|local|mapfile|printf\s+-v)\s([^;&|<]*))");
  static const RE2 loop(R"(\bfor\s+(\w+)\s+in\b)");
  auto names = captures(line, loop);
  for (auto& name : names_after(line, command)) names.push_back(std::move(name));
  re2::StringPiece rest(line.data(), line.size());
  std::string name;
  for (std::string value; RE2::FindAndConsume(&rest, assignment, &name, &value);) {
    std::erase_if(value, [](char c) { return c == '"' || c == '{' || c == '}'; });
    if (value != "$" + name) names.push_back(name);
  }
  return names;
}

bool sources_files(std::string_view line) {
  static const RE2 command(R"((?:^|[;&|({]|\bthen|\bdo|\belse)\s*(?:source|eval|\.)\s)");
  return occurs_in(line, command);
}

/// Parses a line that is only `export NAME=text`, where the text may hold `$OTHER` but no other
/// shell syntax. No value for any other line.
std::optional<std::pair<std::string, Definition>> constant_in(std::string_view line,
                                                              const Location& where) {
  static const RE2 constant(
      R"re(export\s+([A-Za-z_]\w*)=('[^']*'|"(?:[^"$`\\%]|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})*"|)re"
      R"re((?:[\w@+=:,./-]|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})*)\s*;?)re");
  std::string name;
  std::string value;
  if (!RE2::FullMatch({line.data(), line.size()}, constant, &name, &value)) return std::nullopt;
  const bool literal = value.starts_with('\'');
  if (literal || value.starts_with('"')) value = value.substr(1, value.size() - 2);
  return {{name, {value, where, literal}}};
}

// These bound the memory that `setting_lines` takes.
constexpr std::size_t longest_compound = 16 << 10;
constexpr std::size_t most_names = 1000;

class EffectReader {
 public:
  explicit EffectReader(const std::set<std::string>& exported) : exported_(exported) {}

  void read(const Entry& code) {
    bool has_more = false;
    for (const auto& item : flat_items(code.value)) {
      // In a multi-line entry, a line after other code may be inside a string or a longer command,
      // so it cannot count as a constant.
      bool at_top = true;
      for (const auto line : text::lines(item->text)) {
        if (line.starts_with('#')) continue;
        const auto where = item->mark.location();
        const auto constant = at_top && !in_compound_ ? constant_in(line, where) : std::nullopt;
        if (constant && code.key != "after_script" && !names_assigned(line).empty()) {
          add_constant(constant->first, constant->second);
          effects_.setting_lines[constant->first].append(line) += '\n';
          continue;
        }
        has_more = true;
        at_top = false;
        if (code.key != "after_script") read_command(line, where);
      }
    }
    if (has_more) effects_.dropped.push_back(code);
  }

  ShellEffects finish() {
    for (const auto& [name, where] : assigned_) {
      if (exported_.contains(name) || exported_here_.contains(name) ||
          effects_.constants.contains(name))
        effects_.computed.emplace(name, where);
    }
    // An export is not constant if it uses a variable that the shell sets, or one that is unknown.
    const auto set_here = effects_.constants;
    for (const auto& [name, definition] : set_here) {
      for (const auto& other : names_in(definition.literal ? "" : definition.text)) {
        if (set_here.contains(other) || assigned_.contains(other) ||
            !(exported_.contains(other) || is_predefined(other))) {
          effects_.computed.emplace(name, definition.where);
        }
      }
    }
    for (const auto& entry : effects_.computed) effects_.constants.erase(entry.first);
    return std::move(effects_);
  }

 private:
  void add_constant(const std::string& name, const Definition& definition) {
    if (!effects_.constants.emplace(name, definition).second)
      effects_.computed.emplace(name, definition.where);
  }

  void read_command(std::string_view line, const Location& where) {
    static const RE2 opening(R"((?:^|[;&|])\s*(?:if|case|for|while|until)\s)");
    static const RE2 closing(R"(\b(?:fi|esac|done)\b)");
    if (!in_compound_) compound_.clear();
    if (compound_.size() < longest_compound) compound_.append(line) += '\n';
    in_compound_ = (in_compound_ || occurs_in(line, opening)) && !occurs_in(line, closing);
    for (const auto& name : names_exported(line)) exported_here_.insert(name);
    for (const auto& name : names_assigned(line)) {
      assigned_.emplace(name, where);
      auto& lines = effects_.setting_lines[name];
      if (lines.size() < longest_compound && effects_.setting_lines.size() < most_names)
        lines += compound_;
    }
    if (!sources_files(line)) return;
    if (!effects_.sourced) effects_.sourced = where;
    effects_.sourcing_lines.append(line) += '\n';
  }

  const std::set<std::string>& exported_;
  ShellEffects effects_;
  std::map<std::string, Location> assigned_;
  std::set<std::string> exported_here_;
  bool in_compound_ = false;
  /// The current line, preceded by the earlier lines of the `if` or loop that it is in.
  std::string compound_;
};

}  // namespace

ShellEffects shell_effects(const PipelineJob& job, const std::set<std::string>& exported) {
  EffectReader reader(exported);
  for (const char* key : {"before_script", "script", "after_script"}) {
    for (const auto& entry : job.keys->entries) {
      if (entry.key == key) reader.read(entry);
    }
  }
  return reader.finish();
}

ScriptFacts script_facts(const std::string& file, std::string_view text) {
  static const RE2 reference(R"(\$\{?[#!]?([A-Za-z_]\w*))");
  static const RE2 fallback(R"(\$\{([A-Za-z_]\w*):?[-=+])");
  static const RE2 retry(R"((?i)(?:^|[^\w-])re-?(?:run|try)\b)");
  ScriptFacts facts;
  int number = 0;
  for (const auto line : text::split(text, '\n')) {
    ++number;
    if (!facts.retry && occurs_in(line, retry)) facts.retry = {file, number, 1};
    if (text::trim(line).starts_with('#')) continue;
    for (const auto& name : captures(line, reference))
      facts.read.emplace(name, Location{file, number, 1});
    for (const auto& name : captures(line, fallback)) facts.handled.insert(name);
    for (const auto& name : names_assigned(line)) facts.handled.insert(name);
    facts.sources_files = facts.sources_files || sources_files(line);
  }
  return facts;
}

std::vector<std::string> shell_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char c : text) {
    if (quote == 0 && (c == ' ' || c == '\t' || c == '\n')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      quote = quote != 0 ? '\0' : c;
    } else {
      words.back() += c;
    }
  }
  return words;
}

}  // namespace hpclaunch::gitlab
