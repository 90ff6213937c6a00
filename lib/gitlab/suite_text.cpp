#include "gitlab/suite_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "suite/yaml_text.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t longest_yaml_key = 1000;

const std::vector<std::string> keys_after_the_mapped{"files",   "needs", "retries", "allow_failure",
                                                     "secrets", "tags",  "changes"};
const std::set<std::string> list_keys{"changes", "files",   "mounts", "needs",
                                      "sbatch",  "secrets", "tags"};

std::string yaml_key(const std::string& name) {
  auto key = suite::yaml_scalar(name);
  if (key.size() > longest_yaml_key) {
    throw InputError(fmt::format("the name {} is longer than {} bytes; shorten it", in_quotes(name),
                                 longest_yaml_key));
  }
  return key;
}

class SuiteWriter {
 public:
  std::string write(const SuiteFile& file) {
    for (const auto& paragraph : file.heading) comment(0, paragraph);
    if (!file.predefined.empty() || !file.variables.empty()) line(0, "\nvariables:");
    if (!file.predefined.empty())
      comment(1, "GitLab's own, from the environment at submit time. Elsewhere, pass --var.");
    for (const auto& name : file.predefined)
      line(1, fmt::format("{}: ${{env:{}}}", yaml_key(name), name));
    if (!file.predefined.empty() && !file.variables.empty()) line(0, "");
    for (const auto& [name, value] : file.variables) pair(1, name, value);
    if (file.outline.defaults != SuiteKeys{}) line(0, "\ndefaults:");
    keys(1, file.outline.defaults);
    text_ += "\njobs:";
    for (const auto& base : file.outline.bases) entry(base);
    for (const auto& job : file.outline.jobs) entry(job);
    if (!file.footer.empty()) line(0, "");
    for (const auto& paragraph : file.footer) comment(0, paragraph);
    return std::move(text_);
  }

 private:
  void line(std::size_t depth, std::string_view text) {
    text_.append(2 * depth, ' ').append(text) += '\n';
  }

  void comment(std::size_t depth, const std::string& paragraph) {
    const auto safe = text::one_line(paragraph);
    std::string current = "#";
    for (const auto word : text::split(safe, ' ')) {
      if (2 * depth + current.size() + word.size() >= line_width && current.size() > 3) {
        line(depth, current);
        current = safe.starts_with("- ") ? "#  " : "#";
      }
      if (!safe.empty()) current.append(" ").append(word);
    }
    line(depth, current);
  }

  void pair(std::size_t depth, const std::string& key, const std::optional<std::string>& value) {
    line(depth, fmt::format("{}: {}", yaml_key(key), value ? suite::yaml_scalar(*value) : "null"));
  }

  /// Writes a script as a `|` block, which is easier to read and edit, and any other value as a
  /// scalar.
  void text_of_key(std::size_t depth, const std::string& key, const std::string& value) {
    const auto is_plain = [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); };
    if (!value.starts_with("#!") || !value.ends_with('\n') || value.ends_with("\n\n") ||
        !std::all_of(value.begin(), value.end(), is_plain))
      return pair(depth, key, value);
    line(depth, yaml_key(key) + ": |");
    for (const auto each : text::split(std::string_view(value).substr(0, value.size() - 1), '\n'))
      line(each.empty() ? 0 : depth + 1, each);
  }

  void list(std::size_t depth, const std::string& key, const std::vector<std::string>& items) {
    std::vector<std::string> scalars;
    scalars.reserve(items.size());
    for (const auto& item : items) scalars.push_back(suite::yaml_scalar(item, true));
    const auto on_one_line = fmt::format("{}: [{}]", yaml_key(key), text::join(scalars, ", "));
    if (2 * depth + on_one_line.size() <= line_width) return line(depth, on_one_line);
    line(depth, yaml_key(key) + ":");
    for (const auto& item : items) line(depth + 1, "- " + suite::yaml_scalar(item));
  }

  void keys(std::size_t depth, const SuiteKeys& written) {
    for (const auto* order : {&mapped_keys(), &keys_after_the_mapped}) {
      for (const auto& key : *order) {
        if (!written.fields.contains(key)) continue;
        const auto items = written.list(key);
        if (items.empty()) {
          pair(depth, key, std::nullopt);
        } else if (list_keys.contains(key)) {
          list(depth, key, items);
        } else {
          text_of_key(depth, key, items.front());
        }
      }
    }
    if (!written.variables.empty()) line(depth, "variables:");
    for (const auto& [name, value] : written.variables) pair(depth + 1, name, value);
  }

  void matrix(const SuiteEntry& job) {
    if (!job.axes.empty() || !job.cells.empty()) line(2, "matrix:");
    for (const auto& [axis, values] : job.axes) list(3, axis, values);
    if (!job.cells.empty()) line(3, "include:");
    for (const auto& cell : job.cells) {
      std::vector<std::string> pairs;
      pairs.reserve(cell.size());
      for (const auto& [axis, values] : cell)
        pairs.push_back(
            fmt::format("{}: {}", yaml_key(axis), suite::yaml_scalar(values.front(), true)));
      line(4, fmt::format("- {{{}}}", text::join(pairs, ", ")));
    }
  }

  void entry(const SuiteEntry& job) {
    line(0, "");
    if (!job.comment.empty()) comment(1, job.comment);
    const bool is_empty =
        job.parents.empty() && job.axes.empty() && job.cells.empty() && job.keys == SuiteKeys{};
    line(1, yaml_key(job.name) + (is_empty ? ": {}" : ":"));
    if (job.parents.size() == 1) pair(2, "extends", job.parents.front());
    if (job.parents.size() > 1) list(2, "extends", job.parents);
    matrix(job);
    keys(2, job.keys);
  }

  std::string text_;
};

}  // namespace

std::string suite_text(const SuiteFile& file) { return SuiteWriter().write(file); }

}  // namespace hpclaunch::gitlab
