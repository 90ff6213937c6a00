#include "gitlab/includes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/strings.hpp"
#include "gitlab/inputs.hpp"
#include "gitlab/rules.hpp"
#include "gitlab/scope.hpp"
#include "model/secret_names.hpp"

namespace hpclaunch::gitlab {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t largest_pipeline_file_mib = 4;
constexpr int most_includes = 150;
constexpr std::size_t most_pipeline_values = 2'000'000;
constexpr std::size_t most_pipeline_mib = 64;
constexpr std::size_t deepest_pipeline = 100;

class IncludeReader {
 public:
  IncludeReader(const GitlabOptions& options, Notes& notes) : options_(options), notes_(notes) {
    for (const auto& [name, folder] : options.projects) projects_.emplace(name, folder);
  }

  [[nodiscard]] bool is_partial() const { return is_partial_; }

  NodePtr read(const fs::path& file, Repository& repository, const NodePtr& inputs) {
    Diagnostics diagnostics;
    const auto documents = suite::parse_gitlab_documents(
        text::read_text_file(file, largest_pipeline_file_mib), file.string(), diagnostics);
    for (const auto& warning : diagnostics.finish()) notes_.add(warning.where, warning.message);
    const auto own = documents.size() == 1
                         ? documents.front()
                         : with_inputs(documents.back(), *documents.front(), inputs);
    suite::entries_of(*own, "a pipeline");
    size_.count(*own);

    in_progress_.push_back(file.lexically_normal().string());
    NodePtr merged = std::make_shared<Node>(Node{.kind = Node::Kind::map, .mark = own->mark});
    for (const auto& item : flat_items(own->find("include")))
      merged = include(merged, item, repository);
    in_progress_.pop_back();
    return own->kind == Node::Kind::map ? suite::merge(merged, own) : merged;
  }

 private:
  void skip(const Node& item, const std::string& what, std::string_view fix) {
    is_partial_ = true;
    notes_.add(item, fmt::format("{} is not read, so what it defines is missing; {}", what, fix));
  }

  NodePtr include(NodePtr merged, const NodePtr& item, Repository& repository) {
    if (!is_selected(*item, repository)) return merged;
    constexpr std::string_view make_local = "save it in the repository and include it as local";
    for (const char* kind : {"remote", "template", "component", "artifact"}) {
      if (const auto source = item->find(kind)) {
        skip(*item, fmt::format("the {} include {}", kind, in_quotes(source->text)), make_local);
        return merged;
      }
    }
    Repository* source = &repository;
    auto paths = item->kind == Node::Kind::map ? item->find("local") : item;
    if (const auto project = item->find("project")) {
      const auto name = with_given_variables(suite::raw_text(*project, "project"));
      const auto found = projects_.find(name);
      if (found == projects_.end()) {
        skip(*item, "the include from the project " + in_quotes(name),
             "check it out and pass --project NAME=DIR");
        return merged;
      }
      source = &found->second;
      paths = item->find("file");
    }
    if (suite::items_of(paths).empty())
      suite::refuse(*item, "this include names no file; give it local, or project and file");
    for (const auto& written : suite::raw_texts(paths, "include")) {
      const auto path = with_given_variables(written);
      if (text::contains(path, "://")) {
        skip(*item, "the remote include " + in_quotes(path), make_local);
      } else if (!names_in(path).empty()) {
        skip(*item, "the include " + in_quotes(path), "pass --var for the variables in its name");
      } else {
        const auto files =
            text::contains(path, "*") ? source->files_for_include(path) : std::vector{path};
        if (files.empty()) notes_.add(*item, fmt::format("no file matches {}", in_quotes(path)));
        for (const auto& file : files)
          merged = suite::merge(merged, read_one(file, *source, *item));
      }
    }
    return merged;
  }

  NodePtr read_one(const std::string& path, Repository& repository, const Node& item) {
    const auto file = repository.locate(path);
    if (!file) {
      suite::refuse(item, fmt::format("{} is outside the repository; write the path from its top "
                                      "folder",
                                      in_quotes(path)));
    }
    if (std::error_code ignored; !fs::is_regular_file(*file, ignored)) {
      skip(item, "the include " + in_quotes(path),
           fmt::format("there is no file {}: correct the path, or pass --root", file->string()));
      return nullptr;
    }
    if (const auto start = std::find(in_progress_.begin(), in_progress_.end(), file->string());
        start != in_progress_.end()) {
      suite::refuse(item,
                    fmt::format("files include each other in a circle: {} -> {}; remove one link",
                                text::join({start, in_progress_.end()}, " -> "), *start));
    }
    if (++includes_ > most_includes) {
      suite::refuse(item, fmt::format("a pipeline includes at most {} files; merge some of them",
                                      most_includes));
    }
    return read(*file, repository, item.find("inputs"));
  }

  /// Expands only `--var` values, as an include sees none of the pipeline's own variables.
  /// Credentials are not expanded, since the result is quoted in warnings and in the suite.
  [[nodiscard]] std::string with_given_variables(std::string_view text) const {
    std::string result;
    for (const auto& piece : pieces_of(text)) {
      const auto given = options_.variables.find(piece.name);
      const bool is_secret = is_credential(piece.name) || looks_like_secret(piece.name);
      result += given == options_.variables.end() || is_secret ? piece.written : given->second;
    }
    return result;
  }

  bool is_selected(const Node& item, Repository& repository) {
    const auto written = item.find("rules");
    if (!written) return true;
    std::set<std::string> unknown;
    const Lookup lookup = [&](const std::string& name) -> std::optional<std::string> {
      const auto given = options_.variables.find(name);
      if (given != options_.variables.end()) return given->second;
      unknown.insert(name);
      return std::nullopt;
    };
    const auto rules = read_rules(written, repository, notes_);
    const auto match = first_match(rules, lookup, true);
    const bool selected = match.rule != nullptr;
    is_partial_ = is_partial_ || !selected;
    if (!unknown.empty()) {
      notes_.add(
          item,
          fmt::format("this include is {}, as when {} is not set; pass --var to choose",
                      selected ? "read" : "not read", some_of({unknown.begin(), unknown.end()})));
    }
    if (!match.changes.empty()) notes_.add(item, "this include is read whatever files changed");
    return selected;
  }

  const GitlabOptions& options_;
  Notes& notes_;
  std::map<std::string, Repository> projects_;
  std::vector<std::string> in_progress_;
  SizeLimit size_;
  int includes_ = 0;
  bool is_partial_ = false;
};

}  // namespace

MergedFiles merge_includes(const fs::path& file, Repository& repository,
                           const GitlabOptions& options, Notes& notes) {
  IncludeReader reader(options, notes);
  const auto root = reader.read(file, repository, nullptr);
  return {root, reader.is_partial()};
}

void SizeLimit::count(const Node& node, std::size_t depth) {
  bytes_ += node.text.size();
  for (const auto& entry : node.entries) bytes_ += entry.key.size();
  if (++values_ > most_pipeline_values || bytes_ > most_pipeline_mib << 20) {
    suite::refuse(node,
                  fmt::format("written out in full, the pipeline has more than {} values or {} "
                              "MiB; split it",
                              most_pipeline_values, most_pipeline_mib));
  }
  if (depth > deepest_pipeline)
    suite::refuse(node,
                  fmt::format("values nest more than {} deep; flatten them", deepest_pipeline));
  for (const auto& item : node.items) count(*item, depth + 1);
  for (const auto& entry : node.entries) count(*entry.value, depth + 1);
}

}  // namespace hpclaunch::gitlab
