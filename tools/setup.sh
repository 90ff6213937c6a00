#!/usr/bin/env bash
# Installs what is missing to build and run hpclaunch (`run`), to test and lint it too (`test`), or
# to make its packages (`release`). `e2e` adds to `run` what the end-to-end tests need, and `pytorch`
# what tests/training/run.sh needs.
#
# setup/needs.txt lists the needs. They come from apt or dnf, and else from conda-forge. If they are then
# not all on PATH, build/setup/MODE/env is left for the caller to source. See docs/systems.md.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
root=$(cd "$(dirname "$0")/.." && pwd)

# shellcheck source-path=SCRIPTDIR source=setup/proofs.sh
source "$root/tools/setup/proofs.sh"
# shellcheck source-path=SCRIPTDIR source=setup/system.sh
source "$root/tools/setup/system.sh"
# shellcheck source-path=SCRIPTDIR source=setup/private.sh
source "$root/tools/setup/private.sh"

# conda-forge's name for this machine: 64 or aarch64.
readonly CONDA_ARCH=${HOSTTYPE#x86_}
readonly PYTHON_LINTERS=(ruff==0.6.9 mypy==1.11.2) WHEEL_TOOLS=(pipx uv wheel)
readonly APPTAINER=apptainer=1.4.5
readonly CUDA=(cuda-nvcc-impl=12.9 cuda-cudart-static libcublas-dev nccl)
# Many toolkits lack nvml.h, which the stand-in for NVML is held to.
readonly NVML_HEADER=cuda-nvml-dev=12.9
# An old glibc, so that the tarball runs on old login nodes.
readonly PORTABLE_TOOLCHAIN=(
  "gxx_linux-${CONDA_ARCH/#64/64=12}" "sysroot_linux-$CONDA_ARCH=2.28" libssh yaml-cpp libboost-devel fmt
  nlohmann_json re2 pugixml libutf8proc openssl rapidjson gtest gmock
)
readonly AARCH64_TOOLCHAIN=(gxx_linux-aarch64=14 sysroot_linux-aarch64=2.28)
# RHEL keeps each MPI off PATH until its module is loaded.
readonly RHEL_MPI=/usr/lib64/openmpi/bin

say() { printf 'setup: %s\n' "$*" >&2; }
fail() {
  say "$@"
  exit 1
}

as_root_advice() {
  if [[ $manager == none ]]; then
    echo "Install that with this system's package manager, and run this again."
  elif ((!has_root)); then
    echo "As root, run: $0 $mode"
  elif [[ $manager == dnf ]]; then
    echo "If EPEL and CRB are off, turn them on and run this again."
  else
    echo "The repositories that apt knows do not have it."
  fi
}

# Prints this mode's rows of the table as: SET PROOF SYSTEM_PACKAGES CONDA_PACKAGES. An unknown system
# gets Debian's names, for the messages.
needs() {
  local modes set proof apt dnf conda
  while read -r modes set proof apt dnf conda; do
    [[ $modes == run || ,$modes, == *,"$mode",* ]] || continue
    if [[ $manager == dnf ]]; then apt=$dnf; fi
    echo "$set $proof $apt ${conda//ARCH/$CONDA_ARCH}"
  done <"$root/tools/setup/needs.txt"
}

# Sets $absent to the packages that are not installed, and $unmet to the rows that the machine lacks.
survey() {
  local installed set proof packages conda package is_packaged
  installed=$'\n'$(installed_packages)$'\n'
  absent=() unmet=()
  while read -r set proof packages conda; do
    is_packaged=1
    for package in ${packages//,/ }; do
      [[ $installed != *$'\n'"$package"$'\n'* ]] || continue
      is_packaged=0
      if [[ $package != - ]]; then absent+=("$package"); fi
    done
    if ((is_packaged)) && [[ $proof != *'()' ]]; then continue; fi
    is_proven "$proof" || unmet+=("$set $proof $packages $conda")
  done < <(needs)
}

# install_packages PACKAGE...: does nothing without root.
install_packages() {
  local output as_root=() prompt=ask
  [[ $manager != none && -z ${HPCLAUNCH_NO_ROOT:-} ]] || return 0
  # Ask for a password only once for packages that an earlier run had to do without.
  if [[ $(cat "$folder/absent" 2>/dev/null) == "$*" ]]; then prompt=quiet; fi
  if ((EUID != 0)); then
    may_use_sudo "$prompt" || return 0
    as_root=(sudo)
  fi
  has_root=1
  say "installing${as_root[*]:+ with sudo}: $*"
  if ! output=$("${as_root[@]}" bash "$0" --install-as-root "$@" 2>&1 </dev/null); then
    tail -n 20 <<<"$output" >&2
    fail "the packages could not be installed. To use conda-forge instead, set HPCLAUNCH_NO_ROOT=1"
  fi
}

# Sets $from_conda, by prefix, to the packages that make up for the unmet rows. Fails if one has none.
choose_conda_packages() {
  local row set proof packages conda lacking=() lacking_extras=() whole_sets=' '
  for row in "${unmet[@]}"; do
    read -r set proof packages conda <<<"$row"
    if [[ $packages == - ]]; then packages=$proof; fi
    case $set:$conda in
      tool:-) lacking+=("${packages//,/ }") ;;
      extra:-) lacking_extras+=("${packages//,/ }") ;;
      tool:* | extra:*) from_conda[tools]+=" ${conda//,/ }" ;;
      *) whole_sets+="$set " ;;
    esac
  done
  ((${#lacking[@]} == 0)) || fail "missing, and not on conda-forge: ${lacking[*]}. $(as_root_advice)"
  while read -r set proof packages conda; do
    if [[ $whole_sets == *" $set "* && $conda != - ]]; then from_conda[$set]+=" ${conda//,/ }"; fi
  done < <(needs)
  if ((${#lacking_extras[@]} > 0)); then
    say "going on without: ${lacking_extras[*]}. docs/systems.md says what needs them. $(as_root_advice)"
  fi
}

# Says before a long build what conda-forge's Slurm cannot do.
check_conda_slurm() {
  "$root/tools/sandbox/private-network.sh" printenv HPCLAUNCH_PRIVATE_NETWORK &>/dev/null ||
    fail "this system has no Slurm 22.05 or later with PMIx, and conda-forge's authenticates nobody, so it needs
a private network. That takes the program ip, and user namespaces (see the sysctls user.max_user_namespaces and
kernel.apparmor_restrict_unprivileged_userns). Have those allowed, or Slurm installed. $(as_root_advice)"
  [[ $mode != test ]] ||
    say "conda-forge's Slurm has no PMIx and no database plugin, so the tests that need them will fail"
}

# Installs $from_conda, and prints the shell lines that put it to use.
install_conda_packages() {
  local set packages
  rm -rf "$folder/programs"
  for set in toolchain slurm tools; do
    read -ra packages <<<"${from_conda[$set]:-}"
    ((${#packages[@]} > 0)) || continue
    if [[ $set == slurm ]]; then
      from_conda_forge "setup/$needs_of/slurm" "${packages[@]}" python >&2
      repair_conda_slurm "$folder/slurm"
    else
      from_conda_forge "setup/$needs_of/$set" "${packages[@]}" >&2
    fi
    if [[ $set == toolchain ]]; then
      # shellcheck disable=SC2016 # For whoever sources it.
      printf 'export PATH=%q/bin:$PATH CXX=%q/bin/g++ CMAKE_PREFIX_PATH=%q\n' "$folder/$set"{,,}
    else
      link_programs "$folder/programs" "$folder/$set" "${packages[@]}"
    fi
  done
  # shellcheck disable=SC2016
  if [[ -d $folder/programs ]]; then printf 'export PATH=%q:$PATH\n' "$folder/programs"; fi
}

# Writes or removes the env file. CMake remembers the compiler and MPI that it found, so when the file
# changes, the builds that use it are configured afresh.
write_env() {
  local builds=(quickstart)
  [[ $(cat "$folder/env" 2>/dev/null) != "$1" ]] || return 0
  if [[ $mode == test ]]; then builds=(dev ci lint); fi
  (cd "$root/build" 2>/dev/null && rm -f "${builds[@]/%//CMakeCache.txt}") || true
  rm -f "$folder/env"
  [[ $1 ]] || return 0
  mkdir -p "$folder"
  echo "$1" >"$folder/env"
  say "to use this set-up in your own shell: . ${folder#"$root/"}/env"
}

meet_needs() {
  local -A from_conda=()
  local lines=''
  if [[ $manager == dnf ]]; then PATH=$PATH:$RHEL_MPI; fi
  survey
  if ((${#absent[@]} > 0)); then
    install_packages "${absent[@]}"
    if ((has_root)); then survey; fi
  fi
  if ((${#absent[@]} > 0)); then mkdir -p "$folder" && echo "${absent[*]}" >"$folder/absent"; fi
  choose_conda_packages
  if [[ ${from_conda[slurm]:-} && $mode != release ]]; then check_conda_slurm; fi
  # pip brings the linters, and the client for conda-forge.
  if ((has_root)) && ! newest_python >/dev/null &&
    { [[ $mode != run ]] || { ((${#from_conda[@]} > 0)) && ! conda_program >/dev/null; }; }; then
    if [[ $manager == apt ]]; then install_packages python3; else install_packages python3.12; fi
  fi
  if ((${#from_conda[@]} > 0)); then lines=$(install_conda_packages); fi
  if [[ $manager == dnf && -d $RHEL_MPI ]]; then lines+=${lines:+$'\n'}"export PATH=\$PATH:$RHEL_MPI"; fi
  write_env "$lines"
}

# Its path is part of each key of ccache, so all clones share one copy.
install_portable_toolchain() {
  local link=$root/build/portable-toolchain prefix=${XDG_CACHE_HOME:-$HOME/.cache}/hpclaunch/portable-toolchain
  conda_prefix "$prefix" "${PORTABLE_TOOLCHAIN[@]}"
  mkdir -p "$root/build"
  [[ -L $link ]] || rm -rf "$link"
  ln -sfT "$prefix" "$link"
}

# Before Debian 13 it has no package of its own, and that of Prometheus would also install a server.
install_promtool() {
  local place=$root/build/promtool package=prometheus
  if [[ -x $place/promtool ]] || command -v promtool >/dev/null; then return; fi
  if [[ $manager == apt ]]; then
    if [[ $(apt-cache madison promtool) ]]; then package=promtool; fi
    say "unpacking promtool into build/promtool, from Debian's $package"
    unpack_deb "$package" "$place" ./usr/bin/promtool
  else
    from_conda_forge promtool prometheus
    ln -s bin/promtool "$place"
  fi
}

manager=$(package_manager)
if [[ ${1:-} == --install-as-root ]]; then
  install_as_root "${@:2}"
  exit
fi
if [[ $# != 1 || ! $1 =~ ^(run|test|e2e|release|pytorch)$ ]]; then
  say "usage: $0 run|test|e2e|release|pytorch"
  exit 2
fi
mode=$1 needs_of=${1/pytorch/run} has_root=0
folder=$root/build/setup/$needs_of

meet_needs
if [[ $mode == test ]]; then
  from_pypi lint-venv "${PYTHON_LINTERS[@]}"
  install_portable_toolchain
  install_promtool
  # Debian 12 has no apptainer.
  from_conda_forge apptainer "$APPTAINER"
  from_conda_forge nvml "$NVML_HEADER"
  if ! PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin nvcc --version &>/dev/null; then
    from_conda_forge cuda "${CUDA[@]}"
  fi
elif [[ $mode == release ]]; then
  install_portable_toolchain
  from_pypi release-venv "${WHEEL_TOOLS[@]}"
  # Even beside a newer toolkit, since a program built with CUDA 12 runs on older drivers.
  from_conda_forge cuda "${CUDA[@]}"
  if [[ $CONDA_ARCH == 64 ]]; then from_conda_forge aarch64-toolchain "${AARCH64_TOOLCHAIN[@]}"; fi
elif [[ $mode == pytorch ]]; then
  from_conda_forge pytorch python=3.12 pytorch-cpu=2.13 numpy pytest 'libblas=*=*openblas'
fi
