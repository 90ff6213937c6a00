#!/usr/bin/env bash
# run.sh BUILD_DIR: installs, builds the example launcher against the package, and runs the example
# suite with it on the installed program's sandbox.
set -euo pipefail
examples=$(realpath "$(dirname "$0")/../../examples")
scratch=$(mktemp -d)
trap '"$scratch/moved/bin/hpclaunch" sandbox down "$scratch/box"; rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/prefix"
cd "$scratch"
mv prefix moved
if ldd moved/bin/hpclaunch | grep -E 'libmpi|libcuda|libnccl' ||
  ldd moved/bin/hpclaunch-workload | grep -E 'libssh|libyaml-cpp|libboost'; then
  echo "a program links the other's libraries" >&2
  exit 1
fi

cmake -S "$examples/minimal-launcher" -B build -G Ninja -DCMAKE_PREFIX_PATH="$scratch/moved"
cmake --build build
moved/bin/hpclaunch sandbox up box
build/launcher "$examples/nightly.yaml" box/cluster.yaml >report.json
jq -e '[.jobs[].verdict] == ["passed", "passed"]' report.json
