// Built from yaml-cpp's events rather than its nodes, which keep repeated keys, do not merge `<<`,
// and can hold cycles.
#include "suite/tree.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/node/node.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <istream>
#include <unordered_map>
#include <utility>

#include "base/file.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "suite/yaml_source.hpp"

namespace hpclaunch::suite {
namespace {

constexpr std::size_t largest_file_mib = 16;
constexpr std::size_t deepest_tree = 64;
constexpr std::size_t most_values = 2'000'000;

enum class Dialect { suite, gitlab };

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, YamlSource& source, const std::string& file, Dialect dialect,
              Diagnostics& diagnostics)
      : text_(text),
        source_(source),
        file_(std::make_shared<std::string>(file)),
        dialect_(dialect),
        diagnostics_(diagnostics) {}

  [[nodiscard]] const std::vector<NodePtr>& documents() const { return documents_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    const bool after_header =
        dialect_ == Dialect::gitlab && documents_.size() == 1 && documents_.front()->find("spec");
    if (!documents_.empty() && !after_header)
      refuse(mark, "the file goes on after its first document; remove the --- or the rest");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // For a blank value the mark is that of whatever follows it.
    const auto rest = text_.substr(std::min<std::size_t>(mark.pos, text_.size()));
    const auto word = text::lower(rest.substr(0, rest.find_first_of(" \t\n,]}")));
    Node node{.kind = Node::Kind::null, .mark = mark_at(mark)};
    if (word == "null" || word == "~") {
      node.text = word;
    } else {
      node.kind = Node::Kind::blank;
      if (!open_.empty() && open_.back().key) node.mark = open_.back().key->mark;
    }
    add_leaf(std::move(node), mark, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark, "this alias is inside the value that it names");
    count(found->second.values, mark);
    if (open_.size() + found->second.depth > deepest_tree) refuse_depth(mark);
    attach(found->second);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    // yaml-cpp gives quoted text the tag `!` too. Refuse a `!` that was really written: YAML would
    // drop it, and turn `! grep ERROR log` into its opposite.
    if (tag == "!" && dialect_ == Dialect::suite &&
        text_.substr(std::min<std::size_t>(mark.pos, text_.size())).starts_with('!')) {
      complain(mark_at(mark), "YAML drops a ! at the start of a value; put the value in quotes");
    }
    if (!text::is_valid_utf8(value)) {
      complain(mark_at(mark), "this text is not UTF-8; save the file as UTF-8");
    }
    add_leaf({.kind = Node::Kind::scalar, .mark = mark_at(mark), .text = value, .bare = tag == "?"},
             mark, anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::Kind::map, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  /// A finished node, with its size and depth once aliases are followed.
  struct Built {
    NodePtr node;
    std::size_t values = 1;
    std::size_t depth = 0;
  };

  struct OpenNode {
    Node node;
    YAML::anchor_t anchor = 0;
    std::size_t values_before = 0;
    std::size_t depth = 1;
    NodePtr key{};
    std::unordered_map<std::string, std::size_t> index_of_key{};
    std::vector<NodePtr> merged{};
  };

  [[nodiscard]] Mark mark_at(const YAML::Mark& mark) const {
    return {file_, mark.line + 1, mark.column + 1};
  }

  [[noreturn]] void refuse(const YAML::Mark& mark, const std::string& message) const {
    throw InputError({{.where = mark_at(mark).location(), .message = message}});
  }

  void complain(const Mark& mark, std::string message,
                Diagnostic::Severity severity = Diagnostic::Severity::error) {
    diagnostics_.add({severity, mark.location(), std::move(message)});
    if (diagnostics_.is_full()) diagnostics_.finish();
  }

  [[noreturn]] void refuse_depth(const YAML::Mark& mark) const {
    refuse(mark, fmt::format("values nest more than {} deep; flatten them", deepest_tree));
  }

  void count(std::size_t values, const YAML::Mark& mark) {
    source_.note_value_at(mark.pos);
    values_ += values;
    if (values_ > most_values) {
      refuse(mark, fmt::format("with its aliases followed, the file holds more than {} values; "
                               "split it",
                               most_values));
    }
  }

  void check_tag(const YAML::Mark& mark, const std::string& tag) {
    if (tag.empty() || tag == "?" || tag == "!" || tag.starts_with("tag:yaml.org,2002:")) return;
    complain(mark_at(mark),
             fmt::format("YAML reads {} as a tag; put the value in quotes", in_quotes(tag)));
  }

  void add_leaf(Node node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    count(1, mark);
    const Built built{std::make_shared<Node>(std::move(node))};
    if (anchor != 0) anchors_[anchor] = built;
    attach(built);
  }

  void open(Node::Kind kind, const YAML::Mark& mark, const std::string& tag,
            YAML::anchor_t anchor) {
    const bool is_reference =
        dialect_ == Dialect::gitlab && kind == Node::Kind::list && tag == "!reference";
    if (!is_reference) check_tag(mark, tag);
    if (open_.size() >= deepest_tree) refuse_depth(mark);
    open_.push_back(
        {{.kind = kind, .mark = mark_at(mark), .is_reference = is_reference}, anchor, values_});
    count(1, mark);
  }

  void close() {
    OpenNode done = std::move(open_.back());
    open_.pop_back();
    for (const auto& source : done.merged) {
      for (const auto& entry : source->entries) {
        if (done.index_of_key.emplace(entry.key, 0).second) done.node.entries.push_back(entry);
      }
    }
    const Built built{std::make_shared<Node>(std::move(done.node)), values_ - done.values_before,
                      done.depth};
    if (done.anchor != 0) anchors_[done.anchor] = built;
    attach(built);
  }

  void attach(const Built& built) {
    if (open_.empty()) {
      documents_.push_back(built.node);
      return;
    }
    OpenNode& parent = open_.back();
    parent.depth = std::max(parent.depth, built.depth + 1);
    if (parent.node.kind == Node::Kind::list) {
      parent.node.items.push_back(built.node);
    } else if (!parent.key) {
      parent.key = built.node;
    } else {
      add_entry(parent, *std::exchange(parent.key, nullptr), built.node);
    }
  }

  void add_entry(OpenNode& map, const Node& key, const NodePtr& value) {
    if (key.text.empty()) {
      complain(key.mark, "a key must be text; put a value that starts with { or [ in quotes");
    } else if (key.text == "<<") {
      add_merged(map, key, value->kind == Node::Kind::list ? value->items : std::vector{value});
    } else if (const auto found = map.index_of_key.find(key.text);
               found == map.index_of_key.end()) {
      set_entry(map, {key.text, key.mark, value});
    } else if (dialect_ == Dialect::suite) {
      complain(key.mark,
               fmt::format("{} is already on line {}; remove or rename one of them",
                           in_quotes(key.text), map.node.entries[found->second].mark.line));
    } else {
      // A key that came through an alias was written above this map, and is meant to be replaced.
      const Mark& first = map.node.entries[found->second].mark;
      if (first.line >= map.node.mark.line) {
        complain(key.mark,
                 fmt::format("{} is also on line {}; as in GitLab, this one replaces it",
                             in_quotes(key.text), first.line),
                 Diagnostic::Severity::warning);
      }
      set_entry(map, {key.text, key.mark, value});
    }
  }

  void add_merged(OpenNode& map, const Node& key, const std::vector<NodePtr>& sources) {
    for (const auto& source : sources) {
      if (source->kind != Node::Kind::map) {
        complain(key.mark, "<< takes a map, such as *base, or a list of maps");
      }
    }
    if (dialect_ == Dialect::suite) {
      map.merged.insert(map.merged.end(), sources.begin(), sources.end());
      return;
    }
    // Within one list, the earlier map wins.
    for (auto count = sources.size(); count > 0; --count) {
      for (const auto& entry : sources[count - 1]->entries) set_entry(map, entry);
    }
  }

  static void set_entry(OpenNode& map, Entry entry) {
    const auto [found, fresh] = map.index_of_key.emplace(entry.key, map.node.entries.size());
    if (fresh) map.node.entries.emplace_back();
    map.node.entries[found->second] = std::move(entry);
  }

  std::string_view text_;
  YamlSource& source_;
  std::shared_ptr<const std::string> file_;
  Dialect dialect_;
  Diagnostics& diagnostics_;
  std::vector<OpenNode> open_;
  std::unordered_map<YAML::anchor_t, Built> anchors_;
  std::vector<NodePtr> documents_;
  std::size_t values_ = 0;
};

/// Never empty.
std::vector<NodePtr> parse_documents(const std::string& text, const std::string& file,
                                     Dialect dialect, Diagnostics& diagnostics) {
  if (const auto nul = text.find('\0'); nul != std::string::npos) {
    throw InputError({{.where = location_in(file, text, nul),
                       .message = "this is a NUL byte; save the file as UTF-8 text"}});
  }
  YamlSource source(text, file);
  std::istream stream(&source);
  TreeBuilder builder(text, source, file, dialect, diagnostics);
  try {
    YAML::Parser parser(stream);
    // The builder throws at a document too many, so this ends.
    while (parser.HandleNextDocument(builder)) continue;
  } catch (const YAML::Exception& error) {
    throw InputError({explain_syntax_error(error, text, source.last_value(), file)});
  }
  if (!builder.documents().empty()) return builder.documents();
  return {std::make_shared<Node>(Node{.mark = {std::make_shared<std::string>(file), 1, 1}})};
}

}  // namespace

NodePtr Node::find(std::string_view key) const {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const Entry& entry) { return entry.key == key; });
  return found == entries.end() ? nullptr : found->value;
}

NodePtr parse_tree(const std::string& text, const std::string& file, Diagnostics& diagnostics) {
  return parse_documents(text, file, Dialect::suite, diagnostics).front();
}

std::vector<NodePtr> parse_gitlab_documents(const std::string& text, const std::string& file,
                                            Diagnostics& diagnostics) {
  return parse_documents(text, file, Dialect::gitlab, diagnostics);
}

NodePtr read_tree(const std::filesystem::path& file, Diagnostics& diagnostics) {
  return parse_tree(text::read_text_file(file, largest_file_mib), file.string(), diagnostics);
}

NodePtr merge(const NodePtr& under, const NodePtr& over) {
  if (!over) return under;
  if (!under || under->kind != Node::Kind::map || over->kind != Node::Kind::map) return over;
  auto merged = std::make_shared<Node>(*under);
  merged->mark = over->mark;
  std::unordered_map<std::string_view, std::size_t> index;
  for (std::size_t i = 0; i < under->entries.size(); ++i) index[under->entries[i].key] = i;
  for (const auto& entry : over->entries) {
    if (const auto found = index.find(entry.key); found != index.end()) {
      auto& old = merged->entries[found->second];
      old = {entry.key, entry.mark, merge(old.value, entry.value), entry.layer};
    } else {
      merged->entries.push_back(entry);
    }
  }
  return merged;
}

}  // namespace hpclaunch::suite
