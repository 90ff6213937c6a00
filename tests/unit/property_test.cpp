// Seeded through RC_PARAMS, which CMakeLists.txt sets.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/shell.hpp"
#include "base/unicode.hpp"
#include "model/sbatch_options.hpp"
#include "plan/script/batch_script.hpp"
#include "store/documents.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

/// Mostly what shells and sbatch care about, and any other byte but NUL.
std::string awkward_text() {
  const std::vector<std::string> pieces{
      " ",      "'", "\"", "\\", "$",     "`",     "#",
      "%",      ",", "\n", "\r", "\t",    "!",     "*",
      "~",      ";", "a",  "é",  "$(id)", "{{x}}", "\n#SBATCH -N9",
      "\n#PBS", "-", "="};
  std::string text;
  for (const auto choice : *rc::gen::arbitrary<std::vector<unsigned char>>()) {
    text += choice % 8 == 1 ? std::string(1, static_cast<char>(choice))
                            : pieces[choice / 8 % pieces.size()];
  }
  return text;
}

std::string bash_output(const std::string& script) {
  return local_host()->run({.argv = {"bash"}, .input = script}).out;
}

RC_GTEST_PROP(Quoting, RealBashGivesTheTextBack, ()) {
  const auto text = awkward_text();
  RC_ASSERT(bash_output("printf %s, " + text::shell_quote(text) + " " + script::bash_word(text)) ==
            text + "," + text + ",");
}

RC_GTEST_PROP(Quoting, ARenderedScriptCarriesTextAsText, ()) {
  const auto value = awkward_text();
  const Job job{.name = "j" + text::printable(awkward_text()),
                .body = ShellCommand{"printf %s \"$VALUE\" " + text::shell_quote(value)},
                .comment = "c" + text::one_line(value),
                .variables = {{"VALUE", value}}};
  const auto rendered = render(make_plan({.jobs = {job}}, {})).at(0).text;
  const auto options = options_of_directives(directives_of(rendered));
  RC_ASSERT(options.size() == 4U);
  RC_ASSERT(options.back().value.value_or("") == job.comment);
  RC_ASSERT(!text::contains(rendered, "\r\n") && !text::contains(rendered, "\n#PBS"));
  RC_ASSERT(bash_output("srun() { \"${@:2}\"; }\n" + rendered) == value + value);
}

RC_GTEST_PROP(Walltimes, EveryFormMeansTheSame, ()) {
  const auto days = *rc::gen::inRange(0, 300);
  const auto hours = *rc::gen::inRange(0, 100);
  const auto minutes = *rc::gen::inRange(0, 100);
  const auto seconds = *rc::gen::inRange(1, 100);
  const Walltime time(24h * days + 1h * hours + 1min * minutes + 1s * seconds);
  for (const auto& form :
       {time.to_string(), fmt::format("{}-{}:{}:{}", days, hours, minutes, seconds),
        fmt::format("{}:{:02}:{:02}", days * 24 + hours, minutes, seconds),
        fmt::format("{}:{}", (days * 24 + hours) * 60 + minutes, seconds),
        fmt::format("{}d{}h{}m{}s", days, hours, minutes, seconds)}) {
    RC_ASSERT(Walltime::parse(form).to_string() == time.to_string());
  }
}

RC_GTEST_PROP(HostLists, FoldingLosesNothingAndSlurmAgrees, ()) {
  const std::vector<std::string> prefixes{"n", "gpu-", "r1n", "login"};
  HostList list{{"first"}};
  for (int runs = *rc::gen::inRange(0, 6); runs > 0; --runs) {
    const auto prefix = *rc::gen::elementOf(prefixes);
    const auto start = *rc::gen::inRange(0, 120);
    const auto width = *rc::gen::inRange(1, 4);
    for (int i = 0, count = *rc::gen::inRange(1, 15); i < count; ++i) {
      list.names.push_back(fmt::format("{}{:0{}}", prefix, start + i, width));
    }
  }
  RC_ASSERT(HostList::parse(list.to_string()).names == list.names);
  const TempDir folder;
  const auto conf =
      write_file(folder / "slurm.conf", "ClusterName=none\nSlurmctldHost=localhost\n");
  RC_ASSERT(bash_output(fmt::format("SLURM_CONF={} scontrol show hostnames '{}'", conf.string(),
                                    list.to_string())) == text::join(list.names, "\n") + "\n");
}

RC_GTEST_PROP(StoredPlans, GiveScriptsBackByteForByte, ()) {
  const StoredPlan plan{.token = "0123456789abcdef",
                        .jobs = {{.name = "a", .script = awkward_text()}}};
  RC_ASSERT(store::decode_plan(store::encode_plan(plan), "plan.json").jobs.at(0).script ==
            plan.jobs[0].script);
}

RC_GTEST_PROP(Printable, IsAlwaysValidAndSettled, (const std::string& bytes)) {
  const auto clean = text::printable(bytes);
  RC_ASSERT(text::is_valid_utf8(clean) && !text::contains(clean, "\x1b"));
  RC_ASSERT(text::printable(clean) == clean);
}

}  // namespace
}  // namespace hpclaunch::test
