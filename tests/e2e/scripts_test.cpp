// What the guard promises to scripts, and the evidence that it keeps, on real Slurm.
#include <fmt/format.h>
#include <unistd.h>

#include "base/strings.hpp"
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

using Scripts = std::map<std::string, std::string>;

/// Writes each script, and returns a suite's `jobs` with one job of the same name for each.
/// `$REAL` in a script is srun's full path.
std::string jobs_of(const Site& site, const Scripts& scripts) {
  const auto real = site.sh("command -v srun");
  std::string jobs = "jobs:\n";
  for (const auto& [name, script] : scripts) {
    write_file(site.dir() / (name + ".sub"), text::replace_all(script, "$REAL", real) + "\n");
    const char* steps = name.ends_with("-last") ? ", steps: last" : "";
    jobs += fmt::format("  {0}: {{script: {0}.sub{1}}}\n", name, steps);
  }
  return jobs;
}

std::string log_of(const Finished& result, const std::string& job) {
  return read_file(result.job(job).at("log").get<std::string>());
}

/// Jobs whose name starts with `bad` must fail, those with `error` be an error, and the others
/// pass.
void expect_verdicts_by_name(const Finished& result) {
  ASSERT_THAT(result.report.at("jobs"), Not(IsEmpty())) << result;
  for (const auto& job : result.report.at("jobs")) {
    const std::string name = job.at("name");
    const auto* otherwise = name.starts_with("error") ? "error" : "passed";
    EXPECT_EQ(result.verdict(name), name.starts_with("bad") ? "failed" : otherwise)
        << name << ": " << result.reason(name) << "\n"
        << log_of(result, name);
  }
}

const std::string requeue_once =
    R"([ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; })";

const std::string server = R"(srun --overlap sh -c 'touch ready; exec sleep 300' &
until [ -e ready ]; do sleep 0.1; done
)";

/// A Python script that makes these calls of srun by its full path, and throws away all that they
/// say.
std::string python_calls(const std::string& arguments) {
  return "#!/usr/bin/python3\nimport subprocess\nfor words in [" + arguments +
         "]:\n    subprocess.run(['$REAL', *words.split()], capture_output=True)";
}

TEST(ScriptJobs, RunFromAFileInTheirOwnFolder) {
  const Site site;
  write_file(site.dir() / "inner/input.txt", "");
  write_file(site.dir() / "tasks.sub", "[ $SLURM_NTASKS = 2 ] && [ $(srun echo | wc -l) = 2 ]\n");
  const auto jobs = jobs_of(
      site,
      {{"bad-cat", "#!/bin/bash\ncat \"$0\"\nexit 1"},
       {"bad-self-call", "#!/bin/bash\nset -e\n[ \"$1\" != worker ] || exit 1\nbash \"$0\" worker"},
       {"spawn", R"(#!/usr/bin/python3
import multiprocessing
if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=print)
    child.start()
    child.join()
    raise SystemExit(child.exitcode))"},
       {"input", "#!/bin/sh\n#SBATCH --input=/etc/passwd\ngrep -q root"},
       {"bad-direct-again", "#!/bin/sh\nS=$REAL\n$S false 2>/dev/null\n" + requeue_once},
       {"direct-again", "#!/bin/sh\nS=$REAL\n$S test \"$SLURM_RESTART_COUNT\"\n" + requeue_once},
       {"bad-return-trap", R"(#!/bin/bash
PATH=$PATH:/opt; log() { :; }
check() { echo FAIL >results; trap 'rm -f results' RETURN; log; ! grep -qs FAIL results; }
check)"},
       {"own-shell", R"sh(#!/bin/bash -e
[ $- = ehB ]
log() { :; }; work() { mkdir s; trap 'rmdir s; trap - RETURN' RETURN; log; ls s; }; work
before=$PATH
PATH=/usr/bin:$PATH
test -x "$(command -v srun)"
PATH=${PATH#*:}
[ "$PATH" = "$before" ]
trap 'echo own' DEBUG; x=$(echo value); trap - DEBUG; [ "$x" = value ]
[ -z "$(bash -c 'trap -p DEBUG')" ]
srun bash -ec 'p=$PATH; PATH=/usr/bin:$PATH; PATH=${PATH#*:}; trap -p DEBUG >traps
  [[ $PATH == "$p" && $- == ehBc && ! -s traps ]]'
[ "$(srun bash -rc 'echo x' 2>&1)" = x ]
[ "$(bash -vc : 2>&1 | wc -l)" -lt 5 ])sh"},
       {"long-loop", R"sh(#!/bin/bash -e
for ((i = 0; i < 1000; i++)); do :; done
trap -p DEBUG >traps; [ ! -s traps ]
PATH=/usr/bin:$PATH
srun printenv HPCLAUNCH_SRUN_CALL)sh"},
       {"own-trace", R"sh(#!/bin/bash -e
exec 19>trace; BASH_XTRACEFD=19; set -x; PATH=/usr/bin:$PATH; srun true; kill -0 $$; set +x
cat trace; [ "$(wc -l <trace)" = 4 ])sh"},
       {"bad-second-half", R"(#!/bin/bash
[ -z "$SLURM_RESTART_COUNT" ] || exit 1
scontrol requeue $SLURM_JOB_ID && sleep 60
exit 0)"},
       {"whole-group", R"(#!/bin/bash
trap 'n=$((n + 1))' USR1
bash -c 'trap "touch child; exit" USR1; touch ready; while :; do sleep 0.1; done' &
until [ -e ready ]; do sleep 0.1; done
scancel --full --signal=USR1 "$SLURM_JOB_ID"
for i in $(seq 300); do [ -e child ] && break; sleep 0.1; done
sleep 1; [ -e child ] && [ "$n" = 1 ])"}});
  write_file(site.dir() / "moved.sub",
             "#!/bin/sh\n[ \"$SLURM_SUBMIT_DIR\" -ef . ] && ls input.txt\n");
  expect_verdicts_by_name(site.submit(jobs + R"(
  tasks: {script: tasks.sub, nodes: 2, cpus_per_task: 2}
  workdir: {script: moved.sub, workdir: $BOX/inner}
  chdir: {script: moved.sub, files: inner, sbatch: --chdir=inner}
)"));
}

TEST(ScriptJobs, AreToldOnceThatTheyAreCancelled) {
  const Site site({"--slurm-conf", "KillWait=30"});
  const auto launcher = site.start({"submit", site.suite(jobs_of(site, {{"job", R"(#!/bin/bash
trap 'echo told; told=1' TERM
touch "$BOX/ready"
until [ "$told" ]; do sleep 0.1; done
sleep 1; echo saved)"}}))});
  site.await_file("ready");
  site.sh("scancel 1");
  const auto result = launcher->finish();
  EXPECT_EQ(result.verdict("job"), "cancelled");
  site.await_empty_queue();
  EXPECT_EQ(site.sh("grep -x -e told -e saved runs/*/jobs/job/1/log"), "told\nsaved");
}

TEST(ScriptJobs, CannotHideAFailedStep) {
  const Site site;
  write_program(site.dir() / "module/srun",
                "#!/bin/sh\nexec " + site.sh("command -v srun") + " \"$@\"\n");
  site.configure("job_setup", "['PATH=$BOX/module:$PATH']");
  write_file(site.dir() / "home/.bash_profile", "export BASH_ENV=/dev/null\n");
  expect_verdicts_by_name(site.submit(jobs_of(
      site,
      {{"bad-login", "#!/bin/bash -l\nsrun --ntasks=99 true 2>/dev/null\necho done"},
       {"bad-login-last", "#!/bin/bash -l\nsrun true\nsrun false\necho done"},
       {"bad-module", "#!/bin/sh\nsrun --ntasks=99 true 2>/dev/null\necho done"},
       {"bad-full-path", "#!/bin/bash\n$REAL --ntasks=99 true >out 2>&1\necho done"},
       {"bad-sh-path", "#!/bin/sh\nPATH=/usr/bin:/bin\nsrun --ntasks=99 true\necho done"},
       {"bad-sh-last", "#!/bin/sh\n$REAL false 2>/dev/null\necho done"},
       {"bad-child", "#!/bin/sh\nbash -c '$REAL -x 2>/dev/null'\necho done"},
       {"bad-behind-server",
        "#!/bin/sh\n" + server + "$REAL --overlap false\nkill $!; wait\necho done"},
       {"bad-dead-server", "#!/bin/bash\nsrun false &\nwait $!\nkill $!\necho done"},
       {"bad-survivor", R"(#!/bin/bash
srun sh -c 'trap "exit 5" TERM; echo $$ >pid; mv pid ready; while :; do sleep 0.1; done' &
until [ -e ready ]; do sleep 0.1; done
kill $(cat ready); wait; echo done)"},
       {"bad-timeout", "#!/bin/sh\ntimeout 2 $REAL sleep 300\necho done"},
       {"unseen-server", "#!/bin/sh\nPATH=/usr/bin:/bin\n" + server + "kill $!; wait $!\nexit 0"},
       {"bad-wrapped",
        "#!/bin/bash\nf() { PATH=/usr/bin; timeout 60 srun -n99 true 2>/dev/null; }; f\necho done"},
       {"bad-verbose", "#!/bin/bash\nset -v\nPATH=/usr/bin\nsrun -n99 true 2>/dev/null\necho done"},
       {"bad-in-file", "#!/bin/sh\n$REAL -n99 true >step.log 2>&1\necho done"},
       {"bad-too-many-nodes",
        "#!/bin/sh\npython3 -c \"import os; os.system('$REAL -N9 true 2>/dev/null')\""},
       {"bad-killed-before-stop", R"(#!/bin/bash
#SBATCH -N2
srun bash -c '[ $SLURM_PROCID = 0 ] || kill -9 $$; exec sleep 300' &
until grep -q 'task 1: Killed' ../log; do sleep 0.1; done
kill $!)"},
       {"bad-sh-quiet", "#!/bin/sh -u\n$REAL -n99 true 2>/dev/null\necho done"},
       {"bad-env", "#!/bin/bash\nenv A=1 $REAL -n99 true 2>/dev/null\necho done"},
       {"bad-aborted", "#!/bin/sh\necho 'srun: error: Timed out waiting for job step to complete'"},
       {"bad-env-path", "#!/bin/bash\nenv PATH=/usr/bin srun -n99 true 2>/dev/null\necho done"},
       {"bad-nested",
        "#!/bin/sh\nS=$REAL\ntimeout -k 5 60 nice $S -n99 true 2>/dev/null\necho done"},
       {"wrapped", R"sh(#!/bin/sh -e
[ "$(timeout 60 echo $REAL)" = "$(echo $REAL)" ]
[ "$(env A=b $REAL printenv A)" = b ]
[ $# = 0 ]; grep -q 'my own text' "$0"
nohup $REAL sh -c 'touch ready; exec sleep 300' &
until [ -e ready ]; do sleep 0.1; done
kill $!; wait $! || true)sh"},
       {"bad-posix", "#!/bin/bash --posix\nPATH=/usr/bin\nsrun -n99 true 2>/dev/null\necho done"},
       {"posix", "#!/bin/bash --posix\nset -e\nsrun true\nshopt -qo posix"},
       {"bad-left-crashed", R"(#!/bin/bash
#SBATCH --ntasks=2
srun sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 300; touch ready; exit 3' 2>/dev/null &
until [ -e ready ]; do sleep 0.1; done)"},
       {"left-running", "#!/bin/bash\ntimeout 1h " + server},
       {"found",
        "#!/bin/bash -e\ntest -x $(command -v srun)\n$(dirname $(which srun))/sinfo\necho a b; "
        "test $_ = b"},
       {"bad-more-nodes", "#!/bin/bash\nsrun -N9 true\necho done"},
       {"bad-left-segv", R"(#!/bin/bash
#SBATCH --ntasks=2
srun sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 300; touch ready; kill -SEGV $$' 2>/dev/null &
until [ -e ready ]; do sleep 0.1; done)"},
       {"retry-last", "#!/bin/bash\nsrun false || srun true"},
       {"server", "#!/bin/sh\n" + server + "srun --overlap true\nkill $!; wait $!\nexit 0"},
       {"server-last", "#!/bin/bash\n" + server + "srun --overlap true\nkill %1; wait $!\nexit 0"},
       {"monitor", "#!/bin/bash\ntimeout 1h " + server + "kill $!; wait $!\nexit 0"},
       {"own-function",
        "#!/bin/bash\nsrun() { command srun -l \"$@\"; }\nexport -f srun\n"
        "bash -c 'srun echo a' | grep '0: a'"}})));
}

// srun exits with 0 when the connection to a node breaks after the other nodes' tasks have ended.
const std::string loses_a_node = R"(#!/bin/bash
#SBATCH --nodes=2
{ until [ -e stopped ]; do sleep 0.1; done; echo unread; sleep 1; touch sent; } |
  srun sh -c '[ $SLURM_PROCID = 1 ] && exec touch done
    until [ -e done ]; do sleep 0.1; done; sleep 3
    kill -STOP $PPID; touch stopped
    until [ -e sent ]; do sleep 0.1; done; kill -KILL $PPID' 2>/dev/null
echo "srun returned $?")";

/// A Python driver that runs `first` as a step, and then starts a server and stops it. It throws
/// srun's messages away.
std::string python_stops_a_server(const std::string& first, const std::string& how = "terminate",
                                  const std::string& option = "--ntasks=1") {
  return fmt::format(R"(#!/usr/bin/python3
import subprocess as s
srun = ['$REAL', '{}', 'sh', '-c']
s.run(srun + ['{}'], capture_output=True)
server = s.Popen(srun + ['echo up; exec sleep 200'], stdout=s.PIPE, stderr=s.DEVNULL)
server.stdout.readline(); server.{}(); server.wait(timeout=100)
s.run(srun[:1] + ['--immediate=60', 'true'], check=True))",
                     option, first, how);
}

int slurm_year(const Site& site) {
  return std::stoi(site.sh("sinfo -V | grep -oE '[0-9]+' | head -n 1"));
}

/// The name of a job that sends SIGTERM to a direct call and discards its messages. From Slurm
/// 26.05 on, that cannot be told from a crash.
std::string unheard_stop(const Site& site, const std::string& name) {
  return slurm_year(site) < 26 ? name : "bad-" + name;
}

TEST(ScriptJobs, CannotHideARefusalByAvoidingTheHooks) {
  const Site site({"--slurm-conf", "AuthInfo=cred_expire=60"});
  const std::string sh =
      "#!/bin/sh -e\nS=$REAL; E=\"SLURM_JOB_ID=$SLURM_JOB_ID SLURM_CONF=$HPCLAUNCH_SITE_CONF\"\n";
  const std::string refused = " -n99 true 2>/dev/null || true";
  const std::string own_conf = "cat $SLURM_CONF >own.conf; SLURM_CONF=$PWD/own.conf $S";
  const std::string too_wide = "$S --job-name wide -N3 true 2>/dev/null || true";
  write_file(site.dir() / "driver.py",
             text::replace_all(python_calls("'--overlap true', '--overlap -n99 true'"), "$REAL",
                               site.sh("command -v srun")));
  write_file(site.dir() / "asks.sub", "#!/bin/sh -e\nS=$(command -pv srun)\n$S -N3 true\n");
  write_file(site.dir() / "modules.sh",
             "module() { export SLURM_CONF=$HPCLAUNCH_SITE_CONF PATH=/usr/bin:$PATH; return; }\n");
  const auto in_function = [&](const std::string& before, const std::string& body) {
    return "#!/bin/bash\n" + before + "\nmain() {\n  " + body + refused + "\n}\nmain";
  };
  const auto result = site.submit(
      "defaults: {nodes: 2}\n" +
      jobs_of(
          site,
          {{"bad-env", sh + "env -i $E $S" + refused},
           {"bad-env-child", sh + "env -i $E sh -c \"$S" + refused + "\""},
           {"bad-own-conf", sh + own_conf + refused},
           {"bad-site-conf",
            "#!/bin/bash\nSLURM_CONF=$HPCLAUNCH_SITE_CONF\nsh -c '$REAL" + refused + "'"},
           {"bad-module-in-function",
            in_function(". $BOX/modules.sh", "module load slurm; timeout 60 srun")},
           {"bad-all-in-function", in_function("", ". $BOX/modules.sh; module load slurm; srun")},
           {"bad-path-in-step", sh + "srun -N1 bash -c 'PATH=/usr/bin; srun" + refused + "'"},
           {"bad-own-hooks", sh + "$S --prolog=/bin/true --epilog=none" + refused},
           {"bad-in-step", sh + "srun sh -c 'srun --overlap" + refused + "'"},
           {"bad-in-bash-step", sh + "srun -N1 env S=$S bash -c '$S --overlap" + refused + "'"},
           {"bad-in-sh-step", sh + "srun sh -c '[ $SLURM_PROCID = 0 ] || $REAL" + refused + "'"},
           {"bad-in-python-step", sh + "srun -N1 python3 $BOX/driver.py"},
           {"in-step", sh + R"sh(srun sh -c '$REAL --overlap -N1 -n1 true'
srun -N1 bash -c '$REAL --overlap true'
[ "$(BASH_ENV=own srun -N1 printenv BASH_ENV)" = own ])sh"},
           {"bad-too-wide", sh + too_wide},
           {"bad-too-wide-counting", sh + "[ $SLURM_NTASKS = 2 ]; " + too_wide},
           {"shrunk", sh + "$S -n$SLURM_NTASKS -N3 true; $S --overlap echo -N3"},
           {"bad-timed-out", sh + "timeout 5 sh -c 'srun sleep 300; true' || true"},
           {"accepted", sh + R"sh(
[ "$(stat -L -c %h "${SLURM_CONF%/*}/hpclaunch-gate")" = 0 ]  # No name that SIGKILL would leave.
[ "$(env -i -u ls A=1 /usr/bin/printenv)" = A=1 ]
env -i $E $S /bin/true; $S --prolog=/bin/true --epilog=none sleep 1
)sh" + own_conf + " true"}}) +
      "  asks: {script: asks.sub, tasks_per_node: 1}\n");
  expect_verdicts_by_name(result);
  for (const auto* name : {"bad-in-sh-step", "bad-in-python-step", "bad-too-wide"})
    EXPECT_THAT(log_of(result, name), HasSubstr("Slurm refused an srun call")) << name;
  EXPECT_THAT(log_of(result, "bad-too-wide-counting"), HasSubstr("more nodes than the job has"));
  EXPECT_THAT(result.reason("bad-own-hooks"), Not(HasSubstr(" on n")));
}

TEST(ScriptJobs, AStopDoesNotHideATaskThatHadDied) {
  const Site site({"--slurm-conf", "AuthInfo=cred_expire=60"});
  // The second task runs `second`. The script then waits until `heard` holds, and stops the step.
  const auto script = [](const std::string& srun, const std::string& second,
                         const std::string& heard, const std::string& stop) {
    return fmt::format(R"(#!/bin/bash
#SBATCH -N2
{} sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 300; touch ready; {}' &
until {}; do sleep 0.1; done
{}; wait; true)",
                       srun, second, heard, stop);
  };
  const std::string dies = "kill -9 $$";
  const std::string noted = "grep -q Killed ../steps/calls";
  const std::string direct = "2>err $(command -pv nice) $REAL";
  const std::string replays =
      "echo srun: error: n1: task 1: Exited with exit code 1 >&2; sleep 300";
  const std::string exited = "grep -qs 'exit code' ../steps/calls";
  // Slurm kills a step's processes one by one, so a shell may outlive its child and exit with 137.
  const std::string outlives = "echo srun: error: n1: task 1: Exited with exit code 1 >&2; " +
                               std::string("until [ -e stop ]; do sleep 0.1; done; exit 137");
  const std::string stops_slowly = "scancel -s INT $SLURM_JOB_ID.0; touch stop";
  const auto result = site.submit(jobs_of(
      site,
      {{"replayed", script("srun", replays, exited, "kill $!")},
       {"replayed-137", script("srun", "trap : INT; " + outlives, exited, stops_slowly)},
       {"bad-exited", script("2>/dev/null srun", "exit 1", exited, "kill $!")},
       {"bad-silent", script("&>/dev/null srun", dies, noted, "kill $!")},
       {"bad-quiet", script("srun -Q", dies, noted, "kill -9 $!")},
       {"bad-cancelled", script("2>&- srun", dies, noted, "scancel $SLURM_JOB_ID.0")},
       {"bad-direct", script(direct, dies, "grep -qs Killed err", "kill $!")},
       {"direct", script(direct, "exit 0", "[ -e ready ]", "kill $!")},
       {"one-finished", script("&>/dev/null srun -Q", "exit 0", "[ -e ready ]", "kill $!")}}));
  expect_verdicts_by_name(result);
  const std::string second = result.job("bad-silent").at("nodes").at(1);
  EXPECT_THAT(result.reason("bad-silent"), HasSubstr(" on " + second));
  EXPECT_THAT(log_of(result, "bad-exited"), HasSubstr("task 1: Exited with exit code 1"));
}

TEST(ScriptJobs, CannotHideACallThatGoesPastTheStandIn) {
  const Site site({"--slurm-conf", "AuthInfo=cred_expire=60"});
  write_program(site.dir() / "hook", "#!/bin/sh\necho \"$SLURM_SCRIPT_CONTEXT $*\" >>hooks\n");
  site.sh(
      R"(printf 'srunprolog=%s\nSrunEpilog="%s" # SrunProlog=/no\n' $PWD/hook $PWD/hook >etc/more.conf
echo include more.conf >>etc/slurm.conf)");
  const std::string sh = "#!/bin/sh\nS=$REAL\n";
  const auto result = site.submit(jobs_of(
      site,
      {{"bad-python", python_calls("'true', '-n99 true', 'true'")},
       {"bad-option", python_calls("'--no-such-option true'")},
       {"bad-own-help", python_calls("'-n99 ls --help'")},
       {"bad-python-last", python_calls("'true', '-n99 true'")},
       {"python-last", python_calls("'-n99 true', 'true'")},
       {"questions", python_calls("'-V', '-n 1 --help', '--mpi=list', '--prolog=none true'")},
       {"bad-perl", "#!/usr/bin/perl\n`$REAL -n99 true 2>&1`;"},
       {"bad-tcsh", "#!/bin/tcsh\n$REAL -n99 true >&/dev/null\necho done"},
       {"bad-zsh", "#!/bin/zsh\nPATH=/usr/bin\nsrun -n99 true 2>/dev/null\necho done"},
       {"bad-computed", sh + "$S -n99 true 2>/dev/null\necho done"},
       {"bad-default-path", "#!/bin/bash\ncommand -p srun -n99 true 2>/dev/null\necho done"},
       {"bad-module",
        "#!/bin/bash\nexport SLURM_CONF=$BOX/etc/slurm.conf PATH=/usr/bin:$PATH\n"
        "perl -e '`$REAL -n99 true 2>&1`'"},
       {"many", sh + "for n in 1 1 1 1 1 1; do $S --overlap -n$n true & done; wait"},
       {"bad-one-of-many",
        sh + "for n in 1 1 1 99 1 1; do $S --overlap -n$n true 2>/dev/null & done; wait"},
       {"bad-behind-worse", sh + R"(
srun --overlap sh -c 'trap "exit 143" TERM; echo $$ >pid; mv pid ready; while :; do sleep 0.1; done' &
until [ -e ready ]; do sleep 0.1; done
/usr/bin/env kill $(cat ready); wait; $S false 2>/dev/null; echo done)"},
       {unheard_stop(site, "python-server"), python_stops_a_server("true")},
       {"bad-killed-before-server", python_stops_a_server("kill -9 $$")},
       {"python-heard-server",
        text::replace_all(python_stops_a_server("true"), "s.DEVNULL", "None")},
       {unheard_stop(site, "python-quiet-server"),
        python_stops_a_server("true", "terminate", "--quiet")},
       {"python-kills-server", python_stops_a_server("true", "kill")},
       {"bad-killed-quietly", python_stops_a_server("kill -9 $$", "kill", "--quiet")},
       {"bad-timeout", sh + "$(command -pv timeout) 5 $S sleep 300; echo done"},
       {"bad-timeout-above", sh + "timeout 5 sh -c \"$S sleep 300; true\" 2>/dev/null; echo done"},
       // The script ends while the task's epilog still keeps Slurm from knowing how the step ended.
       {"bad-timeout-unreported", sh + R"(printf '#!/bin/sh\nsleep 5\n' >slow; chmod +x slow
timeout 1h sh -c "$S --task-epilog=$PWD/slow sh -c 'touch ready; exec sleep 300'; true" >/dev/null 2>&1 &
until [ -e ready ]; do sleep 0.1; done
kill -ALRM $!; wait; sleep 1)"},
       {"stopped-waiting", sh + R"(srun sh -c 'touch ready; exec sleep 300' &
until [ -e ready ]; do sleep 0.1; done
$S true &
until scontrol show step $SLURM_JOB_ID | grep -q PENDING; do sleep 0.1; done
sleep 1; kill $!; wait $!; exit 0)"},
       {"zsh-waits", "#!/bin/zsh -e\nsh -c 'S=$REAL; $S true; sleep 1; touch a'\nls a"},
       {"tcsh-waits", "#!/bin/tcsh -e\nsh -c 'S=$REAL; $S true; sleep 1; touch a'\nls a"},
       {"site", sh + R"sh(set -e
$S printenv SLURM_CONF | grep -x "$BOX/etc/slurm.conf"
[ "$(echo $(cat hooks))" = 'prolog_srun printenv SLURM_CONF epilog_srun printenv SLURM_CONF' ]
grep ClusterName "$SLURM_CONF" && ls "${SLURM_CONF%/*}/gres.conf")sh"},
       {"error-lost-node", loses_a_node}}));
  expect_verdicts_by_name(result);
  EXPECT_THAT(log_of(result, "bad-python"), HasSubstr("Slurm refused an srun call"));
  EXPECT_THAT(log_of(result, "error-lost-node"),
              AllOf(HasSubstr("srun returned 0"), HasSubstr("lost a node")));
}

TEST(ScriptJobs, ARequeueKeepsTheCheckpointAndHidesNoStep) {
  const Site site({"--accounting"});
  const auto twice = [](const std::string& both, const std::string& first) {
    return fmt::format(
        "#!/bin/sh\n#SBATCH --requeue\n{}\nif [ -z \"$SLURM_RESTART_COUNT\" ]; then\n{}\n"
        "scontrol requeue $SLURM_JOB_ID; sleep 60; fi\n",
        both, first);
  };
  write_file(site.dir() / "step", "0\n");
  expect_verdicts_by_name(site.submit(
      "defaults: {files: step}\n" +
      jobs_of(site, {{"checkpoint", twice("", "echo 1 >step; echo 2 >new; srun false") +
                                        "grep 1 step && cat new"},
                     {"bad-both", twice("$REAL false", "") + "echo done"},
                     {"bad-silent", twice("$REAL false 2>/dev/null", "") + "echo done"}})));
}

TEST(ScriptJobs, UnderStepmgrAccountingDecides) {
  // Slurm has stepmgr from 24.05 on. Before that, its variable and its lack of a worst step are
  // emulated.
  const Site site({"--accounting", "--slurm-conf", "SlurmctldParameters=enable_stepmgr",
                   "--slurm-conf", "PrologFlags=Contain"});
  if (slurm_year(site) < 24) {
    site.wrap(
        "squeue",
        R"(real "$@" | sed -E 's/(<[A-Z]+\/)[0-9:]+>/\10>/; s/^(([^|]*\|~\|){7})[0-9:]+/\10/')");
    site.wrap("sbatch", R"(SLURM_STEPMGR=n1 real "$@")");
  }
  site.wrap("sacct", R"([[ $SLURM_JOB_NAME != *bad-unaccounted* ]] && real "$@")");
  site.configure(
      "job_setup",
      "['export PATH=/usr/bin:$PATH SLURM_CONF=$BOX/etc/slurm.conf BASH_ENV=/dev/null']");
  // With the set-up above, every way to hide a step at once.
  const auto hides = [](const std::string& call) {
    return "#!/bin/bash -l\nPATH=/usr/bin:/bin\n" + requeue_once + "\nperl -e '`$REAL " + call +
           " 2>&1`'";
  };
  const auto in_perl = [real = site.sh("command -v srun")](const std::string& before,
                                                           const std::string& arguments) {
    return fmt::format("perl -e '`{} {} {} 2>&1`'", before, real, arguments);
  };
  const std::string site_conf = "SLURM_CONF=" + site.sh("echo $SLURM_CONF");
  const std::string nested = in_perl("", "--overlap false");
  write_program(site.dir() / "epilog", "#!/bin/bash\necho \"$*\" >>epilogs\n");
  const auto result = site.submit(
      jobs_of(site,
              {{"bad", "#!/bin/sh\n$REAL false 2>/dev/null\necho after"},
               {"bad-unaccounted-site-conf", "#!/bin/sh\n" + in_perl(site_conf, "false")},
               {"bad-unaccounted-own-epilog", "#!/bin/sh\n" + in_perl("", "--epilog=none false")},
               {"bad-unaccounted-in-task",
                "#!/bin/sh\ncat >task <<'END'\n" + nested + "\nEND\nsrun sh task"},
               {"bad-unaccounted-filtered", R"(#!/usr/bin/python3
import os, subprocess
kept = {name: value for name, value in os.environ.items() if name.startswith('SLURM_')}
kept['SLURM_CONF'] = os.environ['HPCLAUNCH_SITE_CONF']
subprocess.run('$REAL /bin/false; exit 0', shell=True, env=kept, capture_output=True))"},
               {"own-epilog", R"sh(#!/bin/bash -e
printf '#!/bin/sh\n[ -z "$SLURM_EPILOG" ]' >sbatch; chmod +x sbatch
PATH=${HPCLAUNCH_STAND_IN%/*}:$PWD sbatch
export SLURM_EPILOG=$BOX/epilog
srun echo 1; bash -c 'srun echo 2; perl -e "system qw($REAL echo 3)"'
[ "$(echo $(cat epilogs))" = 'echo 1 echo 2 echo 3' ])sh"},
               {"bad-killed-before-kill", python_stops_a_server("kill -9 $$", "kill")},
               {"python-kills-server", python_stops_a_server("true", "kill")},
               {"bad-killed-beside-cancelled", "#!/bin/bash\n" + server + R"(
srun --overlap sh -c 'touch second; until [ -e cancelled ]; do sleep 0.1; done; kill -9 $$' &
until [ -e second ]; do sleep 0.1; done
scancel $SLURM_JOB_ID.0; touch cancelled; wait)"},
               {"bad-all-ways-failed", hides("false")},
               {"bad-unaccounted", "#!/bin/sh\nperl -e '`$REAL false 2>&1`'"},
               {"bad-all-ways-refused", hides("-n99 true")},
               {"all-ways", hides("true")},
               {unheard_stop(site, "python-server"), python_stops_a_server("true")},
               {"bad-killed-before-server", python_stops_a_server("kill -9 $$")},
               {"good", "#!/bin/sh\n$REAL true\n" + server + "kill $!; wait; true"}}) +
      fmt::format("  bad-unaccounted-command: {{command: {0}}}\n"
                  "  bad-unaccounted-after: {{script: good.sub, after: {0}}}\n",
                  Json(nested).dump()));
  expect_verdicts_by_name(result);
  EXPECT_EQ(site.sh("grep -L failed_srun=1 runs/*/jobs/bad-unaccounted*/1/end || true"), "")
      << "the guard must know it without accounting";
}

TEST(Evidence, ALogStaysWholeOrTheJobDoesNotPass) {
  const Site site;
  const auto result = site.submit(
      "defaults: {must_not_match: ERROR}\n" +
      jobs_of(
          site,
          {{"bad-stderr", "#!/bin/bash\nsrun echo ERROR\necho finished >/dev/stderr"},
           {"bad-filtered",
            "#!/bin/bash\nexec > >(while read -r l; do sleep 0.1; echo $l; done)\nsleep 300 &\nseq "
            "40; echo ERROR"},
           {"bad-truncated",
            "#!/bin/bash\necho ERROR\nuntil grep -q ERR ../log; do sleep 0.1; done\n: >../log"}}) +
      R"(
  bad-ctest: {command: [mkdir b, ctest --test-dir b]}
  bad-ctest-bare: {command: ctest}
  ctest-allowed: {command: [mkdir b, ctest --test-dir b --no-tests=ignore]}
)");
  expect_verdicts_by_name(result);
  EXPECT_EQ(log_of(result, "bad-stderr"), "ERROR\nfinished\n");
  EXPECT_THAT(result.reason("bad-truncated"), HasSubstr("truncated its own log"));
  EXPECT_THAT(result.reason("bad-ctest"), HasSubstr("ctest found no tests"));
}

TEST(Evidence, LinesLostToAFullDiskAreAnError) {
  const TempDir folder;
  write_file(folder / "suite.yaml", R"(
jobs:
  train:
    must_not_match: ERROR
    command: |
      head -c 8M /dev/zero >checkpoint || true
      seq 20000; echo ERROR
      sleep 2; rm checkpoint
)");
  // The nodes must see the small disk, so the whole sandbox lives in its mount namespace.
  const auto result =
      Process({"unshare", "--mount", geteuid() == 0 ? "--mount" : "--map-current-user",
               "--keep-caps", "bash", "-c", R"(
cd "$1" && mkdir disk && mount -t tmpfs -o size=2m none disk && "$0" sandbox up box --nodes 1 || exit 99
trap '"$0" sandbox down box' EXIT
sed -i "s|^run_dir:.*|run_dir: $1/disk|" box/cluster.yaml
"$0" submit suite.yaml -c box/cluster.yaml)",
               cli_path(), folder.path()})
          .finish();
  EXPECT_EQ(result.code, 3) << result;
  EXPECT_THAT(result.out, HasSubstr("No space left on device"));
}

TEST(Evidence, TheTestFilesThatAJobWroteDecide) {
  const Site site;
  const std::string failing = "<testsuite><testcase name='old'><failure/></testcase></testsuite>";
  write_file(site.dir() / "work/old.xml", failing);
  write_file(site.dir() / "again/u.xml", failing);
  const auto junit = site.dir() / "junit.xml";
  const auto result = site.submit(R"(
defaults: {artifacts: "**/*.xml"}
jobs:
  bad-case:
    command: mkdir out; echo '<testsuite><testcase name="b"><failure message="boom"/></testcase></testsuite>' >'out/a b.xml'
  bad-cut: {command: echo '<testsuite><testcase name="a"/><testca' >u.xml}
  bad-wide: {command: "echo '<testsuite><testcase name=\"w\"><error/></testcase></testsuite>' | iconv -t UTF-16 >u.xml"}
  bad-again: {workdir: $BOX/again, command: cp -p u.xml v && cat v >u.xml}
  stale: {workdir: $BOX/work, command: echo '<testsuite><testcase name="fresh"/></testsuite>' >new.xml}
  coverage: {command: echo '<coverage/>' >c.xml}
)",
                                  {"--junit", junit, "--artifacts", site.dir() / "artifacts"});
  expect_verdicts_by_name(result);
  EXPECT_THAT(result.reason("bad-case"), HasSubstr("boom"));
  EXPECT_THAT(read_file(junit), AllOf(HasSubstr("\"fresh\""), Not(HasSubstr("old.xml"))));
  EXPECT_THAT(read_file(junit), Not(testing::ContainsRegex("classname=\"stale[^>]*name=\"old\"")));
  EXPECT_FALSE(std::filesystem::exists(site.dir() / "artifacts/stale/old.xml"));
}

TEST(Secrets, ArriveWhateverIsExportedAndReachNoLogOrReport) {
  const Site site;
  const auto junit = site.dir() / "junit.xml";
  const auto result = site.submit(
      "defaults: {secrets: TOKEN}\n" +
          jobs_of(site, {{"none", "#!/bin/bash\n#SBATCH --export=NONE\ntest -n \"$TOKEN\""},
                         {"listed",
                          "#!/bin/bash\n#SBATCH --export=A=1\ntest -n \"$TOKEN\" -a \"$A\" = 1"}}) +
          R"(
  bad-junit:
    command: echo "<testsuite><testcase name='login'><failure message='401 for ${TOKEN/&/\&amp;}'/></testcase></testsuite>" >u.xml
    artifacts: u.xml
  bad-label: {srun: --label, nodes: 2, command: 'printf "%01015d%s\n" 0 "$TOKEN"; exit 1'}
  bad-shortened: {command: 'echo "${TOKEN:0:8}...${TOKEN: -7}"; exit 1'}
  bad-colour: {command: 'echo "key=$TOKEN" | grep --color=always 1111; exit 1'}
)",
      {"--junit", junit, "--artifacts", site.dir() / "artifacts"}, {"TOKEN=tokAAAA1111&qzqzq"});
  expect_verdicts_by_name(result);
  for (const auto& shown :
       {read_file(junit), result.out, result.report.dump(), log_of(result, "bad-label"),
        log_of(result, "bad-shortened"), log_of(result, "bad-colour"),
        read_file(site.dir() / "artifacts/bad-junit/u.xml")}) {
    EXPECT_THAT(shown,
                AllOf(HasSubstr("[MASKED]"), Not(HasSubstr("tokAAAA")), Not(HasSubstr("qzqzq"))));
  }
}

TEST(Secrets, ALocalLauncherHandsOnOnlyThoseThatAJobAsksFor) {
  const Site site;
  site.configure("ssh", "");
  site.configure("ssh_config", "");
  const auto suite = site.suite(R"(
jobs:
  plain: {command: 'env >$BOX/seen'}
  other: {command: "true", secrets: LICENCE}
)");
  site.sh(
      fmt::format("LICENCE=qzqz1 CI_JOB_TOKEN=qzqz2 KEPT=yes {} submit {} -j plain -c cluster.yaml",
                  cli_path(), suite));
  EXPECT_THAT(read_file(site.dir() / "seen"), AllOf(HasSubstr("KEPT=yes"), Not(HasSubstr("qzqz"))));
}

}  // namespace
}  // namespace hpclaunch::test
