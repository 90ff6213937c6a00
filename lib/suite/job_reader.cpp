#include "suite/job_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/job_fields.hpp"
#include "text/duration.hpp"
#include "text/file.hpp"
#include "text/strings.hpp"

namespace hpclaunch::suite {
namespace {

constexpr std::size_t largest_script_mib = 3;  // Slurm takes 4 MB by default, ours included.

/// Reads one key into the member of its type.
class FieldReader {
 public:
  FieldReader(Job& job, const Entry& entry, Variables& variables, Diagnostics& diagnostics)
      : job_(job),
        key_(entry.key),
        node_(entry.value),
        values_(variables),
        diagnostics_(diagnostics) {}

  void read(std::string& field) { field = text(); }
  void read(std::optional<int>& field) { field = values_.count(*node_, key_); }
  void read(std::optional<bool>& field) { field = values_.flag(*node_, key_); }
  void read(std::optional<Memory>& field) { field = Memory::parse(text()); }
  void read(std::vector<std::string>& field) { field = values_.texts(node_, key_); }

  void read(HostList& field) {
    field = HostList::parse(text::join(values_.texts(node_, key_), ","));
  }

  void read(std::optional<Container>& field) {
    if (auto image = text(); !image.empty()) field = Container{std::move(image)};
  }

  void read(std::optional<Walltime>& field) {
    const auto written = text();
    field = Walltime::parse(written);
    if (std::count(written.begin(), written.end(), ':') == 1 && !text::contains(written, "-")) {
      diagnostics_.warning(
          node_->mark.location(),
          fmt::format("Slurm reads {0} as minutes and seconds ({1}); write {0}:00 for hours and "
                      "minutes, or {2} to keep it",
                      text::trim(written),
                      text::format_duration(field->limit().value_or(std::chrono::seconds(0))),
                      field->to_string()));
    }
  }

  void read(std::vector<Mount>& field) {
    for (const auto& item : items_of(node_)) {
      collect(diagnostics_, *item, [&] {
        const auto list = values_.text(*item, key_);
        for (const auto mount : text::split(list, ',')) {
          if (text::trim(mount).empty()) continue;
          if (mount.data() != list.data() && !text::trim(mount).starts_with('/') &&
              !text::trim(mount).starts_with('.') && !text::trim(mount).starts_with("tmpfs:") &&
              !text::trim(mount).starts_with("umount:")) {
            refuse(*item, "pyxis cannot carry a path with a comma; mount a link to it instead");
          }
          field.push_back(Mount::parse(text::trim(mount)));
        }
      });
    }
  }

  void read(std::vector<Secret>& field) {
    for (auto& name : raw_texts(node_, key_)) {
      if (!has_secret(job_, name)) field.push_back({std::move(name)});
    }
  }

  void read(std::map<std::string, std::string>& field) {
    for_each_entry([&](const Entry& entry) {
      if (key_ == "variables") return;
      if (entry.value->kind != Node::Kind::list) {
        field[entry.key] = values_.text(*entry.value, entry.key);
      } else {
        field[entry.key] = text::join(values_.texts(entry.value, entry.key), ",");
      }
    });
  }

  void read(std::map<std::string, Expectation>& field) {
    for_each_entry([&](const Entry& entry) {
      const Node& limits = *entry.value;
      if (limits.kind != Node::Kind::map) {
        refuse(limits, fmt::format("say which way the limit goes: {}: {{min: 180}}", entry.key));
      }
      check_keys(limits, {"min", "max"}, "an expectation", diagnostics_);
      Expectation expectation;
      if (const auto min = limits.find("min")) expectation.min = values_.number(*min, "min");
      if (const auto max = limits.find("max")) expectation.max = values_.number(*max, "max");
      if (expectation.min || expectation.max || limits.entries.empty())
        field[entry.key] = expectation;
    });
  }

  void read_body() {
    if (key_ == "workload") {
      job_.body = Workload{text()};
    } else if (key_ == "command") {
      job_.body = ShellCommand{text::join(raw_texts(node_, key_), "\n")};
    } else {
      const auto place = node_->mark.location();
      const auto folder = std::filesystem::path(place.line > 0 ? place.file : "").parent_path();
      job_.body = Script{text::read_text_file(folder / text(), largest_script_mib)};
    }
  }

 private:
  [[nodiscard]] std::string text() const {
    if (key_ == "partition") return text::join(values_.texts(node_, key_), ",");
    return values_.text(*node_, key_);
  }

  /// A null entry only notes its origin, which keeps the cluster's default out.
  template <class Read>
  void for_each_entry(Read read_entry) {
    for (const auto& entry : entries_of(*node_, key_)) {
      job_.origins[key_ + "." + entry.key] = entry.mark.location();
      if (entry.value->kind == Node::Kind::null) continue;
      collect(diagnostics_, *entry.value, [&] { read_entry(entry); });
    }
  }

  Job& job_;
  const std::string& key_;
  const NodePtr& node_;
  ValueReader values_;
  Diagnostics& diagnostics_;
};

}  // namespace

std::vector<std::string> job_keys() {
  std::vector<std::string> keys{"workload", "command", "script"};
  for_each_job_field([&](const char* key, auto /*member*/) { keys.emplace_back(key); });
  return keys;
}

bool is_body_key(std::string_view key) {
  return key == "workload" || key == "command" || key == "script";
}

Job read_job(const Node& map, Variables& variables, Diagnostics& diagnostics) {
  Job job;
  for (const auto& entry : map.entries) {
    const Node& value = *entry.value;
    const bool cleared = value.kind == Node::Kind::null;
    FieldReader reader(job, entry, variables, diagnostics);
    collect(diagnostics, value, [&] {
      if (!is_body_key(entry.key)) {
        job.origins[entry.key] = value.mark.location();
        for_each_job_field([&](const char* key, auto member) {
          if (entry.key == key && !cleared) reader.read(job.*member);
        });
      } else if (!cleared) {
        if (!job.origins.emplace("body", value.mark.location()).second) {
          refuse(value, "a job has only one of workload, command and script; remove the others");
        }
        reader.read_body();
      }
    });
  }
  return job;
}

}  // namespace hpclaunch::suite
