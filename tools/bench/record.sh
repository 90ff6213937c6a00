#!/usr/bin/env bash
# Measures `hpclaunch nodes` on 4,096 invented nodes with a year of nightly checks and of jobs.
#   tools/bench/record.sh BIN_DIR RECORD_SIMULATION
# BIN_DIR holds a release build. Scripts stand in for Slurm's commands, so their own time is left out.
set -euo pipefail
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
simulation=$(realpath "${2:?give the program record_simulation}")
here=$(realpath "$(dirname "$0")")
box=$(mktemp -d)
trap 'rm -rf "$box"' EXIT
# shellcheck source-path=SCRIPTDIR source=timing.sh
source "$here/timing.sh"
cd "$box"
mkdir bin days
"$simulation" rows | awk -F '|' '{ print >("days/" int($3 / 86400)) }'
seq -f '~node|n%g|h|idle|224|2000000|gpu:h100:8|x|batch|up|1|1|none' 0 4095 >nodes
echo "exec cat $box/nodes" >bin/sinfo
touch bin/{sbatch,squeue,scontrol,sacctmgr}
cat >bin/sacct <<EOF
for word; do [[ \$word != --*=* ]] || declare "\${word#--}"; done
cd $box/days
cat \$(seq \$((\$(date -d "\$starttime" +%s) / 86400)) \$((\$(date -d "\$endtime" +%s) / 86400))) 2>/dev/null |
  sed "s/|/\$delimiter/g"
EOF
chmod +x bin/*
echo "{name: east, run_dir: $box/runs, login_setup: ['PATH=$box/bin:\$PATH']}" >east.yaml

# add_check DAYS_AGO NODES: each node has 8 GPUs and 8 NICs, and 8 metrics.
add_check() {
  mkdir -p "runs/.checks/night$1"
  echo '{}' >"runs/.checks/night$1/check.json"
  awk -v run="night$1" -v nodes="$2" -v seed="$1" -v created="$(date -ud "$1 days ago" +%FT%TZ)" '
    function metrics(first, last, text) {
      for (; first <= last; first++) text = text sprintf(",\"m%d\":%.15g", first, 100 + rand())
      return "\"metrics\":{" substr(text, 2) "}"
    }
    BEGIN {
      srand(seed)
      printf "{\"schema\":1,\"run\":\"%s\",\"cluster\":\"east\",\"created\":\"%s\",\"injected\":[],", run, created
      printf "\"notes\":[],\"fabric\":[],\"rounds\":[],\"tests\":[],"
      printf "\"types\":[{\"name\":\"t\",\"method\":\"m\",%s}],\"nodes\":[", metrics(1, 8)
      for (p = 0; p < 16; p++) counters = counters sprintf(",\"part %d\":{%s}", p, p % 8 ? "" : "\"errors\":3")
      for (n = 0; n < nodes; n++)
        printf "%s{\"name\":\"n%d\",\"verdict\":\"healthy\",\"reason\":\"\",\"type\":\"t\",%s,%s,\"counters\":{%s}}",
          n ? "," : "", n, "\"switch\":\"\",\"gpu\":\"\",\"tests\":[]", metrics(1, 5), substr(counters, 2)
      printf "],\"parts\":["
      for (i = 0; i < 16 * nodes; i++)
        printf "%s{\"node\":\"n%d\",\"name\":\"part %d\",\"serial\":\"16500%08d\",\"bus_id\":\"\",\"facts\":{},%s}",
          i ? "," : "", i / 16, i % 16, i, i % 16 < 8 ? metrics(6, 7) : metrics(8, 8)
      print "]}"
    }' >"runs/.checks/night$1/report.json"
}

# The record keeps a node's last 8 checks and one for each 4 weeks. Only those cover all nodes here,
# which fills the cache as a whole year would, in a twentieth of the space.
for ((days = 2; days <= 365; days++)); do add_check "$days" $((days <= 9 || days % 28 == 0 ? 4096 : 1)); done

nodes() { hpclaunch nodes --cluster east.yaml "$@" || (($? == 1)); }
echo "making the cache: $(seconds_of nodes) s, $(du -sm runs/.nodes | cut -f 1) MB"
nodes --days 365 | sed -n '1p;/^From/p'
TIMEFORMAT='%2R s, with %2U s of user and %2S s of system time'
for form in '' n17 '--json out' '--html out' '--prometheus out'; do
  times=()
  # shellcheck disable=SC2086  # A flag and its value.
  for _ in 1 2 3; do times+=("$({ time nodes $form >/dev/null; } 2>&1)"); done
  echo "nodes ${form% out}: $(median "${times[@]}")"
done
add_check 1 4096
echo "after one more check: $(seconds_of nodes) s"
