#!/usr/bin/env bash
# Runs check-nodes on a sandbox of 8 nodes, clean and with each drill: see docs/check-nodes.md.
#   tools/sandbox/private-network.sh tools/bench/nodes.sh BIN_DIR [CLEAN_RUNS]
set -euo pipefail
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
box=$(mktemp -d)
trap 'hpclaunch sandbox down "$box"; rm -rf "$box"' EXIT
hpclaunch sandbox up "$box" --nodes 8 2>/dev/null

# check TITLE [DRILL]...: prints a line of what was found.
check() {
  local drills=("${@:2}")
  hpclaunch check-nodes --cluster "$box/cluster.yaml" --quiet --json "$box/nodes.json" \
    "${drills[@]/#/--inject=}" >/dev/null || true
  jq -r --arg title "$1" --arg load "$(cut -d ' ' -f 1 /proc/loadavg)" '
    [.nodes[] | select(.verdict != "healthy") | "\(.name) \(.verdict)"] as $found
    | "\($title): exit \(.exit_code), \($found), \(.rounds | length) rounds, "
      + "\([.rounds[].elapsed_seconds] | add) s, load \($load)"' "$box/nodes.json"
}

for ((run = 1; run <= ${2:-20}; run++)); do check "clean $run"; done
check slow slow:node=n2
check corrupt corrupt:node=n5
check hang hang:node=n7
check together slow:node=n2 corrupt:node=n5 hang:node=n7
