#!/usr/bin/env bash
# make-wheel.sh TARBALL FOLDER: repacks a portable tarball as a wheel in FOLDER. Needs `wheel` on PATH.
# An installer lays its files out as in the tarball, so no Python runs when the programs do.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
if [[ ! ${1##*/} =~ ^hpclaunch-([0-9.]+)-linux-(.+)\.tar\.gz$ ]]; then
  echo "usage: $0 hpclaunch-VERSION-linux-PROCESSOR.tar.gz FOLDER" >&2
  exit 2
fi
version=${BASH_REMATCH[1]} processor=${BASH_REMATCH[2]}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
data=$scratch/hpclaunch-$version.data info=$scratch/hpclaunch-$version.dist-info

mkdir -p "$data/data" "$info/licenses"
tar -C "$data/data" --strip-components=1 -xf "$1"
glibc=$("$here/check-glibc.sh" "$data/data")
"$here/check-glibc.sh" "$data/data" "$glibc" >/dev/null
mv "$data/data/bin" "$data/scripts"
cp "$data/data/share/doc/hpclaunch/LICENSE" "$info/licenses"
cat >"$info/WHEEL" <<END
Wheel-Version: 1.0
Generator: hpclaunch
Root-Is-Purelib: false
Tag: py3-none-manylinux_${glibc/./_}_$processor
END
cat - "$data/data/share/doc/hpclaunch/README.md" >"$info/METADATA" <<END
Metadata-Version: 2.4
Name: hpclaunch
Version: $version
Summary: Runs suites of checked jobs on Slurm clusters
License-File: LICENSE
Description-Content-Type: text/markdown

END
wheel pack --dest-dir "$2" "$scratch"
