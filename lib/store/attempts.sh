# shellcheck shell=bash disable=SC2154  # Comes after files.sh, which sets the shared variables.
# Reading and writing the attempts of one run. ATTEMPT is a folder's path under jobs/.

use_run() {
  ((draft_count == 0)) || rm -f -- "$run/tmp/$draft_prefix".*
  run=$1
  [[ -e $run/plan.json ]] || fail "$run/plan.json is gone; was the run removed or moved?"
}

# highest PREFIX: sets `number` to the greatest N for which PREFIX.N exists, or 0.
highest() {
  local file
  number=0
  for file in "$1".*; do
    file=${file##*.}
    if [[ $file =~ ^[1-9][0-9]*$ ]] && ((file > number)); then number=$file; fi
  done
}

scan_run() {
  local now
  printf -v now '%(%s)T' -1
  reply now "$now"
  send run-stop "$run/stop"
  [[ ! -e $run/pruned ]] || reply pruned
}

# scan_attempt KEY ATTEMPT [with-log-size]
scan_attempt() {
  local folder=$run/jobs/$2 records
  reply attempt "$1"
  send stop "${folder%/*}/stop"
  [[ -d $folder ]] || return 0
  send outcome "$folder/outcome.json"
  highest "$folder/intent"
  send intent "$folder/intent.$number" "$number"
  send receipt "$folder/receipt.$number"
  send started "$folder/started"
  highest "$folder/requeue"
  reply restarts "$number"
  records=$folder/requeue.$number
  records=${records%/requeue.0}
  ((number == 0)) || send restarted "$records/started"
  send end "$records/end"
  [[ ! -s $records/output/result.json ]] || reply has-result
  if [[ -n ${3-} && -e $records/end ]]; then reply log-size "$(wc -c <"$folder/log")"; fi
}

# await_events KNOWN_COUNT TENTHS: lists the events once there are others than those known.
await_events() {
  local tenth events
  for ((tenth = 0; ; tenth++)); do
    events=("$run"/events/*)
    if ((${#events[@]} != $1)); then
      reply events "${events[@]##*/}"
      return
    fi
    ((tenth < $2)) || return 0
    sleep 0.1
  done
}

# begin_submitting UNSET_NAMES ATTEMPT...
begin_submitting() {
  local folder folders=() now
  # Where the launcher runs on this machine, its secrets must reach only the jobs that ask.
  # shellcheck disable=SC2086  # A list of variable names.
  unset $1
  for folder in "${@:2}"; do folders+=("$run/jobs/$folder/output"); done
  make_folders -- "${folders[@]}"
  printf -v now '%(%s)T' -1
  write_draft $'schema=1\ntime='"$now"$'\nhost='"$HOSTNAME"$'\n.\n'
  intent_draft=$draft submitting=yes SECONDS=0
}

# submit ATTEMPT INTENT NAME_TAG SCRIPT SECRET_COUNT [NAME=VALUE...] SBATCH_ARGUMENT...
# A batch ends at its first failure, and after a few seconds, so that the launcher stays in charge.
submit() {
  local folder=$run/jobs/$1 said status script
  if [[ -z $submitting || -e $run/stop || -e ${folder%/*}/stop ]] || ((SECONDS > 5)); then return; fi
  write_draft "$4"
  script=$draft
  link_draft "$intent_draft" "$folder/intent.$2" || return 0
  # Only the winner of the intent gets here, so these two files need no link to decide.
  [[ -e $folder/job.sub ]] || printf %s "$4" >"$folder/job.sub"
  said=$(
    exec 2>&1 3>&-
    for secret in "${@:6:$5}"; do export "${secret?}"; done
    exec sbatch "${@:6+$5}" "$script"
  )
  status=$?
  printf 'schema=1\nstatus=%s\noutput=%s\n.\n' "$status" "${said//$'\n'/$'\n'output=}" \
    >"$folder/receipt.$2"
  ((status == 0)) || submitting=''
  # An order that came during sbatch did not see this job.
  if [[ -e $run/stop || -e ${folder%/*}/stop || -e $folder/outcome.json ]]; then cancel_named "$3"; fi
}

# order_stop JOB_FOLDER_NAME RECORD: for the whole run when the name is empty. A subshell, so that
# jobs are still cancelled when the disk is full.
order_stop() (
  trap 'rm -f -- "$draft"' EXIT
  draft=''
  folder=$run${1:+/jobs/$1}
  [[ -d $folder ]] || make_folders -- "$folder"
  publish "$folder/stop" "$2"
  : >"$run/events/stop.$1"
)

# close_attempt KEY ATTEMPT RECORD: takes the claim to start, so that no job ever will.
close_attempt() {
  [[ -d $run/jobs/$2 ]] || make_folders -- "$run/jobs/$2"
  publish "$run/jobs/$2/started" "$3"
  send claim "$run/jobs/$2/started" "$1"
}

# send_evidence KEY ATTEMPT RECORDS_SUFFIX
send_evidence() {
  local folder=$run/jobs/$2
  [[ ! -r $folder$3/output/result.json ]] || send result "$folder$3/output/result.json" "$1"
  [[ ! -s $folder/log ]] || reply log-tail "$(tail -c 8192 -- "$folder/log" | tr -d '\0')" "$1"
}

# publish_outcome KEY ATTEMPT DOCUMENT: replies with another launcher's if that came first.
publish_outcome() {
  [[ -d $run/jobs/$2 ]] || make_folders -- "$run/jobs/$2"
  publish "$run/jobs/$2/outcome.json" "$3" || send outcome "$run/jobs/$2/outcome.json" "$1"
}

release_run() { [[ -e $run/released ]] || publish "$run/released" $'schema=1\n.\n'; }

# supersede RUN_FOLDER RECORD NAME_TAG GROUP_FOLDER_NAME: a member leaves its group only once its
# jobs are cancelled, so a failure here is mended by the next run.
supersede() {
  if [[ -e $1/plan.json ]]; then
    use_run "$1"
    order_stop '' "$2"
  fi
  cancel_named "$3" && leave_group "$4" "$1"
}
