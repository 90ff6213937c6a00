#include "plan/script/template.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/strings.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch::script {
namespace {

constexpr int deepest_inclusion = 8;

class TemplateRenderer {
 public:
  TemplateRenderer(const std::string& name, const TemplateSource& source,
                   const Templates& templates, const TemplateValues& values,
                   const LiteralFilter& filter, int depth)
      : file_(source.file.empty() ? name + ".sub" : std::string(source.file)),
        source_(source.text),
        templates_(templates),
        values_(values),
        filter_(filter),
        depth_(depth) {
    out_.read.insert(name);
  }

  RenderedTemplate render() {
    std::size_t position = 0;
    while ((tag_start_ = source_.find("{{", position)) != std::string_view::npos) {
      // In `${{{name}}}` the tag is the innermost pair.
      while (source_.substr(tag_start_).starts_with("{{{")) ++tag_start_;
      const auto close = source_.find("}}", tag_start_);
      if (close == std::string_view::npos) fail("this {{ is not closed; add }}");
      emit_literal(source_.substr(position, tag_start_ - position));
      const auto tag = text::trim(source_.substr(tag_start_ + 2, close - tag_start_ - 2));
      position = close + 2;
      const bool is_value = tag.find_first_of("#/>") != 0;
      const bool starts_line = tag_start_ == 0 || source_[tag_start_ - 1] == '\n';
      if (!is_value && starts_line && source_.substr(position).starts_with('\n')) ++position;
      if (is_value) {
        emit(look_up(values_, tag, "variable"));
        if (showing()) out_.inserted.emplace(tag);
      } else {
        apply(tag.front(), text::trim(tag.substr(1)));
      }
    }
    if (!sections_.empty()) {
      tag_start_ = sections_.back().start;
      fail(fmt::format("this section is not closed; add {{{{/{}}}}}", sections_.back().name));
    }
    emit_literal(source_.substr(position));
    return std::move(out_);
  }

 private:
  struct Section {
    std::string_view name;
    std::size_t start;
    bool shown;
  };

  [[nodiscard]] bool showing() const { return sections_.empty() || sections_.back().shown; }

  void emit(std::string_view text) {
    if (showing()) out_.text += text;
  }

  void emit_literal(std::string_view text) {
    if (!text.empty()) emit(filter_ ? filter_(text) : text);
  }

  void apply(char kind, std::string_view name) {
    if (kind == '#') {
      sections_.push_back(
          {name, tag_start_, !look_up(values_, name, "variable").empty() && showing()});
    } else if (kind == '/') {
      if (sections_.empty() || sections_.back().name != name) {
        fail(fmt::format("no section {} is open here; remove or move this tag", in_quotes(name)));
      }
      sections_.pop_back();
    } else {
      if (depth_ >= deepest_inclusion) fail("templates include each other in a circle");
      const std::string other(name);
      auto part = TemplateRenderer(other, look_up(templates_, name, "template"), templates_,
                                   values_, filter_, depth_ + 1)
                      .render();
      emit(part.text);
      out_.read.merge(part.read);
      if (showing()) out_.inserted.merge(part.inserted);
    }
  }

  template <class Map>
  const typename Map::mapped_type& look_up(const Map& map, std::string_view name,
                                           const char* what) const {
    if (const auto found = map.find(name); found != map.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(map.size());
    for (const auto& entry : map) names.push_back(entry.first);
    fail(fmt::format("there is no {} {}; {}", what, in_quotes(name), text::suggest(name, names)));
  }

  [[noreturn]] void fail(const std::string& message) const {
    throw InputError({{.where = location_in(file_, source_, tag_start_), .message = message}});
  }

  std::string file_;
  std::string_view source_;
  const Templates& templates_;
  const TemplateValues& values_;
  const LiteralFilter& filter_;
  int depth_;
  std::size_t tag_start_ = 0;
  std::vector<Section> sections_;
  RenderedTemplate out_;
};

}  // namespace

RenderedTemplate render_template(const std::string& name, const Templates& templates,
                                 const TemplateValues& values, const LiteralFilter& filter) {
  return TemplateRenderer(name, templates.at(name), templates, values, filter, 0).render();
}

}  // namespace hpclaunch::script
