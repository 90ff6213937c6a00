// Finds the signs that belong to the job's end, and the node of each.
#include <algorithm>
#include <csignal>

#include "base/strings.hpp"
#include "verdict/diagnosis/line_parts.hpp"
#include "verdict/diagnosis/reasoner.hpp"
#include "verdict/evidence.hpp"
#include "verdict/step_log.hpp"

namespace hpclaunch::verdict {
namespace {

/// The exit code that a launcher's or a shell's line gives, with 128 added to a signal.
int code_of_death(const std::string& line) {
  static const RE2 as_number(R"((?:exitcode *: |return code = )(-?\d{1,3}))");
  static const RE2 as_signal(
      R"((?:on signal |got signal: |Caught signal |BY SIGNAL: |Signal: .*\()(\d{1,2}))");
  static const RE2 of_hydra(R"(= +EXIT CODE: (\d{1,3}))");
  int number = 0;
  // Hydra gives a signal's bare number as the exit code.
  if (RE2::PartialMatch(line, of_hydra, &number))
    return number == SIGKILL || number == SIGSEGV ? 128 + number : number;
  if (RE2::PartialMatch(line, as_number, &number)) return number < 0 ? 128 - number : number;
  if (RE2::PartialMatch(line, as_signal, &number)) return 128 + number;
  static const std::vector<std::tuple<int, const char*, const char*>> names{
      {SIGSEGV, "SIGSEGV", "Segmentation"}, {SIGKILL, "SIGKILL", "Killed"},
      {SIGBUS, "SIGBUS", "Bus error"},      {SIGABRT, "SIGABRT", "Aborted"},
      {SIGILL, "SIGILL", "Illegal inst"},   {SIGFPE, "SIGFPE", "Floating point"},
      {SIGTERM, "SIGTERM", "Terminated"}};
  for (const auto& [signal, name, words] : names) {
    if (text::contains(line, name) || text::contains(line, words)) return 128 + signal;
  }
  return 1;
}

/// Whether the words before a signature deny it, look for it, or tell of another job.
bool only_mentions(const Sign& sign) {
  static const RE2 mention(
      R"((?i)\b(no|zero|without|never)( \w+)? *$|([:,] |found |has |with )0 $|)"
      R"(\b(check(ing|ed)?|look(ing)?|scan(ning)?|)"
      R"(search(ing)?|watch(ing)?) (\w+ )?for\b|\b(simulat(ed|ing)|inject(ed|ing)|mock|fake) |::test_|)"
      R"(\b(previous|last|earlier) (job|run|attempt)|\b(hint|tip|e\.g|such as|if you)\b|)"
      R"(\b(Assertion|Key|Type|Name|Syntax)Error: |\b(patterns?|regex|retry_on)\b|grep )");
  static const RE2 denial(
      R"((?i)(errors?|lost|bus)\W*( count)?[:=] *(0|none|no|false|n/a)\W*$|PASSED)");
  static const auto signatures = [] {
    std::map<const Cause*, RE2> compiled;
    for (const auto& cause : all_causes()) {
      if (cause.source == Source::output)
        compiled.try_emplace(&cause, std::string(cause.signature));
    }
    return compiled;
  }();
  const auto signature = signatures.find(sign.cause);
  re2::StringPiece match;
  if (signature == signatures.end() || !is_clusters(sign.cause->owner) ||
      !signature->second.Match(sign.text, 0, sign.text.size(), RE2::UNANCHORED, &match, 1))
    return false;
  const auto at = static_cast<std::size_t>(match.data() - sign.text.data());
  return RE2::PartialMatch(sign.text.substr(0, at), mention) ||
         RE2::PartialMatch(sign.text.substr(at), denial);
}

/// Whether PyTorch's account of a full GPU shows that a few other processes hold most of it. Many
/// that hold a little each are the job's own ranks.
bool is_held_by_others(const std::string& line) {
  static const RE2 capacity(R"(total capaci?ty of ([\d.]+) GiB|([\d.]+) GiB total capacity)");
  static const RE2 share(
      R"(([\d.]+) ([GM])iB (?:is free|free|is allocated by|is reserved by|reserved in))");
  static const RE2 this_process(R"(this process has ([\d.]+) GiB)");
  static const RE2 many(R"((Process \d+ has [^P]*){3})");
  std::string newer;
  std::string older;
  if (!RE2::PartialMatch(line, capacity, &newer, &older) || RE2::PartialMatch(line, many) ||
      (!text::contains(line, "by PyTorch") && !text::contains(line, "this process has")))
    return false;
  double known = 0;
  RE2::PartialMatch(line, this_process, &known);
  re2::StringPiece rest(line);
  double size = 0;
  for (std::string unit; RE2::FindAndConsume(&rest, share, &size, &unit);)
    known += unit == "G" ? size : size / 1024;
  return 3 * known < text::parse_number(newer + older).value_or(0);
}

}  // namespace

Symptoms select(const std::vector<Symptom>& all, const SymptomTest& test) {
  Symptoms found;
  for (const auto& symptom : all) {
    if (test(symptom)) found.push_back(&symptom);
  }
  return found;
}

bool came_before(const Symptom& a, const Symptom& b) {
  // Stamps that are further apart than any timeout may be of two time zones. Many have no fraction.
  constexpr std::int32_t most = 45 * 60 * 1000;
  constexpr std::int32_t least = 1000;
  if (a.sign->time >= 0 && b.sign->time >= 0) {
    const auto later = time_between(a.sign->time, b.sign->time);
    if (std::abs(later) >= least && std::abs(later) < most) return later > 0;
  }
  return a.sign->order < b.sign->order;
}

const Symptom* earliest(const Symptoms& symptoms) {
  const Symptom* first = nullptr;
  for (const auto* symptom : symptoms) {
    if (first == nullptr || came_before(*symptom, *first)) first = symptom;
  }
  return first;
}

NodeSet nodes_of(const Symptoms& symptoms) {
  NodeSet nodes;
  for (const auto* symptom : symptoms) nodes.insert(symptom->node);
  nodes.erase("");
  return nodes;
}

Reasoner::Reasoner(const LogSigns& log, const JobFacts& facts)
    : log_(log), facts_(facts), places_(log, facts), state_(facts.state) {
  read_notices();
  read_deaths();
  read_errors();
  drop_quoted_faults();
  place_by_deaths();
}

void Reasoner::read_notices() {
  static const RE2 job_id(R"(\*\*\* (?:JOB|STEP) (\d+))");
  const bool failed_again =
      log_.restarted_at > 0 && std::ranges::any_of(log_.signs, [&](const Sign& sign) {
        return sign.order > log_.restarted_at && !sign.is_warning &&
               (sign.role != Role::complaint || sign.gives_up);
      });
  std::string told;
  for (const auto& sign : log_.signs) {
    std::string id;
    if (sign.role != Role::notice || sign.was_survived() || sign.order <= began_after_ ||
        (RE2::PartialMatch(sign.text, job_id, &id) && !facts_.id.empty() && id != facts_.id))
      continue;
    const auto has = [&](const char* words) { return text::contains(sign.text, words); };
    const std::string state = has("TIME LIMIT")     ? "TIMEOUT"
                              : has("NODE FAILURE") ? "NODE_FAIL"
                              : has("PREEMPTION")   ? "PREEMPTED"
                              : has("REQUEUE")      ? "REQUEUED"
                              : has("*** JOB ")     ? "CANCELLED"
                                                    : "";
    const bool may_restart = state == "NODE_FAIL" || state == "PREEMPTED" || state == "REQUEUED";
    const bool has_restarted = facts_.state.empty()
                                   ? failed_again && sign.order < log_.restarted_at
                                   : facts_.state != "REQUEUED" &&
                                         SlurmJob{.state = facts_.state}.has_ended() &&
                                         facts_.state != "NODE_FAIL" &&
                                         facts_.state != "PREEMPTED" && facts_.state != "CANCELLED";
    if (may_restart && has_restarted) {
      began_after_ = std::max(sign.order, failed_again ? log_.restarted_at - 1 : 0);
      stopped_at_ = UINT64_MAX;
      notices_.clear();
      continue;
    }
    notices_.push_back({&sign});
    if (state.empty() || (state == "CANCELLED" && !told.empty())) continue;
    if (told != state) stopped_at_ = sign.order;
    told = state;
  }
  if (state_.empty()) state_ = told;
}

void Reasoner::read_deaths() {
  static const RE2 names_node(R"(on node ([\w.-]+))");
  static const RE2 names_rank(R"((?:invoked on rank |\) - process )(\d{1,9}))");
  std::vector<const Sign*> signs;
  std::vector<std::string> lines;
  for (const auto& sign : log_.signs) {
    if (sign.was_survived() || sign.order <= began_after_) continue;
    if (sign.role == Role::srun || sign.role == Role::notice) {
      signs.push_back(&sign);
      lines.emplace_back(text::trim(sign.text));
    } else if (sign.role == Role::death) {
      Symptom death{&sign, nullptr, places_.node_of(sign.printer), true, code_of_death(sign.text)};
      std::int64_t rank = 0;
      if (std::string host; RE2::PartialMatch(sign.text, names_node, &host)) {
        death.node = places_.node_named(host);
      } else if (death.node.empty() && RE2::PartialMatch(sign.text, names_rank, &rank)) {
        death.node = places_.node_of_rank(rank);
      }
      // A launcher that is told to stop before anything has failed was stopped from outside.
      const bool is_from_outside = signs.empty() && deaths_.empty() && state_.empty() &&
                                   text::contains(sign.text, "got signal: ");
      death.was_stopped = death.code == 128 + SIGTERM && !is_from_outside;
      if (death.code != 0) deaths_.push_back(std::move(death));
    }
  }
  for (const auto& step :
       failed_steps_in(lines, {places_.nodes().begin(), places_.nodes().end()})) {
    for (const auto& exit : step) {
      for (const auto& node : exit.nodes)
        deaths_.push_back({signs[exit.line], nullptr, node, true, exit.code, exit.was_stopped});
    }
  }
  std::ranges::stable_sort(deaths_, {}, [](const Symptom& death) { return death.sign->order; });
  const bool srun_stopped_tasks = std::ranges::any_of(
      lines, [](const std::string& line) { return !text::contains(line, ": task"); });
  for (auto& death : deaths_) {
    if (death.node.empty()) death.node = places_.only_node();
    if (death.code == 128 + SIGKILL && death.sign->role == Role::srun)
      death.was_stopped = srun_stopped_tasks && (death.was_stopped || first_death_ != nullptr);
    death.was_stopped |= death.sign->order > stopped_at_;
    if (first_death_ == nullptr && !death.was_stopped) first_death_ = &death;
  }
  if (first_death_ == nullptr || !first_death_->node.empty()) return;
  // A launcher's line about a death names no host. Take the later line that does, in its summary or
  // from srun.
  const auto placed = std::ranges::find_if(
      deaths_, [](const Symptom& death) { return !death.was_stopped && !death.node.empty(); });
  if (placed != deaths_.end() && placed->code == first_death_->code) first_death_ = &*placed;
}

void Reasoner::read_errors() {
  static const RE2 other_job(R"((?:StepId=|for job |launch for |in step |STEP )(\d+))");
  static const RE2 cannot_start(R"(execve\(\)|can't open file|while loading shared libraries)");
  const bool lacks_program = (facts_.exit && facts_.exit->code == 127) ||
                             std::ranges::count(deaths_, 127, &Symptom::code) > 0;
  for (const auto& sign : log_.signs) {
    if (sign.role == Role::death || sign.role == Role::srun || sign.role == Role::notice ||
        sign.was_survived() || sign.order <= began_after_)
      continue;
    Symptom error{&sign, sign.cause, places_.node_of(sign.printer),
                  sign.is_fatal && !sign.is_warning};
    if (std::string id; sign.cause != nullptr && sign.cause->source == Source::slurm_line) {
      if (RE2::PartialMatch(sign.text, other_job, &id) && !facts_.id.empty() && id != facts_.id)
        continue;
      error.is_fatal = true;
    } else if (sign.order > stopped_at_ && !error.is(Clue::faulty)) {
      continue;
    }
    if (sign.cause != nullptr && only_mentions(sign)) {
      if (!error.is_fatal) continue;
      error.cause = nullptr;
    }
    // A step that Slurm could not start explains what the script then finds missing.
    error.is_fatal |= error.is("site-misconfigured") && text::contains(sign.text, "srun: fatal: ");
    if (error.is("gpu-out-of-memory") && is_held_by_others(sign.text))
      error.cause = cause_named("gpu-busy");
    // A program that cannot start has no exception to raise. A script may go on without it.
    if ((error.is("program-missing-on-node") || error.is("file-missing-on-node")) &&
        !error.is_fatal) {
      error.is_fatal =
          error.says(cannot_start) || (lacks_program && error.is("program-missing-on-node"));
      if (!error.is_fatal && !text::contains(sign.text, "chdir")) error.cause = nullptr;
    }
    if (const auto ends = error.is(Clue::link) ? ends_named_in(sign.text) : std::nullopt)
      error.node = places_.node_named(ends->first);
    if (error.node.empty()) error.node = places_.only_node();
    if (error.node.empty() && (error.is(Clue::faulty) || error.is("not-a-number"))) {
      if (const auto named = places_.nodes_in(sign.text); named.size() == 1)
        error.node = *named.begin();
    }
    errors_.push_back(std::move(error));
  }
  // Where a program prints no steps, many lines after a message show that it went on.
  constexpr std::uint64_t most_lines_after = 100;
  const auto end =
      std::min(stopped_at_, first_death_ != nullptr ? first_death_->sign->order : UINT64_MAX);
  const bool has_victims = std::ranges::any_of(errors_, [](const Symptom& error) {
    return error.is(Clue::vague) || error.is(Clue::consequence);
  });
  if (has_victims || end == UINT64_MAX) return;
  std::erase_if(errors_, [&](const Symptom& error) {
    return !error.is_fatal && error.sign->role == Role::cause && error.sign->times == 1 &&
           !log_.site->has(error.cause) &&
           error.sign->order + most_lines_after + 2 * deaths_.size() < end;
  });
}

Symptoms Reasoner::own_deaths() const {
  return select(deaths_, [](const Symptom& death) { return !death.was_stopped; });
}

/// Whether a line with no label that came before this death may be from another node.
bool Reasoner::may_be_anothers(const Symptom& death) const {
  // A task that is a launcher dies of its children's errors, wherever they ran.
  if (log_.has_relay && death.sign->role == Role::srun) return true;
  // Another node's death must be explained by a victim's error that came between the two.
  const auto victim = std::ranges::find_if(errors_, [&](const Symptom& error) {
    return error.is_of_victim() && error.sign->order > death.sign->order;
  });
  return std::ranges::any_of(own_deaths(), [&](const Symptom* other) {
    return !other->node.empty() && other->node != death.node &&
           (victim == errors_.end() || other->sign->order < victim->sign->order);
  });
}

/// An error without a label is from the node that died first, if no other error came before that
/// death. Otherwise the first to die may have been a victim. srun may tell of a death before it has
/// passed on the task's last lines.
void Reasoner::place_by_deaths() {
  const auto death = std::ranges::find_if(
      deaths_, [](const Symptom& one) { return !one.was_stopped && !one.node.empty(); });
  if (death == deaths_.end() || log_.is_partial) return;
  std::vector<Symptom*> before;
  std::set<const Cause*> causes;
  const bool died_alone = nodes_of(own_deaths()).size() == 1 && death->sign->role == Role::srun;
  for (auto& error : errors_) {
    if (error.sign->order > death->sign->order) {
      if (!died_alone || error.sign->order > deaths_.back().sign->order + 1) break;
      if (!error.is_fatal || error.is_of_victim() ||
          (!causes.empty() && !causes.contains(error.cause)))
        continue;
    }
    if (error.sign->is_warning || (error.cause == nullptr && !error.is_fatal) ||
        (!error.node.empty() && error.node != death->node))
      continue;
    // These only follow from, or wrap, another line of the same process.
    const bool is_wrapper = error.is("library-error") || error.is("container-failed") ||
                            text::contains(error.sign->text, "couldn't chdir");
    if (!is_wrapper) causes.insert(error.cause);
    // Victims print alike on many nodes at once.
    if (error.node.empty() && error.sign->file == death->sign->file && !error.is_of_victim())
      before.push_back(&error);
  }
  if (causes.size() > 1) return;
  const bool is_guess = may_be_anothers(*death);
  for (auto* error : before) {
    // An error with a label is another process's, or it would have had the dead one's node already.
    const auto& printer = error->sign->printer;
    if (printer.task < 0 && printer.host.empty() &&
        (printer.rank < 0 || death->sign->printer.rank < 0)) {
      error->node = death->node;
      error->is_node_guessed = is_guess;
    }
  }
}

}  // namespace hpclaunch::verdict
