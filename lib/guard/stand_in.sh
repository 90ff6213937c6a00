#!/bin/bash -p
# shellcheck disable=SC2030,SC2031,SC2034
{ hpclaunch_options=$- && set +aeuxv; } 2>/dev/null
# The line above must come first, since `bash -v` prints all that is before it. The shebang's -p keeps bash from
# reading BASH_ENV, which is this file. stand_in_setup.sh is appended to this file.
#
# Stands in for srun in a user's script, and notes how each call ends. It also stands in for kill,
# pkill, killall and scancel, to learn which steps the script stops on purpose, and for wrappers such
# as env and timeout, which may be given the real srun. It is used these ways:
#   as a program on PATH, under each of those names, or under that of a first argument
#     --hpclaunch-as=NAME;
#   as bash's start-up file (BASH_ENV), where it sees to it that a new PATH or a full path of srun
#     does not lead past it, in the script and in its tasks;
#   read by the functions that it defines there, to make the call;
#   as a task prolog or srun's epilog, which it hands to direct_calls.sh.
# It runs in the user's shell, so its names start with `hpclaunch_`. The notes are the lines of `calls`:
#   start ID stopped|ended    how to take the call if it is killed and notes no end
#   said ID :MESSAGE          srun's word on a task or on the step's end
#   stop ID                   the script is about to stop the call
#   end ID stopped|ended EXIT_CODE
# `stopped` means that the script stopped the call on purpose, so its exit code does not count.
# The file `terminated` lists the calls whose srun was sent SIGTERM, SIGHUP or SIGQUIT.

# hpclaunch_find NAME: sets hpclaunch_real to the first program of that name on PATH, skipping stand-ins.
hpclaunch_find() {
  local hpclaunch_rest=$PATH:
  hpclaunch_real=$1
  [[ $1 != */* ]] || return 0
  while [[ -n $hpclaunch_rest ]]; do
    hpclaunch_real=${hpclaunch_rest%%:*} hpclaunch_rest=${hpclaunch_rest#*:}
    hpclaunch_real=${hpclaunch_real:-.}/$1
    if [[ -f $hpclaunch_real && -x $hpclaunch_real && ! -e ${hpclaunch_real%/*}/../guard.sh ]]; then return 0; fi
  done
  return 1
}

# Whether this runs in a task. From Slurm 26.05 on the batch script has a step id too, a negative one.
hpclaunch_in_task() { [[ ${SLURM_STEP_ID-} == [0-9]* ]]; }

hpclaunch_note() { echo "$*" >>"$HPCLAUNCH_STEP_RECORDS/calls"; } 2>/dev/null

# hpclaunch_note_stop ID: for a signal that goes to the call's tasks, or that they may outlive.
hpclaunch_note_stop() {
  hpclaunch_note stop "$1"
  : >>"$HPCLAUNCH_STEP_RECORDS/stop.$1"
}

# hpclaunch_copy_messages ID: copies its input to standard error, and notes srun's messages in it. A stop kills
# every task, so only the order of the notes shows one that had died already. It never writes to its output,
# whose end says that all has been copied.
hpclaunch_copy_messages() {
  trap '' HUP INT QUIT TERM USR1 USR2 ALRM
  [[ -e /dev/fd/2 ]] || exec 2>/dev/null
  command -p tee /dev/fd/3 3>&1 >&2 2>/dev/null | {
    LC_ALL=C command -p grep -a -o -E --line-buffered -H --label="said $1 " \
      -e 'srun: error: [^ ]+: tasks? [0-9,-]+: [A-Za-z/ ]+[0-9]*' -e 'srun: [a-z_/: ]*Terminating StepId=' \
      -e 'srun: (forcing job termination|Job step aborted|First task exited)' -e '\*{3} STEP [0-9.+]+ ON [^ ]+ ' \
      -e 'srun: error: task [0-9]+ launch failed: [A-Za-z ]+' >>"$HPCLAUNCH_STEP_RECORDS/calls" || command -p cat >/dev/null
  } 2>/dev/null
}

# hpclaunch_names_real_srun ARGUMENT...: whether one of them, or a text file that one names, has a path of srun.
hpclaunch_names_real_srun() {
  local hpclaunch_word hpclaunch_files=()
  for hpclaunch_word; do
    # Under pyxis a task prolog runs in the container, where Slurm 24.11 cannot start one.
    [[ $hpclaunch_word != --container* ]] || return
    [[ ! -f $hpclaunch_word || $hpclaunch_word == /@(dev|proc)/* ]] || hpclaunch_files+=("$hpclaunch_word")
  done
  [[ $* == *bin/srun* ]] && return
  # The files may be data of any size, so only their start is read.
  ((${#hpclaunch_files[@]} > 0)) &&
    command -p head -q -c 100000 -- "${hpclaunch_files[@]:0:20}" | command -p grep -q -a -F bin/srun
} 2>/dev/null

# hpclaunch_relay_stop PID: reads requests to stop srun, and passes on the first, since a second can
# deadlock srun. When Slurm signals every process, srun already has the signal, and the `sleep` here
# is killed, so nothing is sent. Input that breaks off means that the stand-in got SIGKILL.
hpclaunch_relay_stop() {
  local hpclaunch_request hpclaunch_sent=''
  trap '' INT USR1 USR2 ALRM
  # Without a time limit of its own, `read` would take that of a site's TMOUT.
  while read -r -t 99999999 hpclaunch_request; do
    [[ $hpclaunch_request != ended ]] || return
    [[ -n $hpclaunch_sent ]] || { command -p sleep 0.1 && builtin kill "-$hpclaunch_request" "$1"; }
    hpclaunch_sent=yes
  done
  builtin kill -KILL "$1"
}

# hpclaunch_read_process PID: sets hpclaunch_stat to the fields of /proc/PID/stat, under their numbers in proc(5).
hpclaunch_read_process() {
  local hpclaunch_line
  read -r hpclaunch_line <"/proc/$1/stat" && IFS=' ' read -r -a hpclaunch_stat <<<"0 1 2 ${hpclaunch_line##*) }"
} 2>/dev/null

# Sets hpclaunch_timer to the `timeout` program that leads this process group, if one does.
hpclaunch_find_timer() {
  local hpclaunch_stat hpclaunch_leader
  hpclaunch_read_process "$BASHPID" && read -r hpclaunch_leader <"/proc/${hpclaunch_stat[5]}/comm" &&
    [[ $hpclaunch_leader == timeout ]] && hpclaunch_timer=${hpclaunch_stat[5]}
} 2>/dev/null

# Whether that program has run out. To signal its group, it first ignores the signal itself.
hpclaunch_has_timed_out() {
  local hpclaunch_stat
  [[ -n $hpclaunch_timer && ! -e $HPCLAUNCH_STEP_RECORDS/stop.$hpclaunch_timer ]] || return
  ! hpclaunch_read_process "$hpclaunch_timer" || ((hpclaunch_stat[33] & (1 << (15 - 1) | 7)))
}

# hpclaunch_await PID: `wait`, for a shell that traps signals. See guard_await_script for why it polls.
hpclaunch_await() {
  local hpclaunch_status hpclaunch_unused
  wait "$1"
  hpclaunch_status=$?
  ((hpclaunch_status > 128)) || return "$hpclaunch_status"
  while builtin kill -0 "$1"; do read -r -t 0.05 hpclaunch_unused; done <> <(:)
  [[ $'\n'$(jobs -rp)$'\n' != *$'\n'"$1"$'\n'* ]] || return "$hpclaunch_status"
  wait "$1" || wait "$1"
} 2>/dev/null

# hpclaunch_srun stopped|ended ARGUMENT...: runs the real srun, and notes its end. It passes signals on,
# so it needs a process to itself. The first word is what to note if a signal stops the call, which
# also sets hpclaunch_stop.
hpclaunch_srun() {
  local hpclaunch_id=$BASHPID hpclaunch_step hpclaunch_signal hpclaunch_relay hpclaunch_code hpclaunch_how=ended
  local hpclaunch_timer='' hpclaunch_from hpclaunch_to hpclaunch_copied
  hpclaunch_find_timer
  hpclaunch_note start "$hpclaunch_id" "$1"
  exec {hpclaunch_from}< <(:)
  # The pipe needs its writer before its reader starts, which would otherwise find it at its end.
  exec {hpclaunch_to}>"/dev/fd/$hpclaunch_from"
  exec {hpclaunch_copied}< <(
    exec <&"$hpclaunch_from" {hpclaunch_to}>&-
    hpclaunch_copy_messages "$hpclaunch_id"
  )
  exec {hpclaunch_from}<&-
  # In a process group of its own, srun gets a signal to ours only once.
  set -m
  (
    export HPCLAUNCH_SRUN_CALL=$hpclaunch_id HPCLAUNCH_CALLER_STEP=${SLURM_STEP_ID-}
    # Output that goes to the same place takes the same way, to keep its order.
    [[ ! /dev/fd/1 -ef /dev/fd/2 || -c /dev/fd/1 ]] || exec >&"$hpclaunch_to"
    exec 2>&"$hpclaunch_to" {hpclaunch_to}>&- {hpclaunch_copied}<&-
    # Have each task run this file as its prolog. Naming the file itself would fail the task on a node that lacks it.
    # So the prolog is bash, which reads it as BASH_ENV if it is there.
    if [[ -z ${SLURM_TASK_PROLOG-}${!PYXIS_CONTAINER_*} ]] && hpclaunch_names_real_srun "${@:2}"; then
      export SLURM_TASK_PROLOG=/bin/./bash
    fi
    [[ -z ${HPCLAUNCH_SLURM_CONF-} || ${SLURM_CONF-} != "$HPCLAUNCH_SLURM_CONF" ]] || SLURM_CONF=$HPCLAUNCH_SITE_CONF
    # With a task count that the script never asked for, `srun -N9` would shrink to fit and succeed.
    hpclaunch_in_task || [[ ${SLURM_NTASKS-} != "${HPCLAUNCH_DEFAULT_TASKS-}" ]] || unset SLURM_NTASKS SLURM_NPROCS
    [[ $(declare -f srun) != *hpclaunch_* ]] || unset -f srun
    # In a pack, Slurm would give the step any node of the allocation.
    [[ -z ${HPCLAUNCH_OTHER_NODES-} ]] || set -- "$1" "--exclude=$HPCLAUNCH_OTHER_NODES" "${@:2}"
    # For `distributed`: see sub_templates/torch.sub.
    [[ -z ${HPCLAUNCH_SRUN_FILTER-} ]] || exec "$HPCLAUNCH_SRUN_FILTER" "$hpclaunch_real" "${@:2}"
    exec -a "$hpclaunch_name" "$hpclaunch_real" "${@:2}"
  ) <&0 &
  hpclaunch_step=$!
  set +m
  exec {hpclaunch_to}>&-
  exec {hpclaunch_relay}> >(
    exec &>/dev/null
    set -m
    hpclaunch_relay_stop "$hpclaunch_step" <&0 &
  )
  trap : PIPE
  for hpclaunch_signal in HUP QUIT TERM; do
    # shellcheck disable=SC2064  # The names and numbers are meant to be fixed now.
    trap "hpclaunch_stop=forced; hpclaunch_note stop $hpclaunch_id
      echo $hpclaunch_signal 2>/dev/null >&$hpclaunch_relay" "$hpclaunch_signal"
  done
  for hpclaunch_signal in INT USR1 USR2 ALRM; do
    # shellcheck disable=SC2064
    trap "[[ $hpclaunch_signal != INT ]] || hpclaunch_note_stop $hpclaunch_id
      builtin kill -$hpclaunch_signal $hpclaunch_step 2>/dev/null" "$hpclaunch_signal"
  done
  hpclaunch_await "$hpclaunch_step"
  hpclaunch_code=$?
  echo ended 2>/dev/null 1>&"$hpclaunch_relay"
  # A daemon that a prolog of srun started could keep the copy from ever ending.
  read -r -t 60 -u "$hpclaunch_copied" _
  exec {hpclaunch_relay}>&- {hpclaunch_copied}<&-
  if [[ -e $HPCLAUNCH_STEP_RECORDS/stop.$hpclaunch_id ]]; then
    # A step that outlived the signal and then failed in its own way has still failed.
    [[ ! $hpclaunch_code =~ ^(129|130|131|137|143)$ ]] || hpclaunch_how=$1
    rm -f -- "$HPCLAUNCH_STEP_RECORDS/stop.$hpclaunch_id"
  fi
  if [[ -n $hpclaunch_stop ]] && ! hpclaunch_has_timed_out; then
    hpclaunch_how=$1
    # The end of a call under `timeout` also counts as a stop if the script signalled that `timeout`, or has ended.
    [[ ! -e $HPCLAUNCH_STEP_RECORDS/stop.$PPID && ! -e $HPCLAUNCH_STEP_RECORDS/stop.all ]] || hpclaunch_how=stopped
  fi
  ((hpclaunch_code != 0)) || [[ -n $hpclaunch_stop ]] || hpclaunch_how=ended
  [[ -z $hpclaunch_stop ]] || echo "$hpclaunch_id" 2>/dev/null >>"$HPCLAUNCH_STEP_RECORDS/terminated"
  hpclaunch_note end "$hpclaunch_id" "$hpclaunch_how" "$hpclaunch_code"
  return "$hpclaunch_code"
}

# Runs srun for a shell function. After `srun ... &` this shell is the process that the script knows as $!, so it must
# take srun's signals itself. It cannot tell that from being the start of `(srun ...; more) &`.
hpclaunch_srun_in_shell() {
  local hpclaunch_traps hpclaunch_code
  if ((BASHPID == $$)) || [[ -n $(jobs -p) ]]; then
    # The script itself is waiting for a step in its foreground, so it has not stopped that one.
    if ((BASHPID == $$)) && builtin kill -0 -- "-$$" 2>/dev/null; then hpclaunch_code=ended; fi
    (hpclaunch_srun "${hpclaunch_code:-stopped}" "$@")
    return
  fi
  # Set a trap first: until a subshell does, `trap -p` shows its parent's traps.
  trap '' XFSZ && trap - XFSZ
  hpclaunch_traps=$(trap -p HUP QUIT TERM INT USR1 USR2 ALRM PIPE)
  hpclaunch_srun stopped "$@"
  hpclaunch_code=$?
  trap - HUP QUIT TERM INT USR1 USR2 ALRM PIPE
  eval "$hpclaunch_traps"
  [[ -z $hpclaunch_stop ]] || exit "$hpclaunch_code"
  return "$hpclaunch_code"
}

# hpclaunch_targets kill|pkill|killall|scancel ARGUMENT...: prints the processes that it asks to stop.
hpclaunch_targets() {
  local hpclaunch_tool=$1 hpclaunch_signal='' hpclaunch_word hpclaunch_words=() hpclaunch_step
  while shift && (($# > 0)); do
    case $hpclaunch_tool$1 in
      *--signal=*) hpclaunch_signal=${1#*=} ;;
      *--signal | kill-[sn] | killall-s | scancel-s) hpclaunch_signal=${2-} && shift ;;
      kill-[lL]* | scancel-b | scancel--batch) return ;;
      scancel-s?*) hpclaunch_signal=${1:2} ;;
      *kill-[0-9]* | *kill-[A-Z][A-Z]* | kill-[a-z][a-z]* | killall-[0-9]* | killall-[A-Z][A-Z]*)
        hpclaunch_signal=${hpclaunch_signal:-${1:1}}
        ;;
      pkill-e | pkill--echo) ;;
      *) hpclaunch_words+=("$1") ;;
    esac
  done
  [[ ${hpclaunch_signal^^} =~ ^(SIG)?(HUP|INT|QUIT|KILL|TERM|1|2|3|9|15|)$ ]] || return
  if [[ -z ${HPCLAUNCH_SRUN_CALL-} && ($hpclaunch_tool == scancel || ${hpclaunch_signal^^} =~ ^(SIG)?(KILL|9)$) ]]; then
    : >>"$HPCLAUNCH_STEP_RECORDS/sent-kill"
  fi
  if [[ $hpclaunch_tool == pkill ]]; then
    pgrep "${hpclaunch_words[@]}"
    return
  fi
  for hpclaunch_word in "${hpclaunch_words[@]}"; do
    case $hpclaunch_tool$hpclaunch_word in
      kill%*) jobs -p "$hpclaunch_word" ;;
      kill[1-9]*) echo "$hpclaunch_word" ;;
      killall[!-]*) pgrep -x -- "${hpclaunch_word:0:15}" ;;
      "scancel$HPCLAUNCH_STEPS_OF_JOB"[.+]* | "scancel${hpclaunch_signal:+$HPCLAUNCH_STEPS_OF_JOB}")
        # Under stepmgr, Slurm 24.11 lists all of the job's steps when it is asked for one.
        hpclaunch_step='[^ ]*'
        [[ $hpclaunch_word != *.* ]] || hpclaunch_step=${hpclaunch_word#*.}
        scontrol --oneliner show step "$hpclaunch_word" |
          sed -n "s/^StepId=[^ .]*\.${hpclaunch_step}[ +].*SrunHost:Pid=[^:]*:\([1-9][0-9]*\).*/\1/p"
        ;;
    esac
  done
}

# Marks the srun calls that these processes belong to. srun and its tasks carry the call's id.
hpclaunch_note_stops() {
  local hpclaunch_pid hpclaunch_entry
  while read -r hpclaunch_pid; do
    read -r hpclaunch_entry <"/proc/$hpclaunch_pid/comm" || continue
    case $hpclaunch_entry in
      timeout) : >>"$HPCLAUNCH_STEP_RECORDS/stop.$hpclaunch_pid" ;;
      srun) [[ -n ${HPCLAUNCH_SRUN_CALL-} ]] || : >>"$HPCLAUNCH_STEP_RECORDS/stop.srun.$hpclaunch_pid" ;;
    esac
    while IFS= read -r -d '' hpclaunch_entry; do
      # Leave out the caller's own srun call: a step that kills its own processes has not been stopped by the script.
      if [[ $hpclaunch_entry == HPCLAUNCH_SRUN_CALL=* && ${hpclaunch_entry#*=} != "${HPCLAUNCH_SRUN_CALL-}" ]]; then
        hpclaunch_note_stop "${hpclaunch_entry#*=}"
      fi
    done <"/proc/$hpclaunch_pid/environ"
  done <<<"$(hpclaunch_targets "$@")"
} 2>/dev/null

# hpclaunch_run_env ARGUMENT...: runs `env`, unless its command is srun. If that command is to call srun but
# would lose our copy of slurm.conf, it gets the copy back.
hpclaunch_run_env() {
  local hpclaunch_before=() hpclaunch_conf=${SLURM_CONF-} hpclaunch_all=$*
  while [[ ${1-} == -* || ${1-} == *=* ]]; do
    case $1 in
      --s* | -S* | -[iv]S*) return ;;
      -[uCa] | -[iv][uCa] | --unset | --chdir | --argv0) hpclaunch_before+=("$1") && shift ;;
      SLURM_CONF=*) hpclaunch_conf=${1#*=} ;;
    esac
    hpclaunch_before+=("${@:1:1}")
    shift
  done
  (($# > 0)) && [[ /$1 != */srun && $hpclaunch_all =~ srun|SLURM_ && -n ${HPCLAUNCH_SLURM_CONF-} ]] || return
  [[ $hpclaunch_conf == "$HPCLAUNCH_SLURM_CONF" || $hpclaunch_conf -ef $HPCLAUNCH_SITE_CONF ]] || return
  hpclaunch_in_task || exec -a env "$hpclaunch_real" "${hpclaunch_before[@]}" "SLURM_CONF=$HPCLAUNCH_SLURM_CONF" "$@"
}

# hpclaunch_run_wrapper ARGUMENT...: runs a wrapper such as `timeout`. If the command that it is given
# is srun, the stand-in takes its place. The command is the first argument that names a program.
hpclaunch_run_wrapper() {
  local hpclaunch_before=()
  [[ $hpclaunch_name != env ]] || hpclaunch_run_env "$@"
  while (($# > 0)) && [[ $1 != srun ]] && ! type -P -- "$1" >/dev/null; do
    hpclaunch_before+=("$1")
    shift
  done
  if [[ /${1-} == */srun && ! $1 -ef $HPCLAUNCH_STAND_IN ]]; then
    set -- "$HPCLAUNCH_STAND_IN" "--hpclaunch-as=$1" "${@:2}"
  fi
  exec -a "$hpclaunch_name" "$hpclaunch_real" "${hpclaunch_before[@]}" "$@"
}

# For a new job, which may outlast the run's folder, and with it our epilog.
hpclaunch_restore_epilog() {
  [[ ${SLURM_EPILOG-} != "$HPCLAUNCH_STAND_IN" ]] || SLURM_EPILOG=${HPCLAUNCH_EPILOG-}
  [[ -n ${SLURM_EPILOG-} ]] || unset SLURM_EPILOG
  unset HPCLAUNCH_EPILOG
}

# For a caller that cleared the environment, as `env -i` does: reads our variables from the nearest
# ancestor that has them, and does not export them.
hpclaunch_recover_variables() {
  local hpclaunch_stat=([4]=$PPID) hpclaunch_entry
  while [[ -z ${HPCLAUNCH_STEP_RECORDS-} ]] && ((hpclaunch_stat[4] > 1)); do
    while IFS= read -r -d '' hpclaunch_entry; do
      [[ $hpclaunch_entry =~ ^(HPCLAUNCH_(STEP_RECORDS|STEPS_OF_JOB|STAND_IN|WRAPPERS|SITE_CONF|SLURM_CONF|EPILOG))= ]] &&
        printf -v "${BASH_REMATCH[1]}" %s "${hpclaunch_entry#*=}"
    done <"/proc/${hpclaunch_stat[4]}/environ"
    hpclaunch_read_process "${hpclaunch_stat[4]}" || return
  done
} 2>/dev/null

# hpclaunch_call program|function NAME ARGUMENT...
hpclaunch_call() {
  local hpclaunch_as=$1 hpclaunch_name=$2 hpclaunch_real hpclaunch_stop='' hpclaunch_parent=''
  shift 2
  if [[ $hpclaunch_as/$hpclaunch_name != function/kill ]] && ! hpclaunch_find "$hpclaunch_name"; then
    echo "$hpclaunch_name: command not found" >&2
    return 127
  fi
  [[ $hpclaunch_as != program ]] || hpclaunch_recover_variables
  # A job that the script submits inherits all this, and is not ours to judge.
  if [[ -d ${HPCLAUNCH_STEP_RECORDS-} && ${SLURM_JOB_ID:-$HPCLAUNCH_STEPS_OF_JOB} == "$HPCLAUNCH_STEPS_OF_JOB" ]] &&
    { [[ -z ${HPCLAUNCH_ONLY_NESTED-} ]] || hpclaunch_in_task; }; then
    case $hpclaunch_as/$hpclaunch_name in
      function*/srun)
        hpclaunch_srun_in_shell "$@"
        return
        ;;
      program*/srun)
        # A step that `timeout` ends has run out of time.
        read -r hpclaunch_parent 2>/dev/null <"/proc/$PPID/comm"
        if [[ $hpclaunch_parent == timeout ]]; then hpclaunch_srun ended "$@"; else hpclaunch_srun stopped "$@"; fi
        return
        ;;
      *kill | */killall | */scancel) hpclaunch_note_stops "$hpclaunch_name" "$@" ;;
      program/sbatch) hpclaunch_restore_epilog ;;
      program/*) [[ " ${HPCLAUNCH_WRAPPERS-} " != *" $hpclaunch_name "* ]] || hpclaunch_run_wrapper "$@" ;;
    esac
  fi
  if [[ $hpclaunch_as/$hpclaunch_name == function/kill ]]; then
    builtin kill "$@"
  elif [[ $hpclaunch_as == program ]]; then
    exec "$hpclaunch_real" "$@"
  else
    command "$hpclaunch_real" "$@"
  fi
}
