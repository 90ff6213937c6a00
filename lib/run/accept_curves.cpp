// Writes a run's curves to their golden files. Anyone who can write in run_dir can make a stored
// run, so its paths are trusted only within the checkout that the caller names.
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <numeric>

#include "base/replace_file.hpp"
#include "base/strings.hpp"
#include "model/diagnostics.hpp"
#include "model/golden_file.hpp"
#include "run/run_impl.hpp"
#include "shell/reconnect.hpp"
#include "store/view.hpp"
#include "verdict/golden.hpp"

namespace hpclaunch::run {
namespace {

/// One job's metric that has a golden limit.
struct GoldenUse {
  std::size_t index = 0;
  std::string job{};
  std::string metric{};
  GoldenLimit limit{};
  Outcome outcome{};

  [[nodiscard]] std::int64_t from() const { return limit.from_step.value_or(0); }
  [[nodiscard]] std::int64_t to() const { return limit.to_step.value_or(highest_step); }
  [[nodiscard]] std::int64_t width() const { return to() - from(); }
  [[nodiscard]] bool has_curve() const { return outcome.curves.contains(metric); }
  [[nodiscard]] bool differs() const {
    return has_curve() && outcome.curves.at(metric).bad_steps > 0;
  }
  [[nodiscard]] bool shares_steps_with(const GoldenUse& other) const {
    return this != &other && limit.file == other.limit.file && limit.key == other.limit.key &&
           from() <= other.to() && other.from() <= to();
  }
};

/// Throws `InputError` unless the file is a JSON file of this checkout, with its links resolved.
std::filesystem::path golden_path_in(const std::filesystem::path& top, const GoldenLimit& limit) {
  std::error_code failed;
  if (!limit.suite.empty() && !std::filesystem::exists(top / limit.suite, failed)) {
    throw InputError(
        fmt::format("{} has no {}; run this in the suite's checkout, or name that with --checkout",
                    top.string(), limit.suite.string()));
  }
  auto file = std::filesystem::weakly_canonical(top / limit.file, failed);
  const auto inner = file.lexically_relative(top);
  const auto leaves = [](const auto& part) { return part == ".." || part == ".git"; };
  if (failed || inner.extension() != ".json" || std::any_of(inner.begin(), inner.end(), leaves) ||
      text::contains(file.native(), {"\0", 1})) {
    throw InputError(fmt::format("{} is not a .json file within {}; move the golden file there",
                                 limit.file.string(), top.string()));
  }
  return file;
}

class CurveAcceptor {
 public:
  CurveAcceptor(Driver& driver, std::filesystem::path top, std::stop_token stop)
      : driver_(driver), top_(std::move(top)), stop_(std::move(stop)) {
    const auto& jobs = driver.folder().plan().jobs;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      for (const auto& [metric, limits] : jobs[i].criteria.expect) {
        if (!limits.golden) continue;
        uses_.push_back({i, jobs[i].name, metric, *limits.golden,
                         store::job_report(driver.state(), driver.folder(), i).outcome()});
      }
    }
    // Of the jobs that share a curve, the one with the most steps writes it.
    std::ranges::stable_sort(uses_, std::greater{}, &GoldenUse::width);
  }

  /// Writes nothing until every curve has been read.
  std::vector<AcceptedCurve> accept(const std::vector<std::string>& jobs) {
    std::vector<AcceptedCurve> results;
    for (const auto& use : uses_) {
      const bool is_named = std::ranges::find(jobs, use.job) != jobs.end();
      if (!is_named && !(jobs.empty() && use.differs())) continue;
      AcceptedCurve result{use.job, use.metric, top_ / use.limit.file};
      try {
        result.steps = take(use, is_named);
        if (result.steps == 0) continue;
      } catch (const InputError& error) {
        result.refusal = error.what();
      }
      results.push_back(std::move(result));
    }
    for (const auto& [file, content] : drafts_) {
      std::error_code ignored;
      std::filesystem::create_directories(file.parent_path(), ignored);
      if (text::replace_file(file, content)) continue;
      throw InputError(fmt::format("cannot write {}: {}", file.string(),
                                   std::generic_category().message(errno)));
    }
    return results;
  }

 private:
  /// Returns how many steps it added to the drafts: none when another job wrote the same values.
  /// Throws `InputError` to refuse.
  std::int64_t take(const GoldenUse& use, bool is_named) {
    const auto& outcome = use.outcome;
    if (outcome.drill || outcome.emulated) throw InputError("it was a drill, or emulated");
    if (!use.has_curve() || (outcome.verdict != Verdict::passed && outcome.cause != "slowdown" &&
                             outcome.cause != verdict::golden_differs)) {
      throw InputError(fmt::format("its verdict is {}{}{}", to_string(outcome.verdict),
                                   outcome.reason.empty() ? "" : ": ", outcome.reason));
    }
    const auto file = golden_path_in(top_, use.limit);
    const auto values = read_again(use);
    auto content = drafts_.contains(file) ? drafts_.at(file) : read_golden_file(file);
    for (const auto* writer : writers_) {
      if (!writer->shares_steps_with(use)) continue;
      const auto failure = failure_against(content, use, values);
      if (failure.empty()) return 0;
      throw InputError(fmt::format("job {} wrote the curve, and this job still differs: {}",
                                   in_quotes(writer->job), failure));
    }
    if (!is_named) {
      check_that_it_decides(use);
      check_that_no_step_is_lost(use, content, values);
    }
    std::map<std::int64_t, double> chosen;
    for (const auto& [step, given] : values) {
      if (step >= use.from() && step <= use.to())
        chosen[step] = std::midpoint(given.low, given.high);
    }
    if (chosen.empty()) throw InputError("it has no value from from_step to to_step");
    content = with_golden_values(content, use.limit, chosen);
    if (const auto failure = failure_against(content, use, values); !failure.empty()) {
      throw InputError(
          "it would fail against its own values, as when ranks disagree; print one value for each "
          "step, or raise the tolerance: " +
          failure);
    }
    drafts_[file] = std::move(content);
    writers_.push_back(&use);
    return std::ssize(chosen);
  }

  /// A resumed job that leaves the curve of the whole run has found a fault, and so has one of
  /// several jobs that should agree. Accepting it would hide that.
  void check_that_it_decides(const GoldenUse& use) const {
    for (const auto& other : uses_) {
      const bool matches = other.has_curve() && !other.differs();
      if (!other.shares_steps_with(use) || (!matches && other.width() <= use.width())) continue;
      throw InputError(fmt::format(
          "job {} {}; to write it anyway, accept only the job {}", in_quotes(other.job),
          matches ? "matches the curve" : "gives more of the curve", in_quotes(use.job)));
    }
  }

  /// A job that stopped early would otherwise become the standard.
  static void check_that_no_step_is_lost(const GoldenUse& use, const std::string& content,
                                         const ValuesByStep& values) {
    if (content.empty()) return;
    const auto old = parse_golden(content, use.limit.key, use.limit.file).value_or(GoldenCurve{});
    for (const auto& [step, value] : old.values) {
      if (step < use.from() || step > use.to() || values.contains(step)) continue;
      throw InputError(
          fmt::format("it lacks step {}, which the file has; to drop that, name this job", step));
    }
  }

  /// The outcome keeps only a few hundred steps, so all of them are read from the cluster again.
  ValuesByStep read_again(const GoldenUse& use) {
    const auto& end = driver_.state().jobs[use.index].files.end;
    auto findings = shell::retry_on_disconnect(driver_.remote(), shell::brief_timeout, stop_, [&] {
      return end ? driver_.examine_log(use.index, *end) : LogFindings{};
    });
    auto& values = findings.curves[use.metric];
    const auto& criteria = driver_.folder().plan().jobs[use.index].criteria;
    if (findings.cut_short || findings.files_cut_short || !findings.failures.empty() ||
        verdict::judge_curve(criteria, use.metric, values).curve !=
            use.outcome.curves.at(use.metric))
      throw InputError(
          "its log or its metric files have changed since it was judged; run it again");
    return std::move(values);
  }

  [[nodiscard]] std::string failure_against(const std::string& content, const GoldenUse& use,
                                            const ValuesByStep& values) const {
    auto criteria = driver_.folder().plan().jobs[use.index].criteria;
    criteria.goldens[use.metric] =
        parse_golden(content, use.limit.key, use.limit.file).value_or(GoldenCurve{});
    return verdict::judge_curve(criteria, use.metric, values).failure;
  }

  Driver& driver_;
  std::filesystem::path top_;
  std::stop_token stop_;
  std::vector<GoldenUse> uses_;
  std::vector<const GoldenUse*> writers_;
  std::map<std::filesystem::path, std::string> drafts_;
};

}  // namespace
}  // namespace hpclaunch::run

std::vector<hpclaunch::AcceptedCurve> hpclaunch::Run::accept_curves(
    const std::filesystem::path& folder, const std::vector<std::string>& jobs,
    const std::stop_token& stop) {
  for (const auto& job : jobs) static_cast<void>(impl_->index_of(job));
  auto& driver = impl_->driver;
  driver.bound(stop);
  shell::retry_on_disconnect(driver.remote(), shell::brief_timeout, stop,
                             [&] { driver.read_files(); });
  return run::CurveAcceptor(driver, checkout_of(folder), stop).accept(jobs);
}
