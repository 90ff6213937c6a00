# shellcheck shell=bash disable=SC2154  # Comes after files.sh and runs.sh, which set the shared variables.
# Reading many runs at once. FOLDER is a run's name in run_dir, which is the working folder.

enter_root() {
  export LC_ALL=C
  reply root "$root"
  # A run_dir that does not exist yet has no runs.
  if [[ ! -e $root ]]; then
    reply finish
    exit 0
  fi
  if [[ ! -r $root ]] || ! cd -- "$root"; then fail "cannot read $root; check run_dir"; fi
}

list_all() {
  local file folders=() pruned=(*/pruned)
  for file in */plan.json; do
    [[ ! -r $file ]] || folders+=("${file%/*}")
  done
  reply folders "${folders[@]}"
  reply pruned "${pruned[@]%/*}"
  for file in */accepted.*.json; do
    [[ ! -r $file ]] || send accepted "$file" "$file"
  done
}

# list_index SUITE_FOLDER_NAME UNTIL_MS COUNT ACCEPTED_COUNT: the newest entries, oldest first.
# Replies with nothing unless the index can be trusted to hold every run.
list_index() {
  local index=.history/$1 entries entry file end
  [[ -e $index/complete && -w $index ]] || return 0
  entries=("$index"/run.*)
  for ((end = ${#entries[@]}; end > 0; end--)); do
    [[ ${entries[end - 1]} > "$index/run.$2/" ]] || break
  done
  entries=("${entries[@]:end > $3 ? end - $3 : 0:end > $3 ? $3 : end}")
  reply folders "${entries[@]#*/*/*.*.}"
  entries=("$index"/accepted.*)
  for entry in "${entries[@]:${#entries[@]} > $4 ? -$4 : 0}"; do
    entry=${entry#*/*/*.}
    file=${entry#*.}/accepted.${entry%%.*}.json
    [[ ! -r $file ]] || send accepted "$file" "$file"
  done
}

# fill_index SUITE_FOLDER_NAME ENTRY...
fill_index() {
  local entry
  for entry in "${@:2}"; do add_to_index "$1" "$entry" || return 0; done
  add_to_index "$1" complete
}

# send_summaries PATTERNS FOLDER...: the lines that match, each after `FOLDER/summary:`.
send_summaries() {
  local folders=("${@:2}")
  reply summaries "$(printf '%s\0' "${folders[@]/%//summary}" | xargs -0 grep -asH -e "$1" -- | tr -d '\0')"
}

# send_run FOLDER: all that decides its verdicts. A run that is gone or closed to us sends nothing.
send_run() {
  local file
  [[ -r $1/plan.json ]] || return 0
  send plan "$1/plan.json" "$1"
  send run-stop "$1/stop"
  for file in "$1"/jobs/*/stop "$1"/jobs/*/*/outcome.json; do
    [[ ! -r $file ]] || send file "$file" "${file#*/jobs/}"
  done
  file=("$1"/jobs/*/*/intent.1 "$1"/jobs/*/*/started)
  reply marks "${file[@]#*/jobs/}"
}

# send_file KEY FILE
send_file() { [[ ! -r $2 ]] || send file "$2" "$1"; }

# save_summary FOLDER TEXT: a cache, so that it may be replaced, and need not be written at all.
save_summary() {
  local new=$1/tmp/summary.$draft_prefix
  { printf %s "$2" >"$new" && mv -f -- "$new" "$1/summary"; } 2>/dev/null || rm -f -- "$new"
}

# publish_acceptance SUITE_FOLDER_NAME FOLDER TIME_MS DOCUMENT
publish_acceptance() {
  run=$root/$2
  add_to_index "$1" "accepted.$3.$2"
  publish "$run/accepted.$3.json" "$4"
}
