#!/usr/bin/env bash
# Stores a few runs with a release, for release_test.cpp to open in all later ones.
#   tools/sandbox/private-network.sh tests/history/record_release.sh BIN_DIR
set -euo pipefail
releases=$(realpath "$(dirname "$0")")/releases
box=$(mktemp -d)
bin=$(mktemp -d)
cp "${1:?give the folder that holds hpclaunch}"/hpclaunch{,-workload} "$bin"
PATH=$bin:$PATH
trap 'hpclaunch sandbox down "$box"; rm -rf "$box" "$bin"' EXIT
hpclaunch sandbox up "$box" 2>/dev/null
cd "$box"

cat >suite.yaml <<'END'
name: nightly
jobs:
  train:
    command: echo "rate $RATE"
    metrics: {rate: {regex: 'rate (.*)', kind: speed}}
    expect: {rate: {baseline: history}}
  allreduce:
    matrix: {n: [2]}
    nodes: ${n}
    workload: allreduce
    options: {sizes: '8,64KiB', iterations: 3}
  broken: {command: echo it broke; exit 1}
  after: {command: 'true', needs: broken}
END

# night RUN RATE OPTION...: a job fails in each.
night() {
  hpclaunch submit suite.yaml -c cluster.yaml --run "$1" --commit "c-$1" --var "RATE=$2" "${@:3}" ||
    (($? == 1))
}

night first 100
hpclaunch accept first --job train -c cluster.yaml
sleep 3
hpclaunch prune --older-than 1s -c cluster.yaml
night second 102
night third 80
night fourth 80 --detach --sbatch=--hold
hpclaunch cancel fourth -c cluster.yaml
hpclaunch runs -c cluster.yaml

cp suite.yaml runs
mkdir -p "$releases"
version=$(hpclaunch --version)
# Each run has its own copy of the guard, which gzip would not notice.
hardlink --quiet --content runs/*/guard
tar -czf "$releases/${version##* }.tar.gz" --owner=0 --group=0 --numeric-owner -C runs .
