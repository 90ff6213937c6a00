#!/usr/bin/env bash
# Measures the launcher against bare Slurm on a sandbox, over SSH: see docs/performance.md.
#   tools/sandbox/private-network.sh tools/bench/launcher.sh BIN_DIR [submit|verdict|pack|follow|react|log]...
# BIN_DIR holds a release build. Needs GNU time. ROUNDS and LOG_MB make a run shorter.
set -euo pipefail
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
shift
(($# > 0)) || set -- submit verdict pack follow react log
box=$(mktemp -d)
mpi=none
trap 'hpclaunch sandbox down "$box"; rm -rf "$box"' EXIT
# shellcheck source-path=SCRIPTDIR source=timing.sh
source "$(dirname "$0")/timing.sh"

# An empty controller, the launcher's default pace, and the same --mpi as the bare jobs.
fresh_cluster() {
  [[ ! -e $box/env ]] || hpclaunch sandbox down "$box"
  rm -rf "$box/runs"
  hpclaunch sandbox up "$box" 2>/dev/null
  sed -i "/^poll_interval:/d; s/^mpi:.*/mpi: $mpi/" "$box/cluster.yaml"
  # shellcheck source=/dev/null
  source "$box/env"
  cd "$box"
  # Slurm schedules once a second, so a start at the same point of that second would favour one side.
  sleep "0.$((RANDOM % 10))"
}

# write_suite JOBS KEYS
write_suite() {
  echo "jobs: {j: {matrix: {i: [$(seq -s, "$1")]}, $2}}" >suite.yaml
}

launch() { hpclaunch submit suite.yaml --cluster cluster.yaml --quiet "$@"; }

# sbatch_loop JOBS OPTION...
sbatch_loop() {
  local i
  for ((i = 0; i < $1; i++)); do sbatch --quiet "${@:2}" bare.sub; done
}

sbatch_and_poll() {
  sbatch_loop "$@"
  while [[ -n $(squeue -h) ]]; do sleep 0.05; done
}

# The requests that the controller has had from Slurm's commands, sdiag's own left out. The nodes'
# messages do not count, since they are the same whoever submits.
count_rpcs() {
  sdiag | awk -F 'count:' '/^\tREQUEST_/ && !/_STATS_INFO|_COMPLETE/ { sum += $2 } END { print sum + 0 }'
}

# compare TITLE JOBS KEYS LAUNCH_FLAG BARE_COMMAND...: interleaved, each on a fresh cluster.
compare() {
  local round before bare=() ours=() bare_rpcs=() our_rpcs=()
  for ((round = 0; round < ${ROUNDS:-9}; round++)); do
    fresh_cluster
    printf '#!/bin/bash\nsrun --mpi=%s true\n' "$mpi" >bare.sub
    before=$(count_rpcs)
    bare+=("$(seconds_of "${@:5}")") bare_rpcs+=($(($(count_rpcs) - before)))
    fresh_cluster
    write_suite "$2" "$3"
    before=$(count_rpcs)
    ours+=("$(seconds_of launch ${4:+"$4"})") our_rpcs+=($(($(count_rpcs) - before)))
  done
  print_ratio "$1" hpclaunch "$(median "${ours[@]}")" "bare Slurm" "$(median "${bare[@]}")"
  echo "  RPCs: hpclaunch $(median "${our_rpcs[@]}"), bare Slurm $(median "${bare_rpcs[@]}")"
  echo "  each round, s: hpclaunch ${ours[*]}; bare Slurm ${bare[*]}"
}

bench_submit() {
  local keys='command: "true", sbatch: --hold'
  compare "submit 300 held jobs, detached" 300 "$keys" --detach sbatch_loop 300 --hold
  compare "submit 1 held job, detached" 1 "$keys" --detach sbatch_loop 1 --hold
}

bench_verdict() {
  local mpi
  for mpi in none pmix; do
    compare "40 two-task jobs with --mpi=$mpi, start to verdict" 40 'command: "true", tasks_per_node: 2' '' \
      sbatch_and_poll 40 --nodes=1 --ntasks-per-node=2
  done
}

# srun_loop STEPS CPUS: one step after another, in one allocation.
srun_loop() {
  printf '#!/bin/bash\nfor _ in {1..%s}; do srun -n1 --exact %s; done\n' "$1" "$short_test" >bare.sub
  sbatch_and_poll 1 --mincpus="$2"
}

bench_pack() {
  local cpus short_test=${SHORT_TEST:-true}
  for cpus in 1 4; do
    compare "200 packed runs of '$short_test' with room for $cpus" 200 \
      "command: '$short_test', pack: p, sbatch: --mincpus=$cpus" '' srun_loop 200 "$cpus"
  done
}

bench_follow() {
  local jobs
  for jobs in 200 2000; do
    fresh_cluster
    write_suite "$jobs" 'command: "true"'
    command time -f "follow $jobs jobs: %e s, of which %U + %S s of CPU; %M KB" \
      hpclaunch submit suite.yaml --cluster cluster.yaml --quiet
  done
}

bench_react() {
  local launcher since
  fresh_cluster
  write_suite 1 "command: 'sleep 5; date +%s.%N >$box/ended'"
  launch
  echo "from a job's end to the launcher's exit: $(seconds_since "$(<ended)") s"

  write_suite 100 'command: sleep 600'
  hpclaunch submit suite.yaml --cluster cluster.yaml --quiet --json report.json >/dev/null &
  launcher=$!
  until (($(squeue -h | wc -l) == 100)); do sleep 0.2; done
  sleep 5
  since=$(date +%s.%N)
  kill -TERM "$launcher"
  wait "$launcher" || true
  echo "from SIGTERM to the report, 100 jobs: $(seconds_since "$since") s;" \
    "$(squeue -h -t pending,running | wc -l) still active"
}

# GNU grep stops at the first match if its output goes to /dev/null.
count_matches() { LC_ALL=C grep -cE "$1" runs/*/jobs/*/1/log | cat; }

# judge_again CLUSTER_FILE: has the launcher read the log again.
judge_again() {
  rm -f runs/*/jobs/*/1/outcome.json
  command time -o peak -f %M hpclaunch wait --cluster "$1" --quiet
}

bench_log() {
  local round megabytes=${LOG_MB:-1000} regex='records/s: ([0-9.]+)' greps=() here=() over_ssh=()
  fresh_cluster
  write_suite 1 "script: talk.sub, metrics: {rate: {regex: '$regex', reduce: median}}"
  awk 'BEGIN { while (bytes < 1e7) {
    line = sprintf("step %d of the training loop, records/s: %.1f", ++step, 20000 * rand())
    print line; bytes += length(line) + 1 } }' >lines
  echo "for _ in {1..$((megabytes / 10))}; do cat $box/lines; done" >talk.sub
  launch --detach
  while [[ -n $(squeue -h) ]]; do sleep 0.2; done
  sed '/^ssh/d' cluster.yaml >local.yaml
  for ((round = 0; round < ${ROUNDS:-5}; round++)); do
    greps+=("$(seconds_of count_matches "$regex")")
    here+=("$(seconds_of judge_again local.yaml)")
    over_ssh+=("$(seconds_of judge_again cluster.yaml)")
  done
  print_ratio "median of a metric on every line of $megabytes MB" hpclaunch "$(median "${here[@]}")" \
    "grep -c" "$(median "${greps[@]}")"
  print_ratio "the same over SSH" hpclaunch "$(median "${over_ssh[@]}")" "grep -c" "$(median "${greps[@]}")"
  echo "  the launcher's peak memory: $(<peak) KB"
}

for name; do "bench_$name"; done
echo "load average: $(cut -d ' ' -f 1 /proc/loadavg)"
