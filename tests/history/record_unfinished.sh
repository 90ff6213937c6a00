#!/usr/bin/env bash
# Stores unfinished runs and node checks with a release, for tests/e2e/upgrade_test.cpp to bring to
# their end in all later ones.
#   tools/sandbox/private-network.sh tests/history/record_unfinished.sh BIN_DIR
# No plan may hold a path of this sandbox, since the test opens the runs in another. So the workload
# is found on PATH, and jobs reach the sandbox through HOME.
set -euo pipefail
releases=$(realpath "$(dirname "$0")")/releases/unfinished
box=$(mktemp -d)
bin=$(mktemp -d)
cp "${1:?give the folder that holds hpclaunch}"/hpclaunch{,-workload} "$bin"
PATH=$bin:$PATH
trap 'hpclaunch sandbox down "$box"; rm -rf "$box" "$bin"' EXIT
version=$(hpclaunch --version)
archive=$releases/${version##* }.tar.gz
[[ ! -e $archive ]] || { echo "$archive exists, and is never changed" >&2 && exit 2; }
hpclaunch sandbox up "$box" 2>/dev/null
cd "$box"
# shellcheck source=/dev/null
. ./env
mkdir -p home/bin suites
ln -s "$bin/hpclaunch-workload" home/bin
sed -i '/^workload_dir:/d' cluster.yaml

echo 'from a file' >suites/input.txt
cat >suites/job.sub <<'END'
#!/bin/bash
#SBATCH --nodes=2
#SBATCH --time=5
srun echo step ran
echo script >>~/ran
END
cat >suites/pipeline.yaml <<'END'
name: pipeline
jobs:
  build:
    command: echo build >>~/ran; until [ -e ~/go ]; do sleep 0.1; done; echo built >product
  script: {script: job.sub, must_match: step ran}
  list:
    command: [echo list >>~/ran, cat input.txt, "echo 'loss: 1.5'"]
    files: [input.txt]
    must_match: from a file
    metrics: {loss: 'loss: ([0-9.]+)'}
    expect: {loss: {max: 2}}
  use: {needs: build, command: 'echo use >>~/ran; grep built $HPCLAUNCH_OUTPUT_OF_build/product'}
  allreduce: {nodes: 2, workload: allreduce, options: {sizes: 8, iterations: 3}}
END
cat >suites/nightly.yaml <<'END'
name: nightly
jobs:
  train:
    command: echo "rate $RATE"
    metrics: {rate: {regex: 'rate (.*)', kind: speed}}
    expect: {rate: {baseline: history}}
  steps: {script: job.sub}
  broken: {command: echo it broke; exit 1}
  allreduce: {nodes: 2, workload: allreduce, options: {sizes: 8, iterations: 3}}
END
cat >suites/lost.yaml <<'END'
name: lost
jobs:
  running: {command: touch ~/running; sleep 600}
  pending: {command: 'true', sbatch: [--begin=now+1hour]}
END
cat >suites/training.yaml <<'END'
name: training
jobs:
  curve:
    command: for step in 1 2 3; do echo "step $step loss $((step == 2 ?LOSS:9))"; done
    metrics: {loss: 'step (?P<step>\d+) loss (?P<value>\S+)'}
    expect: {loss: {golden: loss.json, tolerance: 1%}}
  packed: {matrix: {code: [0, 1]}, command: exit $code, pack: short}
  array: {command: exit $SLURM_ARRAY_TASK_ID, sbatch: [--array=0-1]}
  staged: {before: 'true', command: 'true', after: 'false'}
  later: {needs: packed/code=0, command: 'true'}
END

await() { until "$@"; do sleep 0.1; done; }
queue_is_empty() { [[ -z $(squeue -h) ]]; }
crash() { kill -KILL "$1" && { wait "$1" || true; }; }
night() { hpclaunch submit suites/nightly.yaml -c cluster.yaml --commit c1 --run "$@"; }
check=(hpclaunch check-nodes -c cluster.yaml --option rows=1000 --option batch=64
  --option sizes=64KiB --option iterations=5 --inject corrupt:node=n2)

# A baseline from an acceptance and a later night, and then a night that nobody judged.
night accepted --var RATE=100 --job train
hpclaunch accept accepted --job train -c cluster.yaml
night finished --var RATE=102 || (($? == 1))
night unjudged --var RATE=80 --detach
await queue_is_empty

# A golden curve, and then an unjudged run of plan schema 3, with a job that is not yet submitted.
training=(hpclaunch submit suites/training.yaml -c cluster.yaml --commit c1 --run)
"${training[@]}" golden --job curve --var LOSS=5 || (($? == 1))
(cd suites && hpclaunch accept golden -c ../cluster.yaml)
"${training[@]}" training --var LOSS=6 --detach
await queue_is_empty

# The launcher dies while the first job runs, and before it has submitted the others.
{ cat cluster.yaml && echo 'max_jobs: 1'; } >one-at-a-time.yaml
rm home/ran
hpclaunch submit suites/pipeline.yaml -c one-at-a-time.yaml --commit c1 --run unsubmitted &
await test -e home/ran
crash $!
touch home/go
await queue_is_empty

"${check[@]}" --run finished-check --json suites/finished-check.json || (($? == 1))
"${check[@]}" --run unfinished-check &
await compgen -G 'runs/unfinished-check-round2/jobs/*/1/started'
crash $!
await queue_is_empty
"${check[@]::${#check[@]}-2}" --json suites/node-baseline.json --run baseline-check

# The cluster goes down under these jobs, and comes back with no memory of them.
hpclaunch submit suites/lost.yaml -c cluster.yaml --commit c1 --run lost --detach
await test -e home/running
mkdir -p "$releases"
# Each run has its own copy of the guard, which gzip would not notice.
hardlink --quiet --content runs/*/guard
tar -czf "$archive" --owner=0 --group=0 --numeric-owner runs suites
