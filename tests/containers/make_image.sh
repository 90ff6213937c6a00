#!/usr/bin/env bash
# Makes a small image from this machine's own files: bash, a few tools, and what PROGRAM needs to
# run under Open MPI. It sets GREETING, TOKEN, EMPTY and IMAGE_ONLY, and holds /image-marker.
#   make_image.sh folder|squashfs|archive OUTPUT [PROGRAM]
set -euo pipefail
format=$1 output=$2 program=${3:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
readonly VARIABLES=(GREETING=image TOKEN=image EMPTY=image IMAGE_ONLY=image)

libraries_of() { ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 } /^\t\// { print $1 }' | sort -u; }

mkdir -p "$root"/{usr/{bin,lib,lib64},etc,dev,proc,sys,tmp,var/tmp,run,root,opt}
ln -s usr/{bin,lib,lib64} "$root"
for tool in bash sh cat sleep; do cp "$(type -P "$tool")" "$root/usr/bin"; done
binaries=("$root"/usr/bin/*)
files=(/etc/passwd /etc/group)
if [[ $program ]]; then
  mpi_plugins=$(ompi_info --path pkglibdir --parsable | cut -d: -f3)
  # The other plugins bring in the libraries of networks that the sandbox does not use.
  mapfile -t plugins < <(find "$mpi_plugins" /usr/lib/*/pmix*/lib/pmix -name '*.so' |
    grep -Ev 'ofi|psm|ucx|uct|openib|usnic')
  binaries+=("$program" "${plugins[@]}")
  files+=("${plugins[@]}")
fi
mapfile -t libraries < <(libraries_of "${binaries[@]}")
cp --parents --dereference "${files[@]}" "${libraries[@]}" "$root"
echo inside >"$root/image-marker"

case $format in
  folder)
    # As a definition file's %environment, which replaces the host's values.
    mkdir -p "$root/.singularity.d/env"
    printf 'export %s\n' "${VARIABLES[@]}" >"$root/.singularity.d/env/90-environment.sh"
    : >"$root/.singularity.d/env/99-base.sh"
    mv "$root" "$output"
    ;;
  squashfs)
    printf '%s\n' PATH=/usr/bin "${VARIABLES[@]}" >"$root/etc/environment"
    echo 'exec "$@"' >"$root/etc/rc"
    : >"$root/etc/fstab"
    mksquashfs "$root" "$output" -quiet -no-progress -all-root -noI -noD -noF -no-duplicates
    ;;
  archive)
    # As `docker save` writes it.
    tar -C "$root" -cf "$work/layer.tar" .
    jq -n --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)" \
      --arg architecture "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" \
      '{$architecture, os: "linux", config: {Env: $ARGS.positional},
        rootfs: {type: "layers", diff_ids: [$layer]}}' --args PATH=/usr/bin "${VARIABLES[@]}" \
      >"$work/config.json"
    echo '[{"Config": "config.json", "RepoTags": ["local:test"], "Layers": ["layer.tar"]}]' \
      >"$work/manifest.json"
    tar -C "$work" -cf "$output" manifest.json config.json layer.tar
    ;;
esac
