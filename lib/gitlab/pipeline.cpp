#include "gitlab/pipeline.hpp"

#include <utility>

#include "base/shell.hpp"
#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t deepest_extends = 11;
constexpr std::size_t deepest_reference_walk = 300;
constexpr std::size_t most_cells = 200;

const std::set<std::string> old_default_keys{"after_script", "before_script", "cache", "image",
                                             "services"};
const std::set<std::string> pipeline_keys{"default", "include", "stages", "variables", "workflow"};

bool is_job(const Entry& entry) {
  return entry.value->kind == Node::Kind::map && !pipeline_keys.contains(entry.key) &&
         !old_default_keys.contains(entry.key);
}

/// A default is never merged with the job's own key.
PipelineJob with_defaults(PipelineJob job, const Pipeline& pipeline) {
  auto keys = std::make_shared<Node>(*job.keys);
  for (const auto& entry : pipeline.defaults.keys->entries) {
    if (job.find(entry.key) || !job.inherits("default", entry.key)) continue;
    std::erase_if(keys->entries, [&](const Entry& own) { return own.key == entry.key; });
    keys->entries.push_back(entry);
  }
  job.keys = keys;
  return job;
}

class PipelineResolver {
 public:
  PipelineResolver(const Node& root, bool is_partial, Notes& notes)
      : root_(root), is_partial_(is_partial), notes_(notes) {
    for (const auto& entry : root.entries) written_[entry.key] = &entry;
  }

  Pipeline resolve() {
    for (const auto& entry : root_.entries) {
      if (!is_job(entry) || !entry.key.starts_with('.')) continue;
      for (const auto& key : entry.value->entries) {
        // Find which hidden job each key was written in, to detect `<<: *anchor`. A merged key
        // keeps its anchor's line and column, and the anchor is the first map in the file with that
        // key.
        auto& owner = owners_[{key.mark.file.get(), key.mark.line, key.mark.column}];
        if (owner == nullptr || entry.value->mark.line < owner->value->mark.line) owner = &entry;
      }
    }
    Pipeline pipeline{.is_partial = is_partial_};
    read_settings(pipeline);
    for (const auto& entry : root_.entries) {
      if (!entry.value->is_reference && !is_job(entry)) continue;
      const PipelineJob job{entry.key, entry.mark.location(), finished(entry.key),
                            parents_of(entry)};
      if (is_job({entry.key, {}, job.keys})) pipeline.jobs.push_back(with_defaults(job, pipeline));
    }
    for (const auto& [name, where] : missing_) {
      pipeline.jobs.push_back(
          {name, where, std::make_shared<Node>(Node{.kind = Node::Kind::map}), {}, true});
    }
    for (std::size_t i = 0; i < pipeline.jobs.size(); ++i)
      pipeline.index[pipeline.jobs[i].name] = i;
    return pipeline;
  }

 private:
  void read_settings(Pipeline& pipeline) {
    pipeline.written_variables = finished("variables");
    pipeline.variables = read_variables(pipeline.written_variables, &notes_);
    auto defaults = std::make_shared<Node>(Node{.kind = Node::Kind::map});
    if (const auto written = finished("default"))
      defaults->entries = suite::entries_of(*written, "default");
    for (const auto& key : old_default_keys) {
      if (const auto value = finished(key); value && !defaults->find(key))
        defaults->entries.push_back({key, written_.at(key)->mark, value});
    }
    pipeline.defaults.keys = defaults;
    if (const auto workflow = finished("workflow"))
      pipeline.workflow_rules = workflow->find("rules");
    for (const auto& stage : flat_items(finished("stages")))
      pipeline.stages.push_back(suite::raw_text(*stage, "stages"));
    if (pipeline.stages.empty()) pipeline.stages = {"build", "test", "deploy"};
    std::erase(pipeline.stages, ".pre");
    std::erase(pipeline.stages, ".post");
    pipeline.stages.insert(pipeline.stages.begin(), ".pre");
    pipeline.stages.emplace_back(".post");
  }

  /// A top-level key's value with `extends` and `!reference` applied; null when there is no such
  /// key.
  NodePtr finished(const std::string& key) {
    if (!written_.contains(key)) return nullptr;
    auto result = without_references(extended(*written_.at(key)));
    finished_size_.count(*result);
    return result;
  }

  std::vector<std::string> parents_of(const Entry& entry) {
    auto parents = suite::raw_texts(entry.value->find("extends"), "extends");
    for (const auto& key : entry.value->entries) {
      const auto owner = owners_.find({key.mark.file.get(), key.mark.line, key.mark.column});
      if (owner == owners_.end() || owner->second == &entry) continue;
      if (!has_item(parents, owner->second->key)) parents.push_back(owner->second->key);
    }
    return parents;
  }

  NodePtr extended(const Entry& entry) {
    if (!is_job(entry) || !entry.value->find("extends")) return entry.value;
    if (const auto known = extended_.find(entry.key); known != extended_.end())
      return known->second;
    extending_.push_back(entry.key);
    NodePtr result;
    std::size_t& depth = depth_of_[entry.key];
    for (const auto& item : suite::items_of(entry.value->find("extends"))) {
      if (const auto* parent = parent_named(*item)) {
        result = suite::merge(result, extended(*parent));
        extended_size_.count(*result);
        depth = std::max(depth, depth_of_[parent->key] + 1);
        if (depth > deepest_extends) refuse_depth(*item);
      }
    }
    extending_.pop_back();
    return extended_[entry.key] = suite::merge(result, entry.value);
  }

  [[noreturn]] static void refuse_depth(const Node& item) {
    refuse(item, "extends goes more than {} levels deep; flatten it", deepest_extends);
  }

  const Entry* parent_named(const Node& item) {
    const auto& name = suite::raw_text(item, "extends");
    if (const auto start = std::find(extending_.begin(), extending_.end(), name);
        start != extending_.end()) {
      refuse(item, "jobs extend each other in a circle: {} -> {}; remove one link",
             text::join({start, extending_.end()}, " -> "), name);
    }
    if (extending_.size() > deepest_extends) refuse_depth(item);
    const auto found = written_.find(name);
    if (found != written_.end() && is_job(*found->second)) return found->second;
    if (found != written_.end() || !is_partial_) {
      std::vector<std::string> names;
      for (const auto& entry : root_.entries) {
        if (is_job(entry)) names.push_back(entry.key);
      }
      refuse(item, "there is no job {} to extend; {}", in_quotes(name), text::suggest(name, names));
    }
    missing_.emplace(name, item.mark.location());
    return nullptr;
  }

  NodePtr without_references(const NodePtr& node) {
    if (node->kind != Node::Kind::list && node->kind != Node::Kind::map) return node;
    const auto [known, fresh] = resolved_.emplace(node, nullptr);
    if (!fresh && !known->second)
      refuse(*node, "a !reference leads back to this value; remove one link");
    if (!fresh) return known->second;
    if (++walk_depth_ > deepest_reference_walk)
      refuse(*node, "!reference tags nest too deeply here; flatten them");
    if (node->is_reference) {
      known->second = without_references(target_of(*node));
    } else {
      auto copy = std::make_shared<Node>(*node);
      for (auto& item : copy->items) item = without_references(item);
      for (auto& entry : copy->entries) entry.value = without_references(entry.value);
      known->second = copy;
    }
    --walk_depth_;
    return known->second;
  }

  NodePtr target_of(const Node& reference) {
    std::vector<std::string> path;
    path.reserve(reference.items.size());
    for (const auto& item : reference.items) path.push_back(suite::raw_text(*item, "!reference"));
    if (path.empty()) refuse(reference, "!reference takes a path, such as [.base, script]");
    const auto top = written_.find(path.front());
    NodePtr target = top == written_.end() ? nullptr : extended(*top->second);
    for (std::size_t i = 1; target && i < path.size(); ++i) target = target->find(path[i]);
    if (target) return target;
    const auto name = in_quotes(text::join(path, ", "));
    if (!is_partial_) refuse(reference, "there is nothing at {}; correct the path", name);
    notes_.add(reference,
               "the !reference to {} is dropped, as it is in no file that "
               "was read; write its value here",
               name);
    // A blank value. `is_reference` tells it from one that was written blank.
    return std::make_shared<Node>(Node{.mark = reference.mark, .is_reference = true});
  }

  const Node& root_;
  bool is_partial_;
  Notes& notes_;
  std::map<std::string, const Entry*> written_;
  std::map<std::tuple<const std::string*, int, int>, const Entry*> owners_;
  std::map<std::string, NodePtr> extended_;
  std::map<std::string, std::size_t> depth_of_;
  std::vector<std::string> extending_;
  std::map<std::string, Location> missing_;
  /// Each node with its references resolved. Null while that is under way, which detects a cycle.
  std::map<NodePtr, NodePtr> resolved_;
  std::size_t walk_depth_ = 0;
  SizeLimit extended_size_;
  SizeLimit finished_size_;
};

}  // namespace

NodePtr PipelineJob::find(std::string_view key) const {
  auto value = keys->find(key);
  return value && has_value(*value) ? value : nullptr;
}

Location PipelineJob::place_of(std::string_view key) const {
  for (const auto& entry : keys->entries) {
    if (entry.key == key) return entry.mark.location();
  }
  return where;
}

bool PipelineJob::inherits(std::string_view section, const std::string& key) const {
  const auto inherit = find("inherit");
  const auto list = inherit ? inherit->find(section) : nullptr;
  if (list && list->kind == Node::Kind::list) return has_item(suite::raw_texts(list, section), key);
  return !inherit || flag_in(*inherit, section, true);
}

Pipeline resolve_pipeline(const Node& root, bool is_partial, Notes& notes) {
  return PipelineResolver(root, is_partial, notes).resolve();
}

bool Cell::has_axis(const std::string& name) const {
  return std::any_of(axes.begin(), axes.end(),
                     [&](const auto& axis) { return axis.first == name; });
}

std::string Cell::values() const {
  std::string text;
  for (const auto& axis : axes) text += (&axis == axes.data() ? "" : ", ") + axis.second.text;
  return text;
}

std::vector<Cell> cells_of(const NodePtr& parallel) {
  if (!parallel || !has_value(*parallel)) return {Cell{}};
  const auto check_count = [](std::size_t count, const Node& node) {
    if (count < 1 || count > most_cells)
      refuse(node, "parallel takes a number or a matrix, of 1 to {} jobs", most_cells);
  };
  std::vector<Cell> all;
  const auto count = std::min<std::size_t>(text::parse_digits(parallel->text).value_or(0), 1000);
  for (std::size_t i = 1; i <= count; ++i)
    all.push_back({{{"CI_NODE_INDEX", {std::to_string(i), parallel->mark.location()}}}});
  for (const auto& block : flat_items(parallel->find("matrix"))) {
    std::vector<Cell> cells(1);
    check_count(suite::entries_of(*block, "an entry of a matrix").size(), *block);
    for (const auto& [axis, mark, list, layer] : block->entries) {
      if (!text::is_variable_name(axis))
        refuse(*list, "{} cannot name a variable; use letters, digits and _", in_quotes(axis));
      const auto values = flat_items(list);
      check_count(values.empty() ? 0 : all.size() + cells.size() * values.size(), *list);
      for (const auto& shorter : std::exchange(cells, {})) {
        for (const auto& value : values) {
          cells.emplace_back(shorter).axes.push_back(
              {axis, {suite::raw_text(*value, axis), value->mark.location()}});
        }
      }
    }
    all.insert(all.end(), cells.begin(), cells.end());
  }
  check_count(all.size(), *parallel);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = {all[i].axes, i + 1, all.size()};
  return all;
}

}  // namespace hpclaunch::gitlab
