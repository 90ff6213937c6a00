#!/usr/bin/env bash
# build.sh KIND WORK: builds WORK/source in WORK/build-*, and adds the packages of that kind to
# WORK/packages. It needs `tools/setup.sh release`. CMake reads CMAKE_BUILD_TYPE and CUDAARCHS from
# the environment, which a trial can use to save time.
#
#   debian       the .deb, against this system's libraries and MPI
#   portable     the tarball, wheel and RPM, against glibc 2.28 and conda-forge's libraries
#   aarch64      the same, cross-compiled with Debian's libraries, and their workload program by itself
#   aarch64-mpi  no package: a workload program with Debian's Open MPI, for try-aarch64.sh
set -euo pipefail
here=$(dirname "$(realpath "$0")")
readonly TOOLS=${here%/tools/packages}/build
if [[ $# != 2 || ! $1 =~ ^(debian|portable|aarch64|aarch64-mpi)$ ]]; then
  echo "usage: $0 debian|portable|aarch64|aarch64-mpi WORK" >&2
  exit 2
fi
kind=$1 work=$(realpath "$2")
build=$work/build-$kind packages=$work/packages version=$(<"$work/source/kernels/VERSION")
PATH=$TOOLS/release-venv/bin:$PATH
readonly CROSS_COMPILER=$TOOLS/aarch64-toolchain/bin/aarch64-conda-linux-gnu-g++
readonly ARM_ROOT=$TOOLS/aarch64-debian
# Both builds for aarch64 compile the CPU kernels alike, so what one shows holds for the other.
cross=(-DCMAKE_SYSTEM_{NAME=Linux,PROCESSOR=aarch64} -DCMAKE_BUILD_TYPE="${CMAKE_BUILD_TYPE:-Release}"
  -DCMAKE_CXX_COMPILER="$CROSS_COMPILER")
mkdir -p "$packages"

# compile SOURCE CMAKE_ARGUMENT...
compile() {
  cmake -S "$1" -B "$build" -G Ninja --log-level=WARNING --no-warn-unused-cli -DBUILD_TESTING=OFF "${@:2}"
  cmake --build "$build" --parallel "$(nproc)" -- --quiet
}

# pack GENERATOR CPACK_ARGUMENT...
pack() {
  cpack --config "$build/CPackConfig.cmake" -B "$packages" -G "$@"
  rm -rf "$packages/_CPack_Packages"
}

# for_gpus COMPILER: sets `gpus` to CMake's arguments for a prebuilt workload program. CUDA 12 runs
# on more drivers than a later one.
for_gpus() {
  gpus=(-DHPCLAUNCH_PORTABLE=ON -DCMAKE_{CXX,CUDA_HOST}_COMPILER="$1"
    -DCMAKE_CUDA_COMPILER="$TOOLS/cuda/bin/nvcc" -DNCCL_HOME="$TOOLS/cuda")
}

# pack_portable PROCESSOR
pack_portable() {
  pack TGZ
  pack RPM
  "$here/make-wheel.sh" "$packages/hpclaunch-$version-linux-$1.tar.gz" "$packages"
}

debian() {
  compile "$work/source" -DHPCLAUNCH_MPI=ON
  pack DEB
}

portable() {
  local toolchain
  toolchain=$(realpath "$TOOLS/portable-toolchain")
  for_gpus "$toolchain/bin/$(uname -m)-conda-linux-gnu-g++"
  compile "$work/source" "${gpus[@]}" -DCMAKE_PREFIX_PATH="$toolchain"
  pack_portable "$(uname -m)"
}

# Unpacks Debian 12's libraries for aarch64 into ARM_ROOT.
fetch_arm_libraries() {
  local names=base-files,libstdc++6,libopenmpi-dev,libssh-dev,libssl-dev,libyaml-cpp-dev,libfmt-dev,libre2-dev
  names+=,libboost-program-options-dev,libpugixml-dev,libutf8proc-dev,nlohmann-json3-dev,rapidjson-dev
  [[ $(cat "$ARM_ROOT/installed" 2>/dev/null) != "$names" ]] || return 0
  rm -rf "$ARM_ROOT"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu --include="$names" bookworm "$ARM_ROOT"
  # The C++ library would find a header of Debian's glibc here, and use what 2.28 lacks.
  rm -r "$ARM_ROOT/usr/include/aarch64-linux-gnu/sys"
  echo "$names" >"$ARM_ROOT/installed"
}

# The toolchain's glibc and C++ library come before Debian's, so that only Debian's other libraries need
# more than glibc 2.28. CUDA's headers are the same for both processors, so only its runtime is fetched.
aarch64() {
  local runtime=$TOOLS/aarch64-cuda workload=hpclaunch-workload-$version-linux-aarch64 libraries
  libraries=$(dirname "$(realpath "$("$CROSS_COMPILER" -print-file-name=libstdc++.so)")")
  libraries+=:$ARM_ROOT/usr/lib/aarch64-linux-gnu:$ARM_ROOT/lib/aarch64-linux-gnu
  # qemu runs the launcher, for its man page and its list of libraries.
  export QEMU_LD_PREFIX=$ARM_ROOT
  fetch_arm_libraries
  [[ -e $runtime ]] || pip install --quiet --no-deps --only-binary=:all: --target "$runtime" \
    --platform manylinux2014_aarch64 'nvidia-cuda-runtime-cu12==12.9.*'
  for_gpus "$CROSS_COMPILER"
  # The package takes its licence from conda-forge's copy of the same runtime.
  gpus+=(-DHPCLAUNCH_CUDA_RUNTIME="$(find "$TOOLS/cuda/targets" -name libcudart_static.a -print -quit)")
  compile "$work/source" "${cross[@]}" "${gpus[@]}" -DHPCLAUNCH_LAUNCHER_GLIBC=2.34 \
    -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 -DCMAKE_LIBRARY_ARCHITECTURE=aarch64-linux-gnu \
    -DCMAKE_PREFIX_PATH="$ARM_ROOT/usr" -DCMAKE_BUILD_RPATH="$libraries" \
    -DCMAKE_CXX_FLAGS="-idirafter $ARM_ROOT/usr/include -idirafter $ARM_ROOT/usr/include/aarch64-linux-gnu" \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined \
    -DCMAKE_CUDA_FLAGS="-target-dir x86_64-linux -L$runtime/nvidia/cuda_runtime/lib"
  pack_portable aarch64
  tar -C "$packages" -xf "$packages/hpclaunch-$version-linux-aarch64.tar.gz" --transform "s|.*|$workload|" \
    --wildcards '*/bin/hpclaunch-workload'
  "$here/check-glibc.sh" "$packages/$workload" 2.28 >/dev/null
}

aarch64-mpi() {
  local mpi=$ARM_ROOT/usr/lib/aarch64-linux-gnu/openmpi
  fetch_arm_libraries
  compile "$work/source/kernels" "${cross[@]}" -DHPCLAUNCH_{MPI=ON,CUDA=OFF} -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DMPI_SKIP_COMPILER_WRAPPER=ON -DMPI_CXX_{HEADER_DIR="$mpi/include",LIB_NAMES=mpi} \
    -DMPI_mpi_LIBRARY="$mpi/lib/libmpi.so" -DCMAKE_SKIP_RPATH=ON -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON \
    -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined
}

"$kind"
