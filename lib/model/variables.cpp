#include "model/variables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/job_fields.hpp"
#include "model/secret_names.hpp"

namespace hpclaunch {
namespace {

constexpr std::size_t longest_expansion = 1 << 20;
constexpr std::size_t deepest_nesting = 100;
constexpr std::string_view environment_prefix = "env:";
constexpr std::string_view output_prefix = "output:";

class UndefinedName : public InputError {
 public:
  using InputError::InputError;
};

struct TextPiece {
  std::string_view text;
  bool is_reference;
};

/// A job's name in `${output:train/n=${n}}` may hold a reference of its own.
std::size_t closing_brace(std::string_view text) {
  constexpr int deepest = 2;
  int depth = 0;
  for (std::size_t i = 0; i < text.size() && depth <= deepest; ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return i;
  }
  return std::string_view::npos;
}

/// Cuts text into literal pieces and references, which keep their `env:`.
std::vector<TextPiece> cut_at_references(std::string_view text) {
  std::vector<TextPiece> pieces;
  for (auto dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    pieces.push_back({text.substr(0, dollar), false});
    text.remove_prefix(dollar + 1);
    if (text.starts_with('{')) {
      const auto close = closing_brace(text);
      const auto inside = text.substr(1, close - 1);
      const auto name = inside.substr(inside.starts_with(environment_prefix) ? 4 : 0);
      if (close == std::string_view::npos ||
          !(text::is_variable_name(name) || inside.starts_with(output_prefix))) {
        throw InputError(
            "a \"${\" here does not start ${NAME} or ${env:NAME}; write $$ for a dollar sign");
      }
      pieces.push_back({inside, true});
      text.remove_prefix(close + 1);
    } else if (text::is_variable_name(text.substr(0, 1))) {
      const auto name =
          text.substr(0, text.find_first_not_of(
                             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
      pieces.push_back({name, true});
      text.remove_prefix(name.size());
    } else {
      pieces.push_back({"$", false});
      if (text.starts_with('$')) text.remove_prefix(1);
    }
  }
  pieces.push_back({text, false});
  return pieces;
}

/// Variables that are never secrets, even when a secret is made from one, as in `$USER:$PASSWORD`.
bool is_login_variable(std::string_view name) {
  static const std::set<std::string_view> names{"HOME", "HOSTNAME", "LOGNAME", "PATH",
                                                "PWD",  "SHELL",    "TMPDIR",  "USER"};
  return names.contains(name);
}

/// Whether the text ends as `HF_TOKEN=` and `--api-key=` do.
bool ends_in_credential_assignment(std::string_view text) {
  constexpr std::size_t longest_name = 100;
  if (!text.ends_with('=')) return false;
  text.remove_suffix(1);
  text.remove_prefix(text.size() - std::min(text.size(), longest_name));
  const auto name = text.substr(text.find_last_of(" \t\n,;&?=") + 1);
  return looks_like_secret(text::replace_all(name, "-", "_"));
}

std::string_view name_in(std::string_view reference) {
  return reference.substr(reference.starts_with(environment_prefix) ? environment_prefix.size()
                                                                    : 0);
}

/// The references that can make the text a secret. In `$HOST/$TOKEN` that is only `TOKEN`.
std::vector<std::string_view> secret_references_in(std::string_view text,
                                                   const std::set<std::string>& listed) {
  std::vector<std::string_view> all;
  std::vector<std::string_view> evident;
  try {
    for (const auto& [reference, is_reference] : cut_at_references(text)) {
      const std::string name(name_in(reference));
      if (!is_reference || reference.starts_with(output_prefix) || is_login_variable(name))
        continue;
      all.push_back(reference);
      if (listed.contains(name) || looks_like_secret(name)) evident.push_back(reference);
    }
  } catch (const InputError&) {
    return {};  // Reported when the text is expanded.
  }
  return evident.empty() ? all : evident;
}

}  // namespace

SecretSources trace_secrets(const AllDefinitions& definitions,
                            const std::set<std::string>& listed) {
  SecretSources sources;
  const auto follow = [&](std::vector<std::string> open) {
    while (!open.empty()) {
      const auto name = std::move(open.back());
      open.pop_back();
      if (!sources.variables.insert(name).second) continue;
      const auto [first, last] = definitions.equal_range(name);
      for (auto definition = first; definition != last; ++definition) {
        for (const auto reference : secret_references_in(definition->second, listed)) {
          if (reference.starts_with(environment_prefix)) {
            sources.environment.emplace(name_in(reference));
          } else {
            open.emplace_back(reference);
          }
        }
      }
    }
  };
  follow({listed.begin(), listed.end()});
  sources.listed = sources.variables;
  sources.listed.insert(sources.environment.begin(), sources.environment.end());
  for (const auto& entry : definitions) {
    if (looks_like_secret(entry.first)) follow({entry.first});
  }
  return sources;
}

void Variables::define_given(const std::string& name, const std::string& value) {
  const bool is_secret = hidden_.variables.contains(name) || looks_like_secret(name);
  define(name, {value, {"--var " + name}, true, is_secret && !value.empty()});
}

void Variables::define(const std::string& name, Definition definition) {
  definitions_[name] = std::move(definition);
}

void Variables::mark_secret(const std::string& name) {
  secrets_.insert(name);
  const auto found = definitions_.find(name);
  if (found == definitions_.end() || found->second.literal) return;
  try {
    for (const auto& piece : cut_at_references(found->second.text)) {
      if (piece.is_reference && piece.text.starts_with(environment_prefix)) {
        secrets_.emplace(piece.text.substr(environment_prefix.size()));
      }
    }
  } catch (const InputError&) {
    return;  // Reported when the definition is expanded.
  }
}

Expansion Variables::expand(std::string_view text) {
  Expansion result;
  for (const auto& piece : cut_at_references(text)) {
    if (!piece.is_reference) {
      result.text += piece.text;
      continue;
    }
    if (piece.text.starts_with(output_prefix)) {
      result.text += output_of(expand(piece.text.substr(output_prefix.size())).text);
      continue;
    }
    const auto value = piece.text.starts_with(environment_prefix)
                           ? from_environment(std::string(piece.text.substr(4)),
                                              ends_in_credential_assignment(result.text))
                           : value_of(std::string(piece.text));
    result.text += value.text;
    if (result.secret.empty()) result.secret = value.secret;
    result.listed.insert(value.listed.begin(), value.listed.end());
    if (result.text.size() > longest_expansion) {
      throw InputError("this value grows past the limit of 1 MiB when expanded; shorten it");
    }
  }
  return result;
}

Expansion Variables::from_environment(const std::string& name, bool is_assigned_to_credential) {
  const char* value = std::getenv(name.c_str());
  const bool secret = secrets_.contains(name);
  // Rendering needs no secret; submitting checks that each is there.
  if (secret) return {value != nullptr ? value : "", name, {name}};
  if (value == nullptr) {
    throw UndefinedName(fmt::format("{} is not set in the environment; export it first", name));
  }
  const bool is_hidden = hidden_.environment.contains(name) || looks_like_secret(name) ||
                         (is_assigned_to_credential && !is_login_variable(name));
  if (!is_hidden || *value == 0) return {value};
  if (hidden_.listed.contains(name)) return {value, name, {name}};
  return {value, name};
}

Expansion Variables::value_of(const std::string& name) {
  if (const auto known = expanded_.find(name); known != expanded_.end()) return known->second;
  const auto found = definitions_.find(name);
  if (found == definitions_.end()) {
    if (secrets_.contains(name)) return from_environment(name);
    std::vector<std::string> names;
    names.reserve(definitions_.size());
    for (const auto& entry : definitions_) names.push_back(entry.first);
    const auto hint = text::suggest(name, names);
    throw UndefinedName(
        fmt::format("the variable {0} is not defined; {1}add it under variables, pass --var "
                    "{0}=VALUE, read the "
                    "environment with ${{env:{0}}}, or write $$ for a dollar sign",
                    name, hint.ends_with('?') ? hint + " Or " : ""));
  }
  if (const auto start = std::find(in_progress_.begin(), in_progress_.end(), name);
      start != in_progress_.end()) {
    throw InputError(fmt::format(
        "variables refer to each other in a circle: {} -> {}; to extend a variable of the node, "
        "such as PATH, use job_setup or the command",
        text::join({start, in_progress_.end()}, " -> "), name));
  }
  if (in_progress_.size() >= deepest_nesting) {
    throw InputError(
        fmt::format("variables nest more than {} deep; flatten them", deepest_nesting));
  }

  in_progress_.push_back(name);
  Expansion value;
  try {
    value = found->second.literal ? Expansion{found->second.text} : expand(found->second.text);
  } catch (const InputError&) {
    in_progress_.pop_back();
    throw;
  }
  in_progress_.pop_back();
  if (secrets_.contains(name) || (found->second.is_secret && hidden_.listed.contains(name)))
    value.listed.insert(name);
  if (value.secret.empty() && (secrets_.contains(name) || found->second.is_secret))
    value.secret = name;
  return expanded_[name] = value;
}

std::set<std::string> Variables::secrets_asked_by(const Job& job,
                                                  const std::vector<Secret>& default_secrets) {
  std::set<std::string> asked;
  for (const auto& secret : job.secrets) asked.insert(secret.name);
  for (const auto& secret : default_secrets) asked.insert(secret.name);
  std::set<std::string> through_variables;
  for (const auto& entry : definitions_) {
    const auto& name = entry.first;
    if (!asked.contains(name) && !job.origins.contains("variables." + name)) continue;
    try {
      through_variables.merge(value_of(name).listed);
    } catch (const InputError&) {
      continue;  // Reported when the variable is exported.
    }
  }
  asked.merge(through_variables);
  return asked;
}

void Variables::export_to(Job& job, const std::vector<Secret>& default_secrets,
                          Diagnostics& diagnostics) {
  const auto asked = secrets_.empty() && hidden_.listed.empty()
                         ? std::set<std::string>{}
                         : secrets_asked_by(job, default_secrets);
  const auto secret_named = [&](const std::string& name) -> Secret& {
    if (!has_secret(job, name)) job.secrets.push_back({name});
    return *std::find_if(job.secrets.begin(), job.secrets.end(),
                         [&](const Secret& secret) { return secret.name == name; });
  };
  for (const auto& [name, definition] : definitions_) {
    if (job.variables.contains(name)) continue;
    try {
      const auto value = value_of(name);
      if (value.secret.empty()) {
        job.variables[name] = value.text;
        job.origins["variables." + name] = definition.where;
        continue;
      }
      if (!std::includes(asked.begin(), asked.end(), value.listed.begin(), value.listed.end())) {
        // An origin with no value marks the variable as cleared, so the cluster's default stays out
        // too.
        job.origins["variables." + name] = definition.where;
        continue;
      }
      const bool only_forwards =
          value.secret == name && !definition.literal && definition.text == "${env:" + name + "}";
      if (auto& secret = secret_named(name); !secret.value && !only_forwards) {
        secret.value = value.text;
      }
      // The secret that it is made from must be there too, and masked on its own.
      if (!definitions_.contains(value.secret)) secret_named(value.secret);
    } catch (const UndefinedName& error) {
      diagnostics.warning(definition.where,
                          fmt::format("{} is left unset, because {}", name, error.what()));
    } catch (const InputError& error) {
      diagnostics.add(error, definition.where);
    }
  }
}

}  // namespace hpclaunch
