#!/usr/bin/env bash
# Measures history over SSH on a sandbox, as the nights add up: see docs/history.md.
#   tools/sandbox/private-network.sh tools/bench/history.sh BIN_DIR
# BIN_DIR holds a release build.
set -euo pipefail
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
here=$(realpath "$(dirname "$0")")
box=$(mktemp -d)
trap 'hpclaunch sandbox down "$box"; rm -rf "$box"' EXIT
# shellcheck source-path=SCRIPTDIR source=timing.sh
source "$here/timing.sh"
hpclaunch sandbox up "$box" 2>/dev/null
cd "$box"

# write_suite EXPECTATION
write_suite() {
  echo "{name: nightly, jobs: {allreduce: {matrix: {i: [$(seq -s, 100)]}, nodes: 2,
    workload: allreduce, options: {sizes: 8..1MiB, iterations: 1}, expect: {busbw: $1}}}}"
}
write_suite '{baseline: history, tolerance: 100%}' >judged.yaml
write_suite '{min: 0}' >fixed.yaml
hpclaunch submit judged.yaml -c cluster.yaml --run real --quiet
mv runs/real real

# On a cluster too small for its jobs, a run is created with its baselines and reported with its
# trends, and Slurm adds nothing to the time.
{ cat cluster.yaml && echo 'max_nodes: 1'; } >small.yaml
tonight() { hpclaunch submit "$1" -c small.yaml --run tonight 2>/dev/null || (($? == 3)); }

# Each round finds the runs as a night does: with no summary yet of the last one.
time_tonight() {
  rm -f runs/night-1/summary
  seconds_of tonight "$1"
  [[ $1 == fixed.yaml ]] || (($(grep -c '"basis"' runs/tonight/plan.json) == 100))
  rm -r runs/tonight runs/.history/nightly/*.tonight
}

show_history() { hpclaunch history allreduce/i=50 -c cluster.yaml; }
one_login() { hpclaunch status none -c cluster.yaml 2>/dev/null || (($? == 2)); }

for nights in 30 365 3650; do
  python3 "$here/history_nights.py" real runs "$nights"
  rm -rf runs/.history
  echo "$nights nights of 100 jobs: history, making the caches, $(seconds_of show_history) s"
  [[ $(show_history) == *": $nights runs"* ]]
  time_tonight judged.yaml >/dev/null
  warm=() login=() judged=() fixed=()
  for ((round = 0; round < 9; round++)); do
    warm+=("$(seconds_of show_history)") login+=("$(seconds_of one_login)")
    judged+=("$(time_tonight judged.yaml)") fixed+=("$(time_tonight fixed.yaml)")
  done
  print_ratio "  history" warm "$(median "${warm[@]}")" "a login and one question" \
    "$(median "${login[@]}")"
  print_ratio "  tonight's run" "with baselines" "$(median "${judged[@]}")" "with fixed limits" \
    "$(median "${fixed[@]}")"
done
