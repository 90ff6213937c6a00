# shellcheck shell=bash
# What the benchmarks share.

seconds_since() { awk -v from="$1" -v to="$(date +%s.%N)" 'BEGIN { printf "%.3f", to - from }'; }

# seconds_of COMMAND...: fails if the command does.
seconds_of() {
  local since
  since=$(date +%s.%N)
  "$@" >/dev/null || return
  seconds_since "$since"
}

median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }

# print_ratio TITLE NAME SECONDS OTHER_NAME OTHER_SECONDS
print_ratio() {
  echo "$1: $2 $3 s, $4 $5 s, ratio $(awk -v a="$3" -v b="$5" 'BEGIN { printf "%.3g", a / b }')"
}
