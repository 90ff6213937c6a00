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
    if [[ $file == [!0]* && $file != *[!0123456789]* ]] && ((file > number)); then number=$file; fi
  done
}

# find_owner: sets `owner` to the name of the user who made the run, or to nothing for this user.
find_owner() {
  local probe=$run/tmp/$draft_prefix.owner
  owner=''
  [[ ! -O $run/plan.json ]] || return 0
  # Some file systems, such as NFS with root_squash, give this user's files to another.
  if { : >"$probe"; } 2>/dev/null; then
    owner=$(stat -c %u -- "$probe")
    rm -f -- "$probe"
  fi
  if [[ $owner == "$(stat -L -c %u -- "$run/plan.json")" ]]; then
    owner=''
  else
    owner=$(stat -L -c %U -- "$run/plan.json")
  fi
}

# scan_users: replies with `owner`, and with the uids of the run's users unless it has only this one.
scan_users() {
  local others=''
  find_owner
  if [[ -n $owner || -O $run/plan.json ]]; then
    others=$(find -H "$run"/{plan.json,jobs} -maxdepth 3 \( -name plan.json -o -name 'intent.*' \) \
      ! -uid "$UID" -printf '%U\n' 2>/dev/null | sort -u)
  fi
  reply users "$owner" "${others:+$UID$'\n'$others}"
}

require_owner() {
  find_owner
  [[ -z $owner ]] || fail "run ${run##*/} belongs to $owner, so nothing was cancelled.
Cancel it as $owner."
}

scan_run() {
  local now
  printf -v now '%(%s)T' -1
  reply now "$now"
  refresh "$run" "$run/jobs"
  send run-stop "$run/stop"
  [[ ! -e $run/pruned ]] || reply pruned
}

# scan_attempt KEY ATTEMPT [with-log-size]
scan_attempt() {
  local folder=$run/jobs/$2 records
  reply attempt "$1"
  refresh "${folder%/*}" "$folder"
  send stop "${folder%/*}/stop"
  [[ -d $folder ]] || return 0
  send outcome "$folder/outcome.json"
  highest "$folder/intent"
  send intent "$folder/intent.$number" "$number"
  send receipt "$folder/receipt.$number"
  send started "$folder/started"
  if [[ ! -e $folder/started && -s $folder/log ]] && grep -qs 'Error running slurm prolog' -- "$folder/log"; then
    reply prolog-failed
  fi
  highest "$folder/requeue"
  reply restarts "$number"
  records=$folder/requeue.$number
  records=${records%/requeue.0}
  if ((number > 0)); then
    refresh "$records"
    send restarted "$records/started"
  fi
  # An earlier look at the result would leave NFS remembering it as missing or empty.
  [[ -e $records/end ]] || return 0
  send end "$records/end"
  [[ ! -e $folder/timed-out ]] || reply timed-out
  refresh "$records/output"
  [[ ! -s $records/output/result.json ]] || reply has-result
  [[ -z ${3-} ]] || reply log-size "$(wc -c <"$folder/log")"
  [[ -z ${3-} || ! -e $records/metrics ]] || reply metric-bytes "$(wc -c <"$records/metrics")"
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

# forget_events NAME...
forget_events() { printf '%s\0' "${@/#/events/}" | (cd -- "$run" && xargs -0 rm -f --); }

# has_name_tag NAME_TAG ID LOG TEXT: a test for cancel_where. A job that has lost the tag is known
# by its log, if the attempt's records have its id too.
has_name_tag() {
  local attempt=${3%/log}
  [[ $4 != *"${1#@}"* ]] || return 0
  [[ $attempt == */"${run##*/}"/jobs/*/* && $1 == *- ]] || return 1
  attempt=$run/jobs/${attempt##*/"${run##*/}"/jobs/}
  grep -qsE "^(output|job_id)=$2(;|$)" -- "$attempt/started" "$attempt"/receipt.*
}

# cancel_tagged NAME_TAG: cancels the jobs of the run, or of one attempt.
cancel_tagged() { cancel_where has_name_tag "$1"; }

# is_chosen TOKEN ID LOG TEXT: a test for cancel_where.
is_chosen() { [[ -n ${chosen[$2]-} && (${4,,} == *"$1"* || "$3 $4" == */"${run##*/}"/jobs/*) ]]; }

# cancel_ids TOKEN ID...: leaves out an id that has since gone to a job of no concern to the run.
cancel_ids() {
  local id
  local -A chosen=()
  for id in "${@:2}"; do chosen[$id]=yes; done
  cancel_where is_chosen "$1"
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
  intent_record=$'schema=1\ntime='"$now"$'\nhost='"$HOSTNAME"$'\n.\n'
  submitting=yes SECONDS=0
  group=() group_intents=() group_scripts=() group_tasks=()
  declare -gA sbatch_said=()
}

# find_batch_id NAME_TAG: sets `id` to that of an earlier job of this batch, if it is known beyond doubt.
find_batch_id() {
  local id_line=$'\n[ \t]*([0-9]+)(;[^\n]*)?[ \t\r]*(\n.*)'
  if has_several_clusters || [[ ! $'\n'${sbatch_said[$1]-}$'\n' =~ $id_line ]]; then return 1; fi
  id=${BASH_REMATCH[1]}
  # A second number on a line of its own may be the id as well.
  [[ ! ${BASH_REMATCH[3]} =~ $id_line ]]
}

# fill_in_batch_ids: replaces each <NAME_TAG> in a dependency among `arguments` with that job's id.
# Fails if this batch did not submit that job.
fill_in_batch_ids() {
  local index id tag placeholder='<@([^>]+)>'
  [[ ${arguments[*]} == *'<@'* ]] || return 0
  for index in "${!arguments[@]}"; do
    while [[ ${arguments[index]} == --dependency=* && ${arguments[index]} =~ $placeholder ]]; do
      tag=${BASH_REMATCH[1]}
      find_batch_id "$tag" || return 1
      arguments[index]=${arguments[index]/"<@$tag>"/$id}
    done
  done
}

# choose_optional_arguments SCRIPT: of the `arguments` that are written ?--OPTION, keeps only the first for
# each option with which Slurm could start the job, if any. That must also hold with those written ?+--OPTION.
choose_optional_arguments() {
  local argument chosen_option='' required=() optional=() trial=()
  [[ ${arguments[*]} == *'?'* ]] || return 0
  for argument in "${arguments[@]}"; do
    case $argument in
      '?--'*) optional+=("${argument#?}") ;;
      '?+--'*) trial+=("${argument#??}") ;;
      *) required+=("$argument") ;;
    esac
  done
  arguments=("${required[@]}")
  for argument in ${optional[@]+"${optional[@]}"}; do
    [[ ${argument%%=*} != "$chosen_option" ]] || continue
    sbatch --test-only "${arguments[@]}" "$argument" "$1" >/dev/null 2>&1 3>&- || continue
    ((${#trial[@]} == 0)) || sbatch --test-only "${arguments[@]}" "$argument" "${trial[@]}" "$1" &>/dev/null 3>&- || continue
    arguments+=("$argument")
    chosen_option=${argument%%=*}
  done
}

# add_to_submission ATTEMPT INTENT SCRIPT [TASK]: for each attempt of a pack or an array, before `submit`.
add_to_submission() { group+=("$1") group_intents+=("$2") group_scripts+=("$3") group_tasks+=("${4-}"); }

# prepare_group FOLDER: writes the script of each attempt, and in FOLDER/tasks a link to each array task.
prepare_group() {
  local index folders=() links=()
  ((${#group[@]} > 0)) || return 0
  # Make all attempts' `steps` folders with one mkdir, which saves each job a process.
  for index in "${group[@]}"; do folders+=("$run/jobs/$index/steps"); done
  make_folders -- "${folders[@]}" ${group_tasks[0]:+"$1/tasks"}
  for index in "${!group[@]}"; do
    write_draft "${group_scripts[index]}"
    links+=("$draft" "$run/jobs/${group[index]}/job.sub")
  done
  link_drafts "${links[@]}"
  for index in "${!group[@]}"; do
    link_draft "${links[2 * index]}" "${links[2 * index + 1]}"
    [[ -z ${group_tasks[index]} ]] || ln -sfn -- "../../../${group[index]}" "$1/tasks/${group_tasks[index]}" ||
      cannot_write "in $1/tasks"
  done
}

# start_job SCRIPT_FILE SCRIPT FOLDER: prints the job's id. With --jobid as the only one of `arguments`,
# the script runs here, in a session of its own so that it outlives a broken connection.
start_job() {
  [[ ${arguments[0]} == --jobid=* ]] || exec sbatch "${arguments[@]}" "$1"
  cd -- "$3" && SLURM_JOB_ID=${arguments[0]#*=} setsid --fork bash -c "$2" </dev/null >>pack.log 2>&1 4<&- &&
    echo "${arguments[0]#*=}"
}

# submit ATTEMPT INTENT NAME_TAG SCRIPT SECRET_COUNT [NAME=VALUE...] SBATCH_ARGUMENT...
# Skips the rest of a batch after a failure or 5 s, so that the launcher can react to a stop or a limit.
submit() {
  submit_group "$@"
  group=() group_intents=() group_scripts=() group_tasks=()
}

submit_group() {
  local folder=$run/jobs/$1 said status script index receipt arguments=("${@:6+$5}")
  local receipts=("$folder/receipt.$2")
  if [[ -z $submitting || -e $run/stop || -e ${folder%/*}/stop ]] || ((SECONDS > 5)); then return; fi
  fill_in_batch_ids || return 0
  prepare_group "$folder"
  # A site may rewrite the job's name, but squeue also shows the name of its script.
  write_draft "$4" "$3"
  script=$draft
  choose_optional_arguments "$script"
  create_once "$folder/intent.$2" "$intent_record" || return 0
  # An attempt whose intent another launcher has won is in two Slurm jobs, and its claim decides.
  for ((index = 1; index < ${#group[@]}; index++)); do
    create_once "$run/jobs/${group[index]}/intent.${group_intents[index]}" "$intent_record" &&
      receipts+=("$run/jobs/${group[index]}/receipt.${group_intents[index]}")
  done
  # Only the winner of the intent gets here, so this file and the receipts need no link to decide.
  [[ -e $folder/job.sub ]] || printf %s "$4" >"$folder/job.sub"
  said=$(
    exec 2>&1 3>&-
    for secret in "${@:6:$5}"; do export "${secret?}"; done
    start_job "$script" "$4" "$folder"
  )
  status=$?
  for receipt in "${receipts[@]}"; do
    printf 'schema=1\nstatus=%s\noutput=%s\n.\n' "$status" "${said//$'\n'/$'\n'output=}" >"$receipt"
  done
  if ((status == 0)); then sbatch_said[${3#@}]=$said; else submitting=''; fi
  # A stop order that arrived during sbatch could not cancel this job, so cancel it here.
  refresh "$run" "${folder%/*}" "$folder"
  if [[ -e $run/stop || (${#group[@]} -le 1 && (-e ${folder%/*}/stop || -e $folder/outcome.json)) ]]; then
    cancel_tagged "$3"
  fi
}

# order_stop JOB_FOLDER_NAME RECORD: for the whole run when the name is empty. It runs in a
# subshell, so that the program goes on to cancel the jobs when the disk is too full for the order.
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
  local folder=$run/jobs/$2 tail=''
  refresh "$folder" "$folder$3/output"
  [[ ! -r $folder$3/output/result.json ]] || send result "$folder$3/output/result.json" "$1"
  [[ -r $folder/log ]] || return 0
  # Reading a short log takes no process. `read` succeeds only at a NUL or at its limit.
  if LC_ALL=C IFS='' read -r -d '' -n 2048 tail <"$folder/log"; then tail=$(tail -c 8192 -- "$folder/log" | tr -d '\0'); fi
  reply log-tail "${tail%"${tail##*[!$'\n']}"}" "$1"
}

# publish_outcome KEY ATTEMPT DOCUMENT: replies with another launcher's if that came first.
publish_outcome() {
  [[ -d $run/jobs/$2 ]] || make_folders -- "$run/jobs/$2"
  publish "$run/jobs/$2/outcome.json" "$3" || send outcome "$run/jobs/$2/outcome.json" "$1"
}

release_run() { [[ -e $run/released ]] || publish "$run/released" $'schema=1\n.\n'; }

refuse_to_supersede() {
  fail "run ${run##*/} belongs to $owner and has not finished, so it was not superseded and no job was submitted.
Cancel it as $owner, or use another group."
}

# stop_other_users_run RECORD: refuses while it has a job that may be in the queue, since only the
# owner can cancel that.
stop_other_users_run() {
  local intent
  for intent in "$run"/jobs/*/*/intent.1; do
    highest "${intent%/*}/requeue"
    [[ -e ${intent%/*}/outcome.json || (-e ${intent%/*}/end && $number == 0) ]] || refuse_to_supersede
  done
  if [[ -w $run && -w $run/tmp ]]; then order_stop '' "$1"; fi
}

# supersede RUN_FOLDER RECORD NAME_TAG GROUP_FOLDER_NAME: a member leaves its group only once its
# jobs are cancelled, so a failure here is mended by the next run.
supersede() {
  local queued
  run=$1
  refresh "${run%/*}" "$run"
  if [[ -d $run && ! -x $run ]]; then
    # This user cannot read the run's folder, so only Slurm can tell whether the run is still going.
    owner=$(stat -L -c %U -- "$run")
    queued=$(command squeue --user="$owner" --all --federation --noheader --format='%j %o' 3>&-) || return
    [[ $queued != *"${3#@}"* ]] || refuse_to_supersede
  elif [[ -e $run/plan.json ]]; then
    find_owner
    if [[ -n $owner ]]; then stop_other_users_run "$2"; else order_stop '' "$2"; fi
  fi
  cancel_tagged "$3" && leave_group "$4" "$1"
}
