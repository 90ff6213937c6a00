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

# prune_run FOLDER [-delete]: without the flag it only measures.
prune_run() {
  local said logs outputs blobs last_verdict
  run=$root/$1
  if [[ -L $1 || ! -O $1/plan.json ]]; then
    reply not-ours
    return
  fi
  cd -- "$1" || fail "cannot enter $run"
  list_prunable
  if said=$(remove_listed "${@:2}" 2>&1); then
    [[ -z ${2-} ]] || publish "$run/pruned" $'schema=1\n.\n'
  else
    reply problem "$(grep -m 1 -v '^[0-9]*$' <<<"$said")"
  fi
  reply removed "$(awk '/^[0-9]+$/ { files++; bytes += $1 } END { printf "%.0f %.0f", files, bytes }' <<<"$said")"
}
