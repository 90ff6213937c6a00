#include "verdict/diagnosis/tracebacks.hpp"

#include <re2/re2.h>

#include "base/strings.hpp"
#include "verdict/diagnosis/place_notes.hpp"

namespace hpclaunch::verdict {

bool Tracebacks::follow(const SortedLine& line, std::uint64_t order, LineSorter& sorter,
                        Sign& sign) {
  const auto& kind = line.kind;
  const auto body = line.start.body;
  const auto key = printer_key_of(line.start.task, line.start.rank, line.start.maybe_host);
  if (kind.has(Form::traceback) || kind.has(Form::chain) || kind.has(Form::ignored)) {
    if (by_printer_.size() >= most_places) by_printer_.clear();
    auto& traceback = by_printer_[key];
    traceback.is_open = kind.has(Form::traceback);
    traceback.is_chained |= kind.has(Form::chain);
    traceback.is_of_worker = body.starts_with("Original Traceback");
    // A traceback that comes with a warning is harmless, unless it has a rank's label. PyTorch
    // gives that label only to the traceback that ends the process.
    traceback.is_ignored |=
        kind.has(Form::ignored) ||
        (line.start.rank < 0 && (kind.has(Form::warning) || after_warning_ == order));
    return false;
  }
  // A logger's warning may bring a traceback with it; one of Python's own never does.
  if (kind.has(Form::warning) && kind.has(Form::complaint) && !text::contains(body, "Warning: "))
    after_warning_ = order + 1;
  sign.is_fatal = kind.has(Form::exception) || kind.has(Form::abort);
  sign.is_uncaught = kind.has(Form::abort);
  // pytest marks the exception that failed a test with `E`.
  sign.is_raised = sign.is_uncaught || (sign.is_fatal && body.starts_with("E   "));
  // Java gives the exception behind another after it.
  if (sign.is_fatal && body.starts_with("Caused by: ")) sign.is_chained = sign.is_raised = true;
  const bool is_named = sign.is_fatal && body.substr(0, body.find(' ')).ends_with("Error:");
  sign.is_warning = kind.has(Form::warning) && !sign.is_uncaught && !is_named;
  const auto found = by_printer_.find(key);
  if (found == by_printer_.end() || !found->second.is_open || body.empty()) return true;
  auto& traceback = found->second;
  if (body.starts_with(' ')) {
    if (text::trim(body).starts_with("File \"")) traceback.frame = body.substr(0, 200);
    return kind.has(Form::abort) || kind.has(Form::torchrun_field);
  }
  static const RE2 any_name(R"(^([A-Za-z_]\w*\.)*[A-Z]\w*(: |:?$))");
  // Another process's line may come between.
  if (!kind.has(Form::exception) && !kind.has(Form::passed_on) &&
      (kind.forms != 0 || !RE2::PartialMatch({body.data(), body.size()}, any_name)))
    return true;
  sign.is_fatal = sign.is_raised = true;
  sign.is_warning = traceback.is_ignored;
  sign.is_uncaught = line.start.rank >= 0 && !traceback.is_ignored;
  sign.is_chained = traceback.is_chained;
  sign.is_of_worker = traceback.is_of_worker;
  if (sign.cause != nullptr && sign.cause->owner == Owner::storage && !kind.is_sites) {
    const auto in_context = traceback.frame.append(" ").append(body);
    const auto* cause = sorter.kind_of(in_context, in_context).cause;
    if (cause != nullptr && cause->owner == Owner::job) sign.cause = cause;
  }
  by_printer_.erase(found);
  return true;
}

}  // namespace hpclaunch::verdict
