# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Finds out whether a step of a user's script failed. The stand-in for srun (stand_in.sh) knows how each
# of its calls ended, and which ones the script stopped on purpose. For a direct call, which goes past
# it, there are the notes of direct_calls.sh, the controller, srun's messages and accounting.

# Slurm ends a stopped step's tasks with INT, TERM or KILL, whatever srun then returns.
guard_stop_codes=' 130 137 143'

# What srun says as it gives up on a node of a step. It may then exit with 0.
guard_lost_node='srun: error: (.*[Aa]borting, (io error|step missing|can not test)|Cannot communicate with node'
guard_lost_node+='|timeout waiting for task launch)'

# The job's id, as a regex, its nodes and their number. For a heterogeneous job, Slurm's plain variables
# have only the first component, and these have all.
guard_job_ids=$SLURM_JOB_ID guard_node_list=${SLURM_JOB_NODELIST-} guard_node_count=${SLURM_JOB_NUM_NODES:-1}
for ((guard_group = 1; guard_group < ${SLURM_HET_SIZE:-1}; guard_group++)); do
  guard_names=(SLURM_JOB_{ID,NODELIST,NUM_NODES}"_HET_GROUP_$guard_group")
  guard_job_ids+="|${!guard_names[0]}" guard_node_list+=",${!guard_names[1]}"
  guard_node_count=$((guard_node_count + ${!guard_names[2]:-0}))
done

# Whether a task may run on another node than the guard. In a pack, that goes for a job on one node too.
guard_has_other_nodes() {
  ((guard_node_count > 1)) || [[ -n ${HPCLAUNCH_NODES-} && $HPCLAUNCH_NODES != "${SLURMD_NODENAME-}" ]]
}

# Has the stand-in make itself SLURM_EPILOG, to note the exit code of each direct call, whatever its SLURM_CONF. It
# keeps the epilog that it replaces in HPCLAUNCH_EPILOG. This is for where Slurm's worst step cannot tell of a failure:
# under stepmgr the controller has none, and in a pack it covers many jobs.
guard_use_epilog() { export HPCLAUNCH_EPILOG=${HPCLAUNCH_EPILOG-}; }

# Sets the environment that leads the script's srun calls to the stand-in.
guard_watch_steps() {
  local guard_name guard_bin=${0%/*}/bin
  export HPCLAUNCH_STEP_RECORDS=$guard_records/steps HPCLAUNCH_STEPS_OF_JOB=$SLURM_JOB_ID
  # Under sbatch a script that asks for no task count gets none. With one, `srun -N9` shrinks to fit and succeeds.
  if [[ -n ${guard_default_tasks-} ]] && ! grep -qE 'SLURM_N(TASKS|PROCS)' -- "$guard_script"; then
    unset SLURM_NTASKS SLURM_NPROCS
  fi
  export HPCLAUNCH_DEFAULT_TASKS=${guard_default_tasks:+${SLURM_NTASKS-}} HPCLAUNCH_WRAPPERS=env
  export HPCLAUNCH_SITE_CONF=${SLURM_CONF-} HPCLAUNCH_SLURM_CONF=$guard_conf
  [[ -z $guard_conf ]] || export SLURM_CONF=$guard_conf
  [[ -z ${SLURM_STEPMGR-} ]] || guard_use_epilog
  mkdir -p -- "$HPCLAUNCH_STEP_RECORDS" || guard_quit "cannot write in $guard_records"
  HPCLAUNCH_SRUN_PATHS=$(LC_ALL=C grep -aoE '(/[[:alnum:]_.+-]+)*/srun\b' -- "$guard_script" | sort -u | tr '\n' :)
  # A wrapper is a program that runs another, such as `env` or `timeout`, and can be given the real srun. Its
  # stand-in costs a start of bash for each call, so only a script that names that srun gets them all.
  if [[ -n $HPCLAUNCH_SRUN_PATHS ]] || grep -qE '\benv\b.*\bPATH=' -- "$guard_script"; then
    guard_bin+=-wrappers HPCLAUNCH_WRAPPERS+=' timeout time nice ionice nohup setsid stdbuf taskset numactl xargs'
  fi
  export HPCLAUNCH_STAND_IN=$guard_bin/srun HPCLAUNCH_BASH_ENV=${BASH_ENV-}
  # Scripts look for Slurm's other commands beside srun. The stand-in just passes those on.
  for guard_name in kill pkill killall scancel sacct salloc sbatch sbcast scontrol sinfo squeue sstat \
    $HPCLAUNCH_WRAPPERS; do
    [[ -e $guard_bin/$guard_name ]] || ! type -P "$guard_name" >/dev/null ||
      ln -s srun "$guard_bin/$guard_name" 2>/dev/null
  done
  # Bash expands the value of BASH_ENV, so a path with a `$` in it could not stand there.
  # shellcheck disable=SC2016
  export HPCLAUNCH_SRUN_PATHS BASH_ENV='${HPCLAUNCH_STAND_IN-}'
}

guard_is_packed() { [[ -n ${HPCLAUNCH_NODES-} && $guard_stage != preflight ]]; }

# Has the stand-in note the srun calls of a command's own tasks, and those of `before` and `after`, since Slurm keeps no
# record of one that it refuses.
guard_watch_nested_steps() {
  export HPCLAUNCH_STEP_RECORDS=$guard_records/steps HPCLAUNCH_STEPS_OF_JOB=$SLURM_JOB_ID
  export HPCLAUNCH_STAND_IN=${0%/*}/bin/srun HPCLAUNCH_BASH_ENV=${BASH_ENV-}
  if guard_is_packed || [[ -n ${SLURM_STEPMGR-} ]]; then guard_use_epilog; fi
  # shellcheck disable=SC2016  # Bash expands it as it starts.
  export BASH_ENV='${HPCLAUNCH_STAND_IN-}'
  [[ -n $guard_stage ]] || export HPCLAUNCH_ONLY_NESTED=1 HPCLAUNCH_CALLER_STEP=${SLURM_STEP_ID-}
  PATH=${0%/*}/bin:$PATH
  [[ -d $HPCLAUNCH_STEP_RECORDS ]] || mkdir -p -- "$HPCLAUNCH_STEP_RECORDS" || guard_quit "cannot write in $guard_records"
}

# Sets guard_slurm to STATE/WORST_STEP. The controller soon forgets a job, and without accounting a
# script's steps would be lost with it.
guard_ask_slurm() {
  local guard_line guard_state='' guard_worst='' guard_rank guard_highest=-1
  guard_slurm=''
  [[ $guard_kind != step ]] || return 0
  # A heterogeneous job has a line for each component.
  while read -r guard_line; do
    [[ $guard_line =~ \<([A-Z_]+)/(([0-9]+):)?([0-9]+)\> ]] || continue
    [[ $guard_state == RUNNING ]] || guard_state=${BASH_REMATCH[1]}
    guard_rank=$((${BASH_REMATCH[3]:-0} << 8 | BASH_REMATCH[4]))
    ((guard_rank <= guard_highest)) || guard_highest=$guard_rank guard_worst=${BASH_REMATCH[2]}${BASH_REMATCH[4]}
    guard_slurm=$guard_state/$guard_worst
  done < <(squeue -h -j "$guard_job" -t all -O 'UserID:<,State:/,DerivedEC:>' 2>/dev/null)
}

# guard_decode STATUS: sets guard_code to a shell's exit code for CODE:SIGNAL, or for a wait status.
guard_decode() {
  if ((${1#*:} & 127)); then
    guard_code=$((128 + (${1#*:} & 127)))
  elif [[ $1 == *:* ]]; then
    guard_code=${1%:*}
  else
    guard_code=$(($1 >> 8))
  fi
}

# guard_decode_message MESSAGE: sets guard_code to the exit code that srun's line about a task tells of.
guard_decode_message() {
  case $1 in
    *'exit code '*) guard_code=${1##* } ;;
    *Interrupt) guard_code=130 ;;
    *Killed) guard_code=137 ;;
    *Terminated) guard_code=143 ;;
    *) guard_code=1 ;;
  esac
}

# guard_was_only_printed LINE MESSAGES: whether a line about a task's exit code came from a task, as in an old log.
# srun tells of each task once, so it did if that task's end comes later in MESSAGES. Steps within steps can repeat
# a task's number, so this holds only where Slurm's worst step would still show a real failure.
guard_was_only_printed() {
  local guard_task_id guard_range guard_later=${2#*"$1"}
  [[ $guard_kind != step && $1 =~ \ tasks?\ ([0-9]+).*exit\ code ]] || return
  guard_task_id=$((10#${BASH_REMATCH[1]}))
  while [[ $guard_later =~ \ tasks?\ ([0-9]+([,-][0-9]+)*):(.*) ]]; do
    guard_later=${BASH_REMATCH[3]}
    for guard_range in ${BASH_REMATCH[1]//,/ }; do
      ((guard_task_id < 10#${guard_range%%-*} || guard_task_id > 10#${guard_range##*-})) || return 0
    done
  done
  return 1
}

# guard_count_step STATUS: sets guard_failed_step to the exit code of a step, unless that is set already or
# a step that was stopped on purpose explains the code.
guard_count_step() {
  local guard_code
  guard_decode "$1"
  if ((guard_failed_step == 0)) && [[ "$guard_excused " != *" $guard_code "* ]]; then
    guard_failed_step=$guard_code
  fi
}

# Stops the calls that the script left running. Slurm reports a crashed task only once its step
# is over.
guard_stop_steps() {
  local guard_what guard_id guard_tenths=0
  local -A guard_open=()
  [[ -e $guard_records/steps/calls ]] || return 0
  while read -r guard_what guard_id _; do
    case $guard_what in
      start) guard_open[$guard_id]=1 ;;
      end) unset "guard_open[$guard_id]" ;;
    esac
  done <"$guard_records/steps/calls"
  for guard_id in "${!guard_open[@]}"; do
    # The id of a call that was killed may be another process's by now.
    if grep -qzxF "HPCLAUNCH_STEP_RECORDS=$guard_records/steps" "/proc/$guard_id/environ"; then
      : >"$guard_records/steps/stop.all"
      kill -TERM "$guard_id"
    else
      unset "guard_open[$guard_id]"
    fi
  done
  for guard_id in "${!guard_open[@]}"; do
    while kill -0 "$guard_id" && ((guard_tenths++ < 300)); do sleep 0.1; done
  done
} 2>/dev/null

# Reads the notes on srun's calls. Sets:
#   guard_failed_step   the exit code that fails the job, or 0
#   guard_stops         the number of calls that the script stopped
#   guard_excused       the exit codes that those stops explain
#   guard_refused       the number of direct calls that got no step
#   guard_noted_stops   the number of direct calls that were stopped
#   guard_failed_said   srun's messages in the failed call
#   guard_only_printed  the lines that only look like such messages
#   guard_orphans       the steps that have outlived their srun
guard_read_steps() {
  local guard_what guard_id guard_word guard_code guard_place guard_direct=()
  # For each call, in the order of their starts: how it ended, what srun said, what it said of tasks before any
  # stop, and whether a stop has begun.
  local guard_ends=() guard_said=() guard_early=() guard_stopping=() guard_line
  local -A guard_place_of=()
  # Under `last`, a call of the body makes good the body's earlier ones. These are the places of the body's first
  # call and of `after`'s, the number of direct calls before the body, and whether the failure so far is the body's.
  local guard_body_from=0 guard_after_from='' guard_direct_before=0 guard_in_body guard_by_body=0
  guard_failed_step=0 guard_excused='' guard_slurm='' guard_saw_failure=0 guard_refused=0 guard_orphans=''
  guard_stops=0 guard_noted_stops=0 guard_failed_said='' guard_only_printed=''
  if [[ -e $guard_records/steps/calls ]]; then
    while read -r guard_what guard_id guard_word guard_code; do
      if [[ $guard_what == @(start|direct) && $guard_kind == last && -z $guard_after_from ]]; then
        guard_direct=("${guard_direct[@]:0:guard_direct_before}")
      fi
      guard_place=${guard_place_of[${guard_id:-0}]-}
      case $guard_what${guard_place:+.} in
        body) guard_body_from=${#guard_ends[@]} guard_direct_before=${#guard_direct[@]} ;;
        after) guard_after_from=${#guard_ends[@]} ;;
        direct*) guard_direct+=("$guard_id") ;;
        start*)
          guard_place_of[$guard_id]=${#guard_ends[@]}
          # A call that records no end was killed, or would not stop.
          guard_ends+=("$guard_word 137")
          ;;
        said.)
          guard_said[guard_place]+="${guard_word#:} $guard_code"$'\n'
          [[ $guard_code == error:* ]] || guard_stopping[guard_place]=1
          [[ -n ${guard_stopping[guard_place]-} ]] || guard_early[guard_place]+=$guard_code$'\n'
          ;;
        stop.) guard_stopping[guard_place]=1 ;;
        end.) guard_ends[guard_place]="$guard_word $guard_code" ;;
      esac
    done <"$guard_records/steps/calls"
  fi
  for guard_place in "${!guard_ends[@]}"; do
    guard_word=${guard_ends[guard_place]} guard_code=${guard_ends[guard_place]#* }
    guard_in_body=$((guard_place >= guard_body_from && guard_place < ${guard_after_from:-guard_place + 1}))
    # srun may exit with 0 when a task could not be launched.
    [[ $guard_code != 0 || ${guard_said[guard_place]-} != *' launch failed: '* ]] || guard_code=1
    # A task that failed before the script stopped its call still fails the job. Not so when Slurm is ending the job,
    # since it signals the tasks with no warning.
    if [[ $guard_word == stopped* && -n ${guard_early[guard_place]-} ]] && ((!guard_terminated)); then
      while read -r guard_line; do
        if guard_was_only_printed "$guard_line" "${guard_said[guard_place]}"; then
          guard_only_printed+="srun: $guard_line"$'\n'
          continue
        fi
        guard_word=ended guard_said[guard_place]="srun: $guard_line"$'\n'
        guard_decode_message "$guard_line"
        break
      done <<<"${guard_early[guard_place]%$'\n'}"
    fi
    # A crash that srun heard of only after the stop shows in its exit code: SIGILL to SIGFPE, or SIGSEGV.
    if [[ $guard_word == stopped* && $guard_code != 13[2-69] ]]; then
      guard_excused=${guard_excused:-$guard_stop_codes} guard_stops=$((guard_stops + 1))
      ((guard_code <= 128)) || [[ "$guard_excused " == *" $guard_code "* ]] || guard_excused+=" $guard_code"
    elif ((guard_failed_step == 0)) || { [[ $guard_kind == last ]] && ((guard_by_body && guard_in_body)); }; then
      guard_failed_step=$guard_code guard_failed_said='' guard_by_body=$guard_in_body
      ((guard_code == 0)) || guard_saw_failure=1 guard_failed_said=${guard_said[guard_place]-}
    fi
  done
  for guard_id in "${guard_direct[@]}"; do
    ! guard_was_refused "$guard_id" || guard_refused=$((guard_refused + 1))
  done
  if [[ $guard_kind == step ]]; then
    guard_count_direct_exits 255
    return 0
  fi
  guard_ask_slurm
  for guard_id in "$guard_records/steps/direct."*; do
    guard_id=${guard_id##*/direct.}
    guard_note_stop "$guard_id"
    [[ ! -e $guard_records/steps/stopped.$guard_id ]] || guard_noted_stops=$((guard_noted_stops + 1))
  done
  ((guard_status || guard_failed_step || guard_terminated)) || guard_orphans=$(guard_list_orphans)
}

# guard_list_accounted_steps STOPS: prints JOB.STEP|START|CODE:SIGNAL|STATE for each step, or nothing when
# there is no accounting. STOPS is the number of direct calls that were stopped.
guard_list_accounted_steps() {
  local guard_ask=(timeout 20 sacct -n -P -j "$guard_job" -o 'JobID,Start,ExitCode,State')
  # A step's record can take some seconds to reach accounting. After a requeue the launcher cannot tell
  # this start's steps from earlier ones, so the guard must wait for them. And until a stopped step is listed,
  # its stop would excuse another.
  if [[ $guard_earlier_step == *[1-9]* || $1 != 0 ]]; then "${guard_ask[@]}" >/dev/null && sleep 6; fi
  SLURM_TIME_FORMAT=%s "${guard_ask[@]}"
} 2>/dev/null

# guard_srun_said GREP_ARGUMENT...: searches srun's messages in the log.
guard_srun_said() {
  # With no messages, a quiet search fails without starting grep.
  [[ -n $guard_messages || $1 != -q ]] || return
  LC_ALL=C grep -a -E "$@" <<<"$guard_messages"
}

# guard_fail_step WHY: for a failure that the log would not otherwise explain.
guard_fail_step() {
  ((guard_failed_step != 0)) || echo "hpclaunch: $1"
  guard_count_step 1:0
}

# guard_count_direct_exits HIGHEST: counts the exit codes that srun's epilog noted, up to this one.
guard_count_direct_exits() {
  local guard_end guard_code
  [[ -e $guard_records/steps/direct-exits ]] || return 0
  while read -r _ guard_end; do
    guard_decode "$guard_end"
    ((guard_code > $1)) || guard_count_step "$guard_end"
  done <"$guard_records/steps/direct-exits"
}

# Prints how many direct calls the script stopped. Where the hooks could not watch one, srun's message
# on SIGTERM still tells, unless `timeout` may have sent that.
guard_count_direct_stops() {
  local guard_told=0 guard_own=()
  if [[ -n $guard_conf ]] && ! grep -qs . "$guard_records/steps/direct."*; then
    [[ ! -e $guard_records/steps/terminated ]] || mapfile guard_own <"$guard_records/steps/terminated"
    guard_told=$(($(guard_srun_said -c 'srun: forcing job termination$') - ${#guard_own[@]}))
  fi
  echo "$((guard_told > guard_noted_stops ? guard_told : guard_noted_stops))"
}

# guard_count_killed STOPS STATUS...: a stop explains one step that a signal ended, so any further one has
# failed, as when it ran out of memory.
guard_count_killed() {
  local guard_end guard_code guard_left=$1 guard_excused=''
  for guard_end in "${@:2}"; do
    guard_decode "$guard_end"
    ((guard_code <= 128 || guard_left-- > 0)) || guard_count_step "$guard_end"
  done
}

# Sets guard_failed_step if the step of a direct call failed.
guard_judge_direct_calls() {
  local guard_worst=${guard_slurm#*/} guard_code guard_id guard_start guard_direct_stops guard_state
  local guard_ends=() guard_uncancelled=()
  guard_direct_stops=$(guard_count_direct_stops)
  ((guard_direct_stops == 0)) || guard_excused=${guard_excused:-$guard_stop_codes}
  [[ -z $guard_worst || $guard_worst == "$guard_earlier_step" ]] || guard_count_step "$guard_worst"
  # Count only exit codes up to 128. A higher one may be a signal that reached srun after its tasks had ended well,
  # which the controller's worst step shows better.
  guard_count_direct_exits 128
  # The gate misses a call whose SLURM_CONF does not lead to it.
  if guard_srun_said -e "srun: error: Unable to create step for job ($guard_job_ids): " \
    -e '^[^ ]*srun: ((unrecognized|invalid) option|option .* (requires an|is ambiguous|doesn.t allow))' \
    -e '^srun: (fatal: |error: (Invalid |invalid |Only allocated |Unable to (allocate|confirm) ))' |
    grep -a -v -q 'already completing'; then
    guard_count_step 1:0
  fi
  # The script may have sent srun's messages to a file. After a requeue, those could be old.
  if [[ -z ${SLURM_RESTART_COUNT-} ]] && (guard_enter_workdir &&
    timeout 10 find . -maxdepth 2 -type f -newer "$guard_attempt/started" -size -65536k -exec \
      grep -I -h -E -e "srun: error: Unable to create step for job ($guard_job_ids): " \
      -e "$guard_lost_node" {} +) 2>/dev/null |
    grep -v -q 'already completing'; then
    guard_count_step 1:0
  fi
  # The controller keeps only the worst step of all starts, and under stepmgr none.
  [[ -n ${SLURM_STEPMGR-} || -z $guard_worst || $guard_worst == *[1-9]* ]] || return 0
  guard_count_direct_exits 255
  ((guard_failed_step == 0)) || return 0
  while read -r guard_code; do
    if [[ $guard_only_printed == *"$guard_code"$'\n'* ]]; then
      guard_only_printed=${guard_only_printed/"$guard_code"$'\n'/}
      continue
    fi
    # Slurm ranks any exit code above a signal. So if its worst step is a signal, a task only printed this line,
    # unless the step is a direct call's that has yet to end.
    [[ $guard_code != *'exit code '* || -n ${SLURM_STEPMGR-} || ! $guard_worst =~ ^(0:)?[0-9]{1,2}$ ]] ||
      compgen -G "$guard_records/steps/direct.*" >/dev/null || continue
    guard_decode_message "$guard_code"
    guard_count_step "$guard_code:0"
  done < <(guard_srun_said -o 'srun: error: [^ ]+: tasks? [0-9,-]+: [A-Za-z/ ]+[0-9]*')
  while IFS='|' read -r guard_id guard_start guard_code guard_state; do
    if [[ $guard_id =~ \.[0-9]+$ && $guard_start =~ ^[0-9]+$ && $guard_code =~ ^[0-9]+:[0-9]+$ ]] &&
      ((guard_start >= guard_began)); then
      guard_count_step "$guard_code"
      guard_ends+=("$guard_code")
      [[ $guard_state == 'CANCELLED by '* ]] || guard_uncancelled+=("$guard_code")
    fi
  done < <(guard_list_accounted_steps "$guard_direct_stops")
  # The rest looks for steps that were killed unseen, which only those of direct calls can be.
  compgen -G "$guard_records/steps/direct.*" >/dev/null || return 0
  guard_count_killed "$((guard_stops + guard_direct_stops))" "${guard_ends[@]}"
  # Slurm always cancels the step of a direct call that is stopped, so such a stop explains no uncancelled step.
  guard_count_killed "$guard_stops" "${guard_uncancelled[@]}"
  [[ -e $guard_records/steps/direct-exits ]] || return 0
  guard_ends=()
  while read -r guard_id guard_code; do
    [[ -e $guard_records/steps/stopped.$guard_id ]] || guard_ends+=("$guard_code")
  done <"$guard_records/steps/direct-exits"
  guard_count_killed "$((guard_direct_stops - guard_noted_stops))" "${guard_ends[@]}"
}

# Sets guard_failed_step for a failure that no exit code of the stand-in shows. The log must be complete.
guard_find_other_failures() {
  local guard_messages='' guard_id
  ! guard_log_may_have 'srun: ' || guard_messages=$(guard_search_log 'srun: ' | tr -d '\0')
  # The launcher finds the failed node in these lines.
  if [[ $guard_failed_said =~ srun:\ error:[[:print:]]* && $guard_messages != *"${BASH_REMATCH[0]}"* ]]; then
    printf '%s\n%s' 'hpclaunch: srun said this of the failed step, but not to the log:' "$guard_failed_said"
  fi
  if guard_srun_said -q "$guard_lost_node"; then guard_count_step 1:0; fi
  if guard_srun_said -q -e "$guard_lost_node" -e 'srun: error: (Timed out waiting for job step|Task launch for )'; then
    guard_warn_pack
  fi
  if [[ -e $guard_records/stuck-srun ]]; then
    echo "hpclaunch: a step for job $SLURM_JOB_ID lost a node, and srun was killed since it would have waited for ever"
    guard_count_step 1:0
    guard_warn_pack
  fi
  # srun drops the output that it could not write within a minute of the step's end, and exits with 0.
  if ((!guard_status && !guard_stops && !guard_terminated)) && guard_srun_said -q 'srun: error: .*Abandoning IO '; then
    guard_write_error=${guard_write_error:-srun dropped output that was not read in time}
  fi
  # Whatever made srun abort a step, this says that some task never reported its end.
  if [[ -z $guard_excused ]] && guard_srun_said -q 'srun: error: Timed out waiting for job step to complete'; then
    guard_count_step 1:0
  fi
  if guard_is_packed && [[ $guard_kind == step && -z $guard_excused ]] && ((guard_status == 0)) &&
    guard_srun_said -q 'srun: error: ([^ ]+: tasks? [0-9,-]+|task [0-9]+ launch failed): '; then
    guard_count_step 1:0
  fi
  if [[ $guard_kind == step ]]; then
    # Slurm keeps no record of an srun call that it refused to one of the command's tasks.
    if ((guard_status == 0)) && guard_srun_said -q "srun: error: Unable to create step for job ($guard_job_ids): " &&
      ! guard_srun_said -q 'already completing'; then
      guard_count_step 1:0
    fi
    return 0
  fi
  # A stop kills tasks too, so only the order of a direct call's messages shows one that had been killed already.
  if [[ -e $guard_records/steps/killed-early ]] ||
    { [[ $guard_kind == worst && $guard_messages == *': Killed'* ]] && guard_was_killed_early <<<"$guard_messages"; }; then
    guard_failed_step=$((guard_failed_step ? guard_failed_step : 137))
  fi
  [[ ! -e $guard_records/steps/too-wide ]] || guard_fail_step 'an srun call asked for more nodes than the job has'
  # Skip this once a failure is known: under `steps: last`, Slurm's records also hold those that a later step made
  # good.
  ((guard_saw_failure)) || guard_judge_direct_calls
  # `timeout` waits only for its own child, so Slurm may not have this step's end yet.
  for guard_id in "$guard_records/steps/timed-out."*; do
    [[ ! -e $guard_id || -e $guard_records/steps/stopped.${guard_id##*/timed-out.} ]] || ((guard_saw_failure)) ||
      guard_fail_step 'timeout ended an srun call of this script'
  done
  # A call that was stopped while it waited for resources got no step either.
  if ((guard_refused && !guard_terminated)) &&
    ((guard_refused > $(guard_srun_said -c 'srun: Cancelled pending (job )?step'))); then
    guard_fail_step 'Slurm refused an srun call of this script. Keep what srun prints to see why'
  fi
  for guard_id in $guard_orphans; do
    if ((guard_failed_step == 0)) && guard_is_lost "$guard_id"; then
      guard_fail_step "step $guard_id lost a node, which never reported the end of its tasks"
      guard_warn_pack
    fi
  done
}

# `guard.sh --hook FUNCTION ARGUMENT...` runs that function, and no job.
if [[ ${1-} == --hook ]]; then
  "${@:2}"
  exit
fi
