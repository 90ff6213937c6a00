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

# is_closed FOLDER FILE: whether permissions stop us from reading FILE, or from seeing if it exists.
is_closed() { [[ ! -r $1/$2 && (-e $1/$2 || (-d $1 && ! -x $1)) ]]; }

list_all() {
  local file folders=() closed=() pruned=(*/pruned)
  for file in *; do
    if [[ -r $file/plan.json ]]; then
      folders+=("$file")
    elif [[ $file != lost+found ]] && is_closed "$file" plan.json; then
      closed+=("$file")
    fi
  done
  reply folders "${folders[@]}"
  reply closed "${closed[@]}"
  reply pruned "${pruned[@]%/*}"
  for file in */accepted.*.json; do
    [[ ! -r $file ]] || send accepted "$file" "$file"
  done
}

# share_index FOLDER: gives the index run_dir's group and mode, so that all who can add a run can
# index it. If that changes the index, others' runs may be missing, so it is marked incomplete.
share_index() {
  local wanted
  [[ -O $1 && ! -L $1 && ! -L .history ]] || return 0
  wanted=$(stat -c '%a %g' .)
  ((8#${wanted% *} & 8#022)) || return 0
  [[ $(stat -c '%a %g' -- "$1") != "$wanted" ]] || return 0
  if chgrp --reference=. -- "$1" && chmod --reference=. -- "$1"; then rm -f -- "$1/complete"; fi
} 2>/dev/null

# list_index SUITE_FOLDER_NAME UNTIL_MS COUNT ACCEPTED_COUNT: the newest entries, oldest first.
# Replies with no folders unless the index can be trusted to hold every run.
list_index() {
  local index=.history/$1 entries entry file end
  share_index .history
  share_index "$index"
  entries=("$index"/accepted.*)
  for entry in "${entries[@]:${#entries[@]} > $4 ? -$4 : 0}"; do
    entry=${entry#*/*/*.}
    file=${entry#*.}/accepted.${entry%%.*}.json
    if [[ -r $file ]]; then
      send accepted "$file" "$file"
    elif is_closed "${file%/*}" "${file##*/}"; then
      reply closed-acceptance "${file%/*}" "${entry%%.*}"
    fi
  done
  [[ -e $index/complete && -r $index && -w $index ]] || return 0
  entries=("$index"/run.*)
  for ((end = ${#entries[@]}; end > 0; end--)); do
    [[ ${entries[end - 1]} > "$index/run.$2/" ]] || break
  done
  entries=("${entries[@]:end > $3 ? end - $3 : 0:end > $3 ? $3 : end}")
  reply folders "${entries[@]#*/*/*.*.}"
}

# list_indexed SUITE_FOLDER_NAME: the folders in this suite's index, and those in any suite's.
list_indexed() {
  local own=(".history/$1"/run.*) all=(.history/*/run.*)
  reply own "${own[@]#*/*/*.*.}"
  reply all "${all[@]#*/*/*.*.}"
}

# fill_index SUITE_FOLDER_NAME ENTRY...
fill_index() {
  local entry
  mkdir -p -- ".history/$1" 2>/dev/null
  share_index .history
  share_index ".history/$1"
  for entry in "${@:2}"; do add_to_index "$1" "$entry" || return 0; done
}

# send_summaries PATTERNS FOLDER...: the lines that match, each after `FOLDER/summary:`.
send_summaries() {
  local folders=("${@:2}")
  reply summaries "$(printf '%s\0' "${folders[@]/%//summary}" | xargs -0 grep -asH -e "$1" -- | tr -d '\0')"
}

# send_run FOLDER: sends the files that decide the run's verdicts. Sends nothing if the run is gone.
send_run() {
  local file
  if is_closed "$1" plan.json; then
    reply closed "$1"
    return 0
  fi
  [[ -r $1/plan.json ]] || return 0
  for file in "$1"/jobs "$1"/jobs/*/ "$1"/jobs/*/[0-9]*/ "$1"/jobs/*/*/outcome.json; do
    [[ -e $file && ! -r $file ]] || continue
    reply closed "$1"
    return 0
  done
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

# save_summary FOLDER TEXT: the summary is only a cache, so a failure to write it is ignored.
save_summary() {
  local new=$1/tmp/summary.$draft_prefix
  { printf %s "$2" >"$new" && mv -f -- "$new" "$1/summary"; } 2>/dev/null || rm -f -- "$new"
}

# refuse_acceptance FOLDER
refuse_acceptance() {
  fail "nothing was accepted: you may not write in $1, which belongs to $(stat -c '%U and has mode %a' -- "$1").
Have its owner accept the run, or run chmod -R g+rwX on it. With umask 002, later runs need neither."
}

# publish_acceptance SUITE_FOLDER_NAME FOLDER TIME_MS DOCUMENT
publish_acceptance() {
  local folder
  run=$root/$2
  for folder in "$run" "$run/tmp"; do [[ -w $folder ]] || refuse_acceptance "$folder"; done
  # If the index is marked complete and lacks the entry, its owner would never see the acceptance.
  add_to_index "$1" "accepted.$3.$2" || [[ ! -e .history/$1/complete ]] ||
    refuse_acceptance "$root/.history/$1"
  publish "$run/accepted.$3.json" "$4"
}
