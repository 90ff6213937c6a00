#!/usr/bin/env bash
# Runs every formatter check and linter, and fails if any has a finding. BUILD_DIR is a configured
# build with the tests on.
set -euo pipefail

if [[ $# != 1 || ! -f $1/compile_commands.json ]]; then
  echo "usage: $0 BUILD_DIR, a folder where CMake has written compile_commands.json" >&2
  exit 2
fi
build=$(realpath "$1")
cd "$(dirname "$0")/.."
root=$(pwd -P)
passed_units=${XDG_CACHE_HOME:-$HOME/.cache}/hpclaunch/clang-tidy
failed=()

# find_sources TEST...: the project's files that pass find's tests, each ended by a NUL.
find_sources() {
  find . \( -path './build*' -o -path './.*' ! -path './.ci*' -o -samefile "$build" \) -prune -o \
    -type f \( "$@" \) -printf '%P\0' | sort -z
}

# check NAME COMMAND...
check() {
  echo "lint: $1"
  "${@:2}" || failed+=("$1")
}

# clang-tidy spends most of its time in headers, so up to 80 sources that share their flags and a top
# folder, or a folder in tests, are read as one unit. A file with a main() is a unit of its own. The
# largest units come first.
# shellcheck disable=SC2016 # This is jq.
readonly GROUP_INTO_UNITS='
  ($mains | split("\n")) as $mains
  | ($sources | split("\n")) as $sources
  | map(select(.file | IN($sources[])) | .flags = (.command | sub(" -o .*"; "")))
  | unique_by(.file)
  | def top: ltrimstr($root) | match("/(tests/)?[^/]*").string;
    group_by([(.file | if IN($mains[]) then . else top end), .flags])
  | map(range(0; length; 80) as $at | .[$at:$at + 80])
  | sort_by(-length)
  | to_entries
  | map("\($folder)/unit\(.key + 1000).cpp" as $file | .value | {
      file: $file,
      directory: .[0].directory,
      command: "\(.[0].flags) -c \($file | tojson)",
      sources: map(.file)
    })'

# tidy_unit FILE: skips a unit that has passed before with the same text, flags and linter. The text
# is the preprocessor's output with comments and macros, so it covers every header.
tidy_unit() {
  local folder=${1%/*} command key findings
  command=$(unit=$1 jq -r '.[] | select(.file == env.unit) | .command' "$folder/units.json")
  key=$({
    clang-tidy --version && cat "$root/.clang-tidy" && echo "${command% -c *}" && eval "$command -E -P -C -dD"
  } | sed "s|$root||g" | sha256sum) || return
  [[ ! -e $passed_units/${key%% *} ]] || return 0
  if ! findings=$(clang-tidy --quiet -p "$folder" --config-file="$root/.clang-tidy" "$1" 2>&1); then
    printf '%s\n' "$findings"
    return 1
  fi
  touch "$passed_units/${key%% *}"
}

run_clang_tidy() {
  local folder=$build/units sources units unit
  mapfile -d '' sources < <(find_sources -name '*.cpp')
  sources=("${sources[@]/#/"$root/"}")
  rm -rf "$folder"
  mkdir "$folder"
  jq --arg root "$root" --arg folder "$folder" --arg sources "$(printf '%s\n' "${sources[@]}")" \
    --arg mains "$(grep -l '^int main(' "${sources[@]}")" "$GROUP_INTO_UNITS" \
    "$build/compile_commands.json" >"$folder/units.json" || return
  jq 'map(del(.sources))' "$folder/units.json" >"$folder/compile_commands.json"
  mapfile -t units < <(jq -r '.[].file' "$folder/units.json")
  if ((${#units[@]} == 0)); then
    echo "$build builds none of the sources under $root" >&2
    return 1
  fi
  for unit in "${units[@]}"; do
    unit=$unit jq -r '.[] | select(.file == env.unit) | "#include \"\(.sources[])\""' \
      "$folder/units.json" >"$unit"
  done
  jq -r '$ARGS.positional - [.[].sources[]] | "not built here, so not read: \(.[])"' \
    "$folder/units.json" --args "${sources[@]}"

  mkdir -p "$passed_units"
  # clang-tidy runs faster with its heap on huge pages.
  export root passed_units GLIBC_TUNABLES=glibc.malloc.hugetlb=1
  export -f tidy_unit
  # shellcheck disable=SC2016 # The inner shell expands it.
  printf '%s\0' "${units[@]}" | xargs -0 -n 1 -P "$(nproc)" bash -o pipefail -c 'tidy_unit "$1"' -
}

mapfile -d '' cxx < <(find_sources -regextype egrep -regex '.*\.(cpp|hpp|h|inc|cu|cuh)')
# A template is not shell until it is rendered; the golden scripts stand in for it.
mapfile -d '' shell < <(find_sources ! -path './sub_templates/*' \
  \( -name '*.sh' -o -name '*.sub' -o -path ./.ci/run -o -path './tools/hooks/*' \))
mapfile -d '' python < <(find_sources -name '*.py')
mapfile -d '' typed < <(find_sources -name '*.py' ! -path './tests/*' ! -path './examples/*')

check clang-format clang-format --dry-run --Werror "${cxx[@]}"
check shellcheck shellcheck --external-sources "${shell[@]}"
if ((${#python[@]} > 0)); then
  PATH=$root/build/lint-venv/bin:$PATH
  check "ruff check" ruff check --quiet --no-cache "${python[@]}"
  check "ruff format" ruff format --quiet --no-cache --diff --line-length 100 "${python[@]}"
  check mypy mypy --strict --no-error-summary --cache-dir "$build/mypy" "${typed[@]}"
fi
check clang-tidy run_clang_tidy

if ((${#failed[@]} > 0)); then
  printf 'lint: findings from %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "lint: clean"
