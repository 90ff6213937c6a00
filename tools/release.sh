#!/usr/bin/env bash
# release.sh VERSION [--dry-run]: builds the packages of HEAD under that version into build/packaging,
# and runs the quick start's suite from each. Then, unless it is a dry run, it commits the version
# and tags it. It pushes and publishes nothing.
set -euo pipefail
cd -P "$(dirname "$0")/.."
readonly WORK=$PWD/build/packaging TOOLCHAIN=$PWD/build/portable-toolchain

fail() {
  echo "release: $*" >&2
  exit 2
}
step() { printf '\n==> %s\n' "$*" >&2; }

# package GENERATOR CMAKE_ARGUMENT...
package() {
  local build=$WORK/build-$1
  cmake -S "$WORK/source" -B "$build" -G Ninja --log-level=WARNING -DBUILD_TESTING=OFF "${@:2}"
  cmake --build "$build" --parallel "$(nproc)" -- --quiet
  cpack --config "$build/CPackConfig.cmake" -G "$1" -B "$WORK/packages"
  rm -rf "$WORK/packages/_CPack_Packages"
}

version=${1-}
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ && ($# == 1 || ($# == 2 && $2 == --dry-run)) ]] ||
  fail "usage: $0 MAJOR.MINOR.PATCH [--dry-run]"
dry_run=$(($# == 2))
printf '%s\n' "$(<kernels/VERSION)" "$version" | sort --check=quiet --version-sort ||
  fail "$version is older than $(<kernels/VERSION); choose a later version"
if git rev-parse --quiet --verify "refs/tags/v$version" >/dev/null; then
  fail "v$version is released already; choose a later version"
fi
((dry_run)) || [[ -z $(git status --porcelain) ]] || fail "commit or put aside your changes first"

tools/setup.sh release
commit=$(git rev-parse HEAD)
rm -rf "$WORK"
mkdir -p "$WORK/source"
git archive "$commit" | tar -C "$WORK/source" -xf -
echo "$version" >"$WORK/source/kernels/VERSION"

step "Building the .deb against this system's libraries"
package DEB -DHPCLAUNCH_MPI=ON
# A workload program is tied to one MPI, so the tarball's users get theirs from `deploy`.
step "Building the tarball against an old glibc and conda-forge's libraries"
package TGZ -DCMAKE_CXX_COMPILER="$(echo "$TOOLCHAIN"/bin/*-conda-linux-gnu-g++)" \
  -DCMAKE_PREFIX_PATH="$TOOLCHAIN" -DHPCLAUNCH_WORKLOAD=OFF

for file in "$WORK"/packages/*; do
  step "Trying ${file##*/}"
  tools/sandbox/private-network.sh tools/try-package.sh "$file"
done
(cd "$WORK/packages" && sha256sum ./*.deb ./*.tar.gz >SHA256SUMS)

if ((dry_run)); then
  step "Dry run: nothing was committed or tagged. The packages are in $WORK/packages"
  exit
fi
[[ $(git rev-parse HEAD) == "$commit" ]] || fail "HEAD has moved since the build; run this again"
echo "$version" >kernels/VERSION
git commit --quiet --allow-empty --message="Release $version" kernels/VERSION
git tag --annotate --message="hpclaunch $version" "v$version"
step "Tagged v$version. Push it, and publish the files in $WORK/packages"
