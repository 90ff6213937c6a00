#!/usr/bin/env bash
# try-aarch64.sh WORK: runs the aarch64 programs that build.sh left in WORK under qemu-user.
# The launcher of each package must pass the quick start's suite, on a sandbox of the .deb's programs.
# The CPU kernels must give the checksums of the .deb's.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
readonly TOOLS=${here%/tools/packages}/build
work=$(realpath "$1")
native=$work/build-debian/bin
qemu=(qemu-aarch64 -L "$TOOLS/aarch64-debian")
emulated=("${qemu[@]}" "$work/build-aarch64-mpi/hpclaunch-workload")
scratch=$(mktemp -d)
trap '[[ ! -e $scratch/box ]] || "$native/hpclaunch" sandbox down "$scratch/box"; rm -rf "$scratch"' EXIT

export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo

# checksum RANKS COMMAND...: fails unless the run passes, and has a checksum.
checksum() {
  mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$1" "${@:2}" --backend mpi --timeout 10m \
    --json "$scratch/result.json" </dev/null >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && return 1; }
  jq -er 'select(.verdict == "passed") | .checksum' "$scratch/result.json"
}

# The prebuilt program has no CPU back end. It must start on the oldest glibc that it claims.
qemu-aarch64 -L "$TOOLS/aarch64-toolchain/aarch64-conda-linux-gnu/sysroot" \
  "$work"/packages/hpclaunch-workload-*-aarch64 --version

mkdir "$scratch/tarball"
tar -C "$scratch/tarball" --strip-components=1 -xf "$work"/packages/*aarch64.tar.gz
rpm --install --nodeps --ignorearch --dbpath "$scratch/database" --prefix "$scratch/rpm" "$work"/packages/*aarch64.rpm
"$TOOLS/release-venv/bin/uv" pip install --quiet --offline --no-cache --python "$TOOLS/release-venv/bin/python" \
  --python-platform aarch64-manylinux_2_34 --prefix "$scratch/wheel" "$work"/packages/*aarch64.whl
"$native/hpclaunch" sandbox up "$scratch/box"
for prefix in "$scratch"/{tarball,rpm,wheel}; do
  "${qemu[@]}" "$prefix/bin/hpclaunch" submit "$prefix/share/doc/hpclaunch/examples/nightly.yaml" \
    --cluster "$scratch/box/cluster.yaml"
done

while read -ra flags; do
  flags=(embedding --tables 4 --rows 2000 --pooling 5 --batch 128 --steps 3 "${flags[@]}")
  expected=$(checksum 1 "$native/hpclaunch-workload" "${flags[@]}")
  found=$(checksum 2 "${emulated[@]}" "${flags[@]}")
  echo "${flags[*]:11}: $expected here, $found on aarch64"
  [[ $found == "$expected" ]]
done <<'END'
--dim 64 --optimizer sgd --dtype f32
--dim 20 --optimizer adagrad --dtype f16 --combiner mean --sharding row
--dim 128 --optimizer rowwise-adagrad --dtype bf16 --keys zipf:1.05 --sharding column
--dim 7 --optimizer adagrad --dtype f32 --keys zipf:1.05 --sharding replicated --threads 2
END
