# shellcheck shell=bash disable=SC2154  # Comes after archive.sh, and works in run_dir.
# Removing what finished runs no longer need. No link is followed, and no other file system entered.

# find_in FOLDER_LIST TEST...: find, for more folders than one command line holds.
find_in() {
  local -n starts=$1
  local first status=0
  for ((first = 0; first < ${#starts[@]}; first += 500)); do
    find "${starts[@]:first:500}" -xdev "${@:2}" || status=1
  done
  return "$status"
}

# In a run's folder: sets `logs`, `outputs`, `blobs`, and `last_verdict` to the newest outcome.
list_prunable() {
  local outcome attempt records file
  logs=() outputs=() blobs=() last_verdict=plan.json
  for outcome in jobs/*/*/outcome.json; do
    attempt=${outcome%/*}
    [[ ! -L jobs && ! -L ${attempt%/*} && ! -L $attempt ]] || continue
    [[ ! $outcome -nt $last_verdict ]] || last_verdict=$outcome
    [[ ! -f $attempt/log ]] || logs+=("$attempt/log")
    for records in "$attempt" "$attempt"/requeue.*; do
      [[ -L $records || ! -d $records/output ]] || outputs+=("$records/output")
    done
  done
  for file in files/*; do
    [[ -L files || ! $file =~ ^files/[0-9a-f]{16}-[0-9]+$ ]] || blobs+=("$file")
  done
}

# remove_listed [-delete]: prints each file's size. What was put into an output folder after the
# run's last verdict is no job's work, and stays.
remove_listed() {
  local status=0
  if [[ -n $1 ]]; then
    find_in outputs -type d -user "$UID" ! -perm -u+rwx ! -newer "$last_verdict" -exec chmod u+rwx {} \;
  fi
  find_in logs -maxdepth 0 -type f -printf '%s\n' "$@" || status=1
  find_in blobs -maxdepth 0 -type f -printf '%s\n' "$@" || status=1
  find_in outputs -mindepth 1 ! -type d ! -newer "$last_verdict" ! -path '*/output/result.json' \
    -printf '%s\n' "$@" || status=1
  if [[ -n $1 ]]; then find_in outputs -mindepth 1 -type d -empty -delete || status=1; fi
  return "$status"
}

# remove_and_reply FOLDER [-delete]: fails when something could not be removed.
remove_and_reply() {
  local said status
  said=$(remove_listed "${@:2}" 2>&1)
  status=$?
  reply removed "$1" \
    "$(awk '/^[0-9]+$/ { files++; bytes += $1 } END { printf "%.0f %.0f", files, bytes }' <<<"$said")" \
    "$status" "$(grep -m 1 -v '^[0-9]*$' <<<"$said")"
  return "$status"
}

# prune_run FOLDER [-delete]: without the flag it only measures. Sends nothing for a run of another
# user's, or a link to one that lies elsewhere.
prune_run() {
  local logs outputs blobs last_verdict
  run=$root/$1
  [[ ! -L $1 && -O $1/plan.json ]] || return 0
  cd -- "$1" || fail "cannot enter $run"
  list_prunable
  if remove_and_reply "$@" && [[ -n ${2-} ]]; then publish "$run/pruned" $'schema=1\n.\n'; fi
}

# prune_checks AGE_SECONDS [-delete]: the logs of node checks that ran as steps of an allocation.
# shellcheck disable=SC2034  # find_in reads the lists by name.
prune_checks() {
  local check end file now logs outputs=() blobs=()
  printf -v now '%(%s)T' -1
  for check in .checks/*/check.json; do
    [[ ! -L .checks && -O $check ]] || continue
    check=${check%/*}
    logs=()
    while read -r -d '' end; do
      for file in "${end%/*}"/{log,output/*.log}; do
        [[ ! -f $file || -L ${file%/*} ]] || logs+=("$file")
      done
    done < <(find "$check" -xdev -type f -name end ! -newermt "@$((now + 1 - $1))" -print0)
    ((${#logs[@]} == 0)) || remove_and_reply "${check#*/}" "${@:2}"
  done
}
