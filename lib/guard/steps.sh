# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Finds out whether a step of a user's script failed. The stand-in for srun is the first witness: it
# alone knows of every refused call, and of the steps that the script stopped on purpose. For a call
# that went past it, the witnesses are the controller, srun's words in the log, and accounting.

# Slurm ends a stopped step's tasks with INT, TERM or KILL, whatever srun then returns.
guard_stop_codes=' 130 137 143'

# What srun says as it gives up on a node of a step. It may then exit with 0.
guard_lost_node='srun: error: (.*[Aa]borting, (io error|step missing|can not test)|Cannot communicate with node'
guard_lost_node+='|timeout waiting for task launch)'

# Sets the environment that leads the script's srun calls to the stand-in.
guard_watch_steps() {
  local guard_name guard_bin=${0%/*}/bin
  export HPCLAUNCH_STEP_RECORDS=$guard_records/steps HPCLAUNCH_STEPS_OF_JOB=$SLURM_JOB_ID
  export HPCLAUNCH_DEFAULT_TASKS=${guard_default_tasks:+${SLURM_NTASKS-}} HPCLAUNCH_WRAPPERS=''
  mkdir -p -- "$HPCLAUNCH_STEP_RECORDS" || guard_quit "cannot write in $guard_records"
  HPCLAUNCH_SRUN_PATHS=$(LC_ALL=C grep -aoE '(/[[:alnum:]_.+-]+)*/srun\b' -- "$guard_script" | sort -u | tr '\n' :)
  # Only a script that could lead these to another srun gets stand-ins for them, since each costs a
  # start of bash.
  if [[ -n $HPCLAUNCH_SRUN_PATHS ]] || grep -qE '\benv\b.*\bPATH=' -- "$guard_script"; then
    guard_bin+=-wrappers HPCLAUNCH_WRAPPERS='env timeout time nice ionice nohup setsid stdbuf taskset numactl xargs'
  fi
  export HPCLAUNCH_STAND_IN=$guard_bin/srun HPCLAUNCH_BASH_ENV=${BASH_ENV-}
  # Scripts look for Slurm's other commands beside srun. The stand-in just passes those on.
  for guard_name in kill pkill killall scancel sacct salloc sbatch sbcast scontrol sinfo squeue sstat \
    $HPCLAUNCH_WRAPPERS; do
    [[ -e $guard_bin/$guard_name ]] || ! type -P "$guard_name" >/dev/null ||
      ln -s srun "$guard_bin/$guard_name" 2>/dev/null
  done
  # Bash expands the value of BASH_ENV, so the path itself could not be trusted there.
  # shellcheck disable=SC2016
  export HPCLAUNCH_SRUN_PATHS BASH_ENV='${HPCLAUNCH_STAND_IN-}'
}

# Sets guard_slurm to STATE/WORST_STEP. The controller soon forgets a job, and without accounting a
# script's steps would be lost with it.
guard_ask_slurm() {
  guard_slurm=''
  if [[ $guard_kind != step ]] &&
    [[ $(squeue -h -j "$SLURM_JOB_ID" -t all -O 'UserID:<,State:/,DerivedEC:>' 2>/dev/null) =~ \<([A-Z_]+/[0-9:]+)\> ]]; then
    guard_slurm=${BASH_REMATCH[1]}
  fi
}

# guard_witness STATUS: a step ended so, as CODE:SIGNAL or as a wait status. That is a failure
# unless a step that was stopped on purpose explains it.
guard_witness() {
  local guard_code=$((${1%:*} >> 8)) guard_signal=$((${1#*:} & 127))
  [[ $1 != *:* ]] || guard_code=${1%:*}
  ((guard_signal == 0)) || guard_code=$((128 + guard_signal))
  if ((guard_failed_step == 0)) && [[ "$guard_excused " != *" $guard_code "* ]]; then
    guard_failed_step=$guard_code
  fi
}

# Stops the calls that the script left running. Slurm tells of a task that has crashed in one only
# once its step is over.
guard_stop_steps() {
  local guard_what guard_id guard_tenths=0
  local -A guard_open=()
  [[ -e $guard_records/steps/calls ]] || return 0
  while read -r guard_what guard_id _; do
    if [[ $guard_what == start ]]; then guard_open[$guard_id]=1; else unset "guard_open[$guard_id]"; fi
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

# Sets guard_failed_step to the exit code that counts, or 0, and guard_excused to those that do not.
guard_read_steps() {
  local guard_what guard_id guard_word guard_code guard_ends=()
  local -A guard_place_of=()
  guard_failed_step=0 guard_excused='' guard_slurm='' guard_saw_failure=0
  [[ $guard_kind != step ]] || return 0
  if [[ -e $guard_records/steps/calls ]]; then
    while read -r guard_what guard_id guard_word guard_code; do
      if [[ $guard_what == start ]]; then
        guard_place_of[$guard_id]=${#guard_ends[@]}
        # A call that records no end was killed, or would not stop.
        guard_ends+=("$guard_word 137")
      elif [[ -n ${guard_place_of[$guard_id]-} ]]; then
        guard_ends[${guard_place_of[$guard_id]}]="$guard_word $guard_code"
      fi
    done <"$guard_records/steps/calls"
  fi
  for guard_word in "${guard_ends[@]}"; do
    guard_code=${guard_word#* }
    # A task that had crashed before the stop shows in srun's exit code: SIGILL to SIGFPE, or SIGSEGV.
    if [[ $guard_word == stopped* && $guard_code != 13[2-69] ]]; then
      guard_excused=${guard_excused:-$guard_stop_codes}
      ((guard_code <= 128)) || [[ "$guard_excused " == *" $guard_code "* ]] || guard_excused+=" $guard_code"
    elif [[ $guard_kind == last ]] || ((guard_failed_step == 0)); then
      guard_failed_step=$guard_code
      ((guard_code == 0)) || guard_saw_failure=1
    fi
  done
  guard_ask_slurm
}

# Prints JOB.STEP|START|CODE:SIGNAL for each step, or nothing when there is no accounting.
guard_list_accounted_steps() {
  local guard_ask=(timeout 20 sacct -n -P -j "$SLURM_JOB_ID" -o 'JobID,Start,ExitCode')
  # A record can take some seconds to get there. After a requeue, nobody else will ask for these.
  if [[ $guard_earlier_step == *[1-9]* ]]; then "${guard_ask[@]}" >/dev/null && sleep 6; fi
  SLURM_TIME_FORMAT=%s "${guard_ask[@]}"
} 2>/dev/null

# Sets guard_failed_step from the other witnesses, if the stand-in saw no failure.
guard_search_for_unseen_steps() {
  local guard_worst=${guard_slurm#*/} guard_code guard_id guard_start
  if ((guard_failed_step == 0)) && guard_search_log -q "$guard_lost_node"; then guard_failed_step=1; fi
  # Whatever made srun abort a step, this says that some task never reported its end.
  if ((guard_failed_step == 0)) && [[ -z $guard_excused ]] &&
    guard_search_log -q 'srun: error: Timed out waiting for job step to complete'; then
    guard_failed_step=1
  fi
  # Under `last`, a failure that the stand-in saw and a later step made good is in all records too.
  [[ $guard_kind != step ]] && ((!guard_saw_failure)) || return 0
  # srun says this when it gets SIGTERM. Who sent that is not known, so `timeout` must be ruled out.
  if [[ -z $guard_excused ]] && guard_search_log -q 'srun: forcing job termination$' &&
    ! grep -qw timeout -- "$guard_script"; then
    guard_excused=$guard_stop_codes
  fi
  [[ -z $guard_worst || $guard_worst == "$guard_earlier_step" ]] || guard_witness "$guard_worst"
  if guard_search_log -e "srun: error: Unable to create step for job $SLURM_JOB_ID: " \
    -e '^[^ ]*srun: ((unrecognized|invalid) option|option .* (requires an|is ambiguous|doesn.t allow))' \
    -e '^srun: (fatal: |error: (Invalid |invalid |Only allocated |Unable to (allocate|confirm) ))' |
    grep -a -v -q 'already completing'; then
    guard_witness 1:0
  fi
  # The script may have sent srun's words to a file. After a requeue, those could be old.
  if [[ -z ${SLURM_RESTART_COUNT-} ]] && (guard_enter_workdir &&
    timeout 10 find . -maxdepth 2 -type f -newer "$guard_attempt/started" -size -65536k -exec \
      grep -I -h -E -e "srun: error: Unable to create step for job $SLURM_JOB_ID: " \
      -e "$guard_lost_node" {} +) 2>/dev/null |
    grep -v -q 'already completing'; then
    guard_witness 1:0
  fi
  # The controller keeps only the worst step of all starts, and under stepmgr none.
  [[ -n ${SLURM_STEPMGR-} || -z $guard_worst || $guard_worst == *[1-9]* ]] || return 0
  ((guard_failed_step == 0)) || return 0
  while read -r guard_code; do
    case $guard_code in
      *'exit code '*) guard_witness "${guard_code##* }:0" ;;
      *Interrupt) guard_witness 0:2 ;;
      *Killed) guard_witness 0:9 ;;
      *Terminated) guard_witness 0:15 ;;
      *) guard_witness 1:0 ;;
    esac
  done < <(guard_search_log -o 'srun: error: [^ ]+: tasks? [0-9,-]+: [A-Za-z/ ]+[0-9]*')
  while IFS='|' read -r guard_id guard_start guard_code; do
    if [[ $guard_id =~ \.[0-9]+$ && $guard_start =~ ^[0-9]+$ && $guard_code =~ ^[0-9]+:[0-9]+$ ]] &&
      ((guard_start >= guard_began)); then
      guard_witness "$guard_code"
    fi
  done < <(guard_list_accounted_steps)
}
