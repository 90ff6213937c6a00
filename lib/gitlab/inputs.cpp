#include "gitlab/inputs.hpp"

#include <fmt/format.h>

#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t most_inserted_bytes = 16 << 20;

class InputFiller {
 public:
  InputFiller(NodePtr declared, NodePtr given)
      : declared_(std::move(declared)), given_(std::move(given)) {}

  NodePtr fill(const NodePtr& node) {
    if (const auto known = filled_.find(node.get()); known != filled_.end()) return known->second;
    const auto& text = node->text;
    if (text.starts_with("$[[") && text.find("]]") == text.size() - 2)
      return value_of(text.substr(3, text.size() - 5), *node);
    auto copy = std::make_shared<Node>(*node);
    copy->text = fill_text(text, *node);
    for (auto& item : copy->items) item = fill(item);
    for (auto& entry : copy->entries) {
      entry.key = fill_text(entry.key, *entry.value);
      entry.value = fill(entry.value);
    }
    return filled_[node.get()] = copy;
  }

 private:
  [[nodiscard]] NodePtr value_of(std::string_view inside, const Node& place) const {
    constexpr std::string_view prefix = "inputs.";
    inside = text::trim(inside);
    if (!inside.starts_with(prefix) || text::contains(inside, "|")) {
      suite::refuse(place, fmt::format("only $[[ inputs.NAME ]] can be imported, not {}; write its "
                                       "value here",
                                       in_quotes(inside)));
    }
    const auto name = inside.substr(prefix.size());
    const auto declared = declared_ ? declared_->find(name) : nullptr;
    if (!declared)
      suite::refuse(place, fmt::format("there is no input {}; add it to spec", in_quotes(name)));
    auto value = given_ ? given_->find(name) : nullptr;
    if (!value) value = declared->find("default");
    if (!value) {
      suite::refuse(place, fmt::format("the input {} has no value; give it a default, or set it "
                                       "where the file is included",
                                       in_quotes(name)));
    }
    return value;
  }

  std::string fill_text(std::string_view text, const Node& place) {
    std::string result;
    for (auto open = text.find("$[["); open != std::string_view::npos; open = text.find("$[[")) {
      const auto close = text.find("]]", open);
      if (close == std::string_view::npos) break;
      const auto value = value_of(text.substr(open + 3, close - open - 3), place);
      if (value->kind == Node::Kind::list || value->kind == Node::Kind::map)
        suite::refuse(place, "an input that is a list cannot be part of a text; put it on its own");
      inserted_bytes_ += value->text.size();
      if (inserted_bytes_ > most_inserted_bytes)
        suite::refuse(place, "the inputs add more than 16 MiB to this file; shorten them");
      result.append(text.substr(0, open))
          .append(value->kind == Node::Kind::null ? "" : value->text);
      text.remove_prefix(close + 2);
    }
    return result.append(text);
  }

  NodePtr declared_;
  NodePtr given_;
  std::map<const Node*, NodePtr> filled_;
  std::size_t inserted_bytes_ = 0;
};

}  // namespace

NodePtr with_inputs(const NodePtr& document, const Node& header, const NodePtr& given) {
  return InputFiller(header.find("spec")->find("inputs"), given).fill(document);
}

}  // namespace hpclaunch::gitlab
