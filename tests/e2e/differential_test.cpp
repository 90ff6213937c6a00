// Generated scripts run under plain sbatch and under hpclaunch. They must print the same and end
// the same, except that a failed step fails the job. DIFFERENTIAL_SEED draws other scripts.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/strings.hpp"
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

// Lines that start with @ are compared. `@bad` announces a step that will fail. SRUN stands for
// one of the ways to call srun, and SIGNAL for a signal's name.
const Words script_parts{
    R"sh(echo "@lines $(wc -l <"$0") $(md5sum <"$0")")sh",
    R"sh(cp "$0" copy.sh; cmp "$0" copy.sh; echo @copied)sh",
    R"sh("$0" worker; timeout 60 bash "$0" worker)sh",
    R"sh([ "$SLURM_SUBMIT_DIR" -ef . ] && echo "@starts in $(ls -A | grep -c helper.txt)")sh",
    R"sh(echo "@name $SLURM_JOB_NAME, $# arguments, input [$(cat)]")sh", R"sh(SRUN echo @step)sh",
    R"sh(echo @piped | SRUN cat; x=$(SRUN echo @captured); echo "$x")sh",
    R"sh(X=5 SRUN sh -c 'echo @$X'; SRUN --overlap true & SRUN --overlap true & wait; echo @both)sh",
    R"sh((sleep 0.1 & p=$!; SRUN true; [ "$p" = $! ] && echo @same; wait))sh",
    R"sh(SRUN bash -c "sh -c 'echo @\$(cat /proc/\$PPID/comm)'"; SRUN seq -f @%g 3 &>out; cat out)sh",
    R"sh(echo @bad; SRUN sh -c "$REAL --overlap -n999 true 2>/dev/null || echo @refused")sh",
    R"sh(echo @bad; SRUN sh -c 'exit 3'; echo "@status $?")sh",
    R"sh(echo @bad; SRUN --ntasks=999 true || echo @refused)sh",
    R"sh(echo @bad; SRUN --no-such-option true >/dev/null 2>&1 || echo @refused)sh",
    R"sh(echo @bad; SRUN false 2>/dev/null & wait; echo @waited)sh",
    R"sh(echo @bad; SRUN sh -c 'kill -KILL $$' | cat; echo @crashed)sh",
    R"sh(echo @bad; timeout 1 srun sleep 60 || echo @late)sh",
    R"sh(echo @bad; python3 -c "import subprocess; subprocess.run(['$REAL', 'false'])")sh",
    R"sh(echo @bad; env "$REAL" --ntasks=999 true || echo @refused)sh",
    R"sh(serve; kill $server; wait $server || echo "@stopped $?")sh",
    R"sh(serve; kill -9 $server; wait $server || echo "@stopped $?")sh",
    R"sh(serve; kill "$(cat ready)"; wait $server || echo "@stopped $?")sh",
    R"sh(serve; pkill -P "$(ps -o ppid= -p "$(cat ready)" | tr -d ' ')" sleep; wait $server || echo @stopped)sh",
    R"sh(serve; scancel "$SLURM_JOB_ID.$(cat step)"; wait $server || echo @stopped)sh",
    R"sh(serve; echo @bad; SRUN --overlap false || true; kill $server; wait $server || true)sh",
    R"sh(serve; echo @left running)sh",
    // Bash can drop a SIGINT that comes while it waits for a child in its foreground.
    R"sh(n=0; trap 'n=$((n + 1))' SIGNAL; scancel --batch --signal="$(kill -l SIGNAL)" "$SLURM_JOB_ID" &
for i in {1..300}; do [ $n = 0 ] || break; sleep 0.1 & wait $! || :; done; sleep 0.5; echo "@SIGNAL came $n")sh",
    R"sh(trap 'echo @group' USR2; kill -USR2 -- -$$; sleep 0.5)sh",
    R"sh(echo @before; echo @error >>/dev/stderr; echo @after)sh",
    R"sh(setsid sleep 300 & disown; echo @detached)sh", R"sh(false; echo "@went on")sh",
    R"sh(echo @leaving; exit 4)sh"};
const Words shebangs{"/bin/bash", "/bin/bash -l", "/usr/bin/env bash", "/bin/bash -e"};
const Words script_settings{"", "set -euo pipefail", "set -x", "PATH=/usr/bin:$PATH",
                            "set -E; trap 'echo @trapped' ERR"};
const Words srun_calls{"srun", "srun", "\"$REAL\""};
const Words signal_names{"USR1", "TERM", "INT", "QUIT", "HUP", "URG", "XCPU", "ALRM", "RTMIN+1"};

constexpr const char* script_start = R"sh(#!{}
#SBATCH --job-name=own-name
#SBATCH --nodes=1
if [ "${{1-}}" = worker ]; then echo @worker; exit 0; fi
REAL={}
echo @start
{}
serve() {{
  rm -f ready
  SRUN --overlap sh -c 'echo $SLURM_STEP_ID >step; echo $$ >pid; mv pid ready; exec sleep 300' &
  server=$!
  until [ -e ready ]; do sleep 0.1; done
}}
)sh";

/// Each part is the first of one script, so that no early exit keeps it from ever running.
Words generate_scripts(unsigned seed, const std::string& real_srun) {
  std::mt19937 random(seed);
  const auto any_of = [&](const Words& choices) { return choices[random() % choices.size()]; };
  Words scripts;
  for (const auto& first : script_parts) {
    auto script = fmt::format(fmt::runtime(script_start), any_of(shebangs), real_srun,
                              any_of(script_settings));
    // A step that holds the node's CPUs would block the ones after it.
    const bool is_last = text::contains(first, "left running");
    script += first + "\n";
    for (int count = 0; count < 2 && !is_last;) {
      const auto part = any_of(script_parts);
      // Most scripts stay free of failed steps, as those are the ones that must pass.
      if (text::contains(part, "@bad") || text::contains(part, "left running")) continue;
      script += part + "\n";
      ++count;
    }
    script = text::replace_all(script, "SRUN", any_of(srun_calls));
    scripts.push_back(text::replace_all(script, "SIGNAL", any_of(signal_names)) + "echo @end\n");
  }
  return scripts;
}

Words marked_lines(const std::string& log) {
  Words marked;
  for (const auto line : text::lines(log)) {
    if (line.starts_with('@')) marked.emplace_back(line);
  }
  return marked;
}

TEST(Differential, AScriptBehavesAsUnderPlainSbatch) {
  const char* chosen = std::getenv("DIFFERENTIAL_SEED");
  const auto seed = text::parse_digits(chosen != nullptr ? chosen : "").value_or(1);
  const Site site({"--slurm-conf", "AuthInfo=cred_expire=60"});
  const auto scripts = generate_scripts(static_cast<unsigned>(seed), site.sh("command -v srun"));
  std::string suite = "defaults: {files: helper.txt}\njobs:\n";
  write_file(site.dir() / "helper.txt", "");
  for (std::size_t i = 0; i < scripts.size(); ++i) {
    write_file(site.dir() / fmt::format("plain/{}/job.sh", i), scripts[i]);
    write_file(site.dir() / fmt::format("plain/{}/helper.txt", i), "");
    suite += fmt::format("  j{0}: {{script: plain/{0}/job.sh}}\n", i);
  }
  site.sh(
      "for folder in plain/*; do (cd $folder; HOME=$OLDPWD/home sbatch --wait --open-mode=append "
      "-o log job.sh; echo $? >status) & done; wait");
  const auto result = site.submit(suite);

  for (std::size_t i = 0; i < scripts.size(); ++i) {
    const auto name = fmt::format("j{}", i);
    const auto plain = marked_lines(read_file(site.dir() / fmt::format("plain/{}/log", i)));
    const auto status = site.lines(fmt::format("plain/{}/status", i)).at(0);
    const auto log = read_file(result.job(name).at("log").get<std::string>());
    SCOPED_TRACE(fmt::format("seed {}:\n{}\n{}\n{}", seed, scripts[i], log, result.reason(name)));
    EXPECT_THAT(plain, Not(IsEmpty()));
    EXPECT_EQ(marked_lines(log), plain);
    const bool had_failed_step = std::count(plain.begin(), plain.end(), "@bad") > 0;
    EXPECT_EQ(result.verdict(name), status != "0" || had_failed_step ? "failed" : "passed");
    if (status != "0") {
      EXPECT_THAT(result.reason(name),
                  testing::ContainsRegex("^exited with code " + status + "( |$)"));
    }
  }
}

}  // namespace
}  // namespace hpclaunch::test
