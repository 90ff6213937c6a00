#!/usr/bin/env bash
# release.sh VERSION [--dry-run]: builds the packages of HEAD under that version into build/packaging,
# and runs the quick start's suite from each. Then, unless it is a dry run, it commits the version
# and tags it. It pushes and publishes nothing.
set -euo pipefail
cd -P "$(dirname "$0")/.."
readonly WORK=$PWD/build/packaging

fail() {
  echo "release: $*" >&2
  exit 2
}
step() { printf '\n==> %s\n' "$*" >&2; }
try() {
  step "Trying: $*"
  tools/sandbox/private-network.sh "$@"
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

# Only a dry run may save time with an unoptimised build, or one for fewer GPUs.
((dry_run)) || unset CMAKE_BUILD_TYPE CUDAARCHS

tools/setup.sh release
# shellcheck source=/dev/null
if [[ -e build/setup/release/env ]]; then source build/setup/release/env; fi
commit=$(git rev-parse HEAD)
rm -rf "$WORK"
mkdir -p "$WORK/source"
git archive "$commit" | tar -C "$WORK/source" -xf -
echo "$version" >"$WORK/source/kernels/VERSION"

kinds=(debian portable)
[[ $(uname -m) != x86_64 ]] || kinds+=(aarch64 aarch64-mpi)
for kind in "${kinds[@]}"; do
  step "Building $kind"
  tools/packages/build.sh "$kind" "$WORK"
done

# A trial has no network, so what pipx would download is fetched first.
build/release-venv/bin/pip download --quiet --dest "$WORK/python" pip scikit-build-core
export PIP_NO_INDEX=1 PIP_FIND_LINKS=$WORK/python
try ctest --test-dir "$WORK/build-portable/tests/install/host-tests" --parallel 3 --output-on-failure --no-tests=error
for file in "$WORK"/packages/*{.deb,"$(uname -m)".{tar.gz,rpm,whl}}; do try tools/try-package.sh "$file"; done
try tools/try-package.sh "$WORK"/packages/*"$(uname -m)".whl uv
try tools/try-package.sh "git+file://$PWD@$commit"
[[ $(uname -m) != x86_64 ]] || try tools/packages/try-aarch64.sh "$WORK"
(cd "$WORK/packages" && sha256sum hpclaunch* >SHA256SUMS)

if ((dry_run)); then
  step "Dry run: nothing was committed or tagged. The packages are in $WORK/packages"
  exit
fi
[[ $(git rev-parse HEAD) == "$commit" ]] || fail "HEAD has moved since the build; run this again"
echo "$version" >kernels/VERSION
git commit --quiet --allow-empty --message="Release $version" kernels/VERSION
git tag --annotate --message="hpclaunch $version" "v$version"
step "Tagged v$version. Push it, and publish the files in $WORK/packages"
