#!/usr/bin/env bash
# bundle-libraries.sh BUILT_LAUNCHER PREFIX [GLIBC [ARCHIVE...]]: copies the libraries that the launcher
# loads, all but glibc's, into PREFIX/lib/hpclaunch, and notes the oldest glibc that will do. It fails
# if anything in PREFIX needs a later one than GLIBC. Each library's licence is copied too, and so is
# that of each ARCHIVE, which is linked into a program. EMULATOR names qemu for a cross-compiled launcher.
set -euo pipefail
launcher=$1 prefix=$2
bundle=$prefix/lib/hpclaunch notices=$prefix/share/doc/hpclaunch/bundled
readonly NOT_BUNDLED='^(libhpclaunch|ld-linux|lib(c|m|dl|rt|util|pthread|resolv)\.so)'

# copy_licence LIBRARY, from its conda environment or from its Debian package.
copy_licence() {
  local library environment record package
  library=$(realpath "$1")
  environment=$library
  while [[ $environment && ! -d $environment/conda-meta ]]; do environment=${environment%/*}; done
  if record=$(grep -lsF "\"${library#"$environment"/}\"" "$environment"/conda-meta/*.json | head -n 1); then
    package=$notices/$(basename "$record" .json)
    mkdir -p "$package"
    jq -r '"\(.name) \(.version), from conda-forge, under \(.license)"' "$record" >"$package/README"
    record=$(jq -r '.extracted_package_dir // .link.source' "$record")/info/licenses
    if [[ -d $record ]]; then cp -r "$record"/. "$package"; fi
  elif package=$(dpkg -S "*/${library##*/}" 2>/dev/null | grep -v '^lib32' | head -n 1 | cut -d: -f1); then
    cp "/usr/share/doc/$package/copyright" "$notices/$package" 2>/dev/null || echo "$package" >"$notices/$package"
  else
    echo "no licence was found for $library; add it before you pass the tarball on" >&2
  fi
}

list_libraries() {
  if [[ ${EMULATOR-} ]]; then "$EMULATOR" -E LD_TRACE_LOADED_OBJECTS=1 "$launcher"; else ldd "$launcher"; fi
}

mkdir -p "$bundle" "$notices"
while read -r name arrow path _; do
  [[ $arrow == '=>' && ! ${name##*/} =~ $NOT_BUNDLED ]] || continue
  install -m 644 "$path" "$bundle/$name"
  copy_licence "$path"
done < <(list_libraries)
for archive in "${@:4}"; do copy_licence "$archive"; done

glibc=$("$(dirname "$0")/check-glibc.sh" "$prefix" "${3-}")
echo "bin/hpclaunch needs glibc $glibc or later, and no other library." |
  tee "$prefix/share/doc/hpclaunch/REQUIREMENTS"
