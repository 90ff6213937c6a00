#!/usr/bin/env bash
# try-package.sh PACKAGE: unpacks a .deb or a tarball in a clean folder, and runs the quick start's
# suite with it on a sandbox. Needs Slurm, MPI and, for a package with no workload program, a compiler.
set -euo pipefail
package=$(realpath "$1")
scratch=$(mktemp -d)
trap 'if [[ -e $scratch/box/.hpclaunch-sandbox ]]; then "$prefix/bin/hpclaunch" sandbox down "$scratch/box"; fi; rm -rf "$scratch"' EXIT
cd "$scratch"

if [[ $package == *.deb ]]; then
  # Fails when a dependency cannot be met.
  apt-get install --simulate "$package" >/dev/null
  dpkg-deb --extract "$package" .
  prefix=$scratch/usr
else
  prefix=$scratch/home
  mkdir "$prefix"
  tar -C "$prefix" --strip-components=1 -xf "$package"
  if ldd "$prefix/bin/hpclaunch" | grep -F '=>' | grep -vF "=> $prefix/" |
    grep -vE '^\s*lib(c|m|dl|rt|util|pthread|resolv)\.so'; then
    echo "the launcher needs those libraries from outside the tarball" >&2
    exit 1
  fi
  if objdump -p "$prefix/bin/hpclaunch" | grep -E 'R(UN)?PATH.*[ :]/'; then
    echo "the launcher would search a folder of the build machine" >&2
    exit 1
  fi
  cat "$prefix/share/doc/hpclaunch/REQUIREMENTS"
fi
MANPATH=$prefix/share/man man --where hpclaunch
PATH=$prefix/bin:$PATH
hpclaunch sandbox up box --workload-dir "$prefix/bin"
hpclaunch deploy --cluster box/cluster.yaml
hpclaunch submit "$prefix/share/doc/hpclaunch/examples/nightly.yaml" --cluster box/cluster.yaml
