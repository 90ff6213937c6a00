#!/usr/bin/env bash
# Installs what is missing, builds with sanitizers, runs every test and lints.
# Arguments go to ctest, as in: tests/run.sh -R Sandbox
set -euo pipefail
cd -P "$(dirname "$0")/.."
readonly BUILD=build/test

# A test that crashes or runs out of time cannot take its sandbox down.
clean_up() {
  find "$scratch" -name .hpclaunch-sandbox -user "$EUID" -printf '%h\0' |
    xargs -0 -r -n 1 tools/sandbox/sandbox.sh down
  rm -rf "$scratch"
}

tools/setup.sh test
if [[ -e build/cuda/installed ]]; then export CUDACXX=$PWD/build/cuda/bin/nvcc NCCL_HOME=$PWD/build/cuda; fi
# Optimised code under the sanitizers is slow to compile.
cmake -S . -B "$BUILD" -G Ninja --log-level=WARNING -DBUILD_TESTING=ON -DHPCLAUNCH_SANITIZE=ON \
  -DHPCLAUNCH_WERROR=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-O0 -g1'
cmake --build "$BUILD" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"

scratch=$(mktemp -d /tmp/hpcl-tests-XXXXXX)
trap clean_up EXIT
# Some tests run as another user.
chmod 711 "$scratch"
# Most tests spend their time waiting for Slurm, so two run on each core.
TMPDIR=$scratch tools/sandbox/private-network.sh \
  ctest --test-dir "$BUILD" --output-on-failure --no-tests=error --parallel "$(($(nproc) * 2))" "$@"

# The linter needs a compile command for each file, which a build in units does not have.
cmake -S . -B "$BUILD-lint" -G Ninja --log-level=WARNING -DBUILD_TESTING=ON -DCMAKE_UNITY_BUILD=OFF
tools/lint.sh "$BUILD-lint"
