#!/usr/bin/env bash
# Runs the end-to-end tests in a Debian 13 root, with its compiler, libssh, Open MPI 5 and Slurm 24.11, and with
# stepmgr and topology/block on. Arguments go to ctest. The root is kept for the next run. See docs/systems.md.
set -euo pipefail
readonly BUILD=build/e2e SLURM_LINES='SlurmctldParameters=enable_stepmgr;TopologyPlugin=topology/block'

if [[ ${1:-} != --inside ]]; then
  # shellcheck source-path=SCRIPTDIR source=root.sh
  source "$(dirname "$0")/root.sh"
  root=$roots/trixie-root
  [[ -d $root ]] || make_root trixie "$root"
  in_root "$root" root tests/systems/debian13.sh --inside "$@"
  exit
fi

tools/setup.sh e2e
# With the quick start's flags, so that ccache serves both.
cmake -S . -B "$BUILD" -G Ninja --log-level=WARNING -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DHPCLAUNCH_CUDA=OFF
ninja -C "$BUILD" -j "$(nproc)" e2e_test
/usr/sbin/slurmd -V
export HPCLAUNCH_TEST_SLURM_LINES=${HPCLAUNCH_TEST_SLURM_LINES-$SLURM_LINES}
tools/sandbox/private-network.sh ctest --test-dir "$BUILD/tests/e2e" --output-on-failure --no-tests=error \
  --parallel "$(($(nproc) * 3))" "${@:2}"
