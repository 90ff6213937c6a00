#!/usr/bin/env bash
# check-glibc.sh FOLDER [LIMIT]: prints the oldest glibc that all programs and libraries in FOLDER run
# on. With LIMIT, it fails if one needs a later glibc, a library from outside FOLDER, or an absolute
# run path. The files may be for any processor.
set -euo pipefail
folder=$1 limit=${2-} status=0
readonly GLIBC_LIBRARIES='^(ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv)\.so\.[0-9]+)$'
# The oldest that the programs are built against. Symbols alone would not show all that they need.
versions=(2.28)

newest() { printf '%s\n' "$@" | sort --version-sort | tail -n 1; }
refuse() {
  echo "${file#"$folder"/} $*" >&2
  status=1
}

while IFS= read -r -d '' file; do
  cmp --silent --bytes=4 "$file" <(printf '\177ELF') || continue
  facts=$(LC_ALL=C readelf --wide --dynamic --version-info "$file")
  # Packed relocations came with 2.36.
  mapfile -t needs < <(sed -nE 's/.*Name: GLIBC_([0-9.]+) .*/\1/p; s/.*Name: GLIBC_ABI_DT_RELR .*/2.36/p' <<<"$facts")
  need=$(newest 2 "${needs[@]}")
  versions+=("$need")
  [[ $limit ]] || continue
  [[ $(newest "$need" "$limit") == "$limit" ]] || refuse "needs glibc $need, which is later than $limit"
  if grep -qE '\(R(UN)?PATH\).*(\[|:)/' <<<"$facts"; then refuse "would search a folder of this machine"; fi
  while read -r library; do
    [[ $library =~ $GLIBC_LIBRARIES || -e $folder/lib/hpclaunch/$library ]] ||
      refuse "needs $library, which the package lacks"
  done < <(sed -nE 's/.*\(NEEDED\).*\[(.*)\]/\1/p' <<<"$facts")
done < <(find "$folder" -type f -print0)
newest "${versions[@]}"
exit "$status"
