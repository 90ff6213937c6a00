#!/usr/bin/env bash
# Measures `render` against ReFrame's dry run of as many jobs: see docs/performance.md.
#   tools/bench/render.sh BIN_DIR [REFRAME]
# BIN_DIR holds a release build, and REFRAME is the program of PyPI's reframe-hpc. Needs GNU time.
set -euo pipefail
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
reframe=${2:+$(realpath -s "$2")}
# shellcheck source-path=SCRIPTDIR source=timing.sh
source "$(dirname "$0")/timing.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Written out one by one, which is more to read than a matrix.
write_suite() {
  local i
  echo 'jobs:'
  echo '  .base: {nodes: 2, tasks_per_node: 8, walltime: 15m, account: research}'
  for ((i = 0; i < $1; i++)); do
    printf '  job%d:\n    extends: .base\n    command: echo %d\n    variables: {INDEX: %d}\n' "$i" "$i" "$i"
  done
}

write_reframe_files() {
  cat >settings.py <<'END'
site_configuration = {
    "systems": [{"name": "bench", "hostnames": [".*"], "partitions": [
        {"name": "batch", "scheduler": "slurm", "launcher": "srun", "max_jobs": 1000,
         "access": ["--account=research"], "environs": ["builtin"]}]}],
}
END
  cat >checks.py <<'END'
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Job(rfm.RunOnlyRegressionTest):
    index = parameter(range(1000))
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "echo"
    num_tasks = 16
    num_tasks_per_node = 8
    time_limit = "15m"
    sanity_patterns = sn.assert_true(1)

    @run_after("init")
    def set_index(self):
        self.executable_opts = [str(self.index)]
        self.env_vars = {"INDEX": str(self.index)}
END
}

render() { hpclaunch render "$1.yaml" --out "out.$1.$2"; }

write_suite 1000 >1000.yaml
write_suite 10000 >10000.yaml
small=() large=()
for round in 1 2 3 4 5; do
  small+=("$(seconds_of render 1000 "$round")")
  large+=("$(seconds_of render 10000 "$round")")
done
print_ratio render "10,000 jobs" "$(median "${large[@]}")" "1,000 jobs" "$(median "${small[@]}")"
command time -f "render 10,000 jobs: %M KB" hpclaunch render 10000.yaml --out out --json out.json >/dev/null

if [[ -n $reframe ]]; then
  write_reframe_files
  theirs=$(HOME=$scratch seconds_of "$reframe" -C settings.py -c checks.py --dry-run)
  (($(find stage -name 'rfm_job.sh' | wc -l) == 1000))
  print_ratio "1,000 jobs" ReFrame "$theirs" hpclaunch "$(median "${small[@]}")"
fi
