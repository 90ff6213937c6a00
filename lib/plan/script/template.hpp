// A strict template language: `{{name}}`, `{{#name}}...{{/name}}` for text that is kept only when
// the value is not empty, and `{{> other}}` for another template. Values are inserted as they are
// and never read again. A tag other than `{{name}}` that has a line to itself takes the line along.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace hpclaunch::script {

using TemplateValues = std::map<std::string, std::string, std::less<>>;
struct TemplateSource {
  std::string_view text{};
  /// For messages; empty for a built-in template.
  std::string_view file{};
};
using Templates = std::map<std::string, TemplateSource, std::less<>>;

struct RenderedTemplate {
  std::string text{};
  /// The variables whose values are in the text.
  std::set<std::string, std::less<>> inserted{};
  /// The templates that were read, even inside a section that is left out.
  std::set<std::string, std::less<>> read{};
};

/// Rewrites the template's own text, between its tags.
using LiteralFilter = std::function<std::string(std::string_view)>;

/// Throws `InputError`, with the template's line and column, for an unknown name or a broken tag,
/// even inside a section that is left out.
RenderedTemplate render_template(const std::string& name, const Templates& templates,
                                 const TemplateValues& values, const LiteralFilter& filter = {});

}  // namespace hpclaunch::script
