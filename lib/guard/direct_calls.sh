# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Watches direct calls: those of the real srun that do not go through the stand-in, such as Python's
# of /usr/bin/srun. Slurm keeps no record of a call that it refuses, but every srun reads SLURM_CONF.
# So the script gets a copy of the site's slurm.conf, with these hooks added:
#   PlugStackConfig  Includes a FIFO, the gate. srun reads it before its options, and waits there
#                    until the guard has noted the call.
#   SrunProlog       Notes that the call got a step, and watches for a stop (direct_hooks.sh). A call
#                    with no step was refused.
#   SrunEpilog       Notes srun's exit code, where Slurm's own records may lack it.
# The note of a call is the file direct.CALL. It names the `timeout` program over the call, if any.
# The site's own plug-ins, prolog and epilog still run. Tasks and new jobs do not inherit the copy,
# because slurmstepd sets their SLURM_CONF. A task that is likely to make such calls gets a copy and a gate of its own.

# For a task's gate, guard_task is the folder of its notes in the job's `steps`, with a slash.
guard_gate_name=hpclaunch-gate guard_gate_server='' guard_task=''

# guard_asks_for_step ARGUMENT...: false for arguments of srun that only ask a question.
guard_asks_for_step() {
  local guard_word guard_may_be_value=0
  (($# > 0)) || return
  for guard_word; do
    case $guard_word in
      -[hV]* | -[vQ][hV] | --he | --hel* | --usa* | --vers* | --tes* | --async | --autoc* | \
        --*=list | --*=help | list | help) return 1 ;;
      --*=* | -[!-]?*) guard_may_be_value=0 ;;
      -*) guard_may_be_value=1 ;;
      # The user's command has begun, unless this is the value of the option before it.
      *) ((guard_may_be_value--)) || return 0 ;;
    esac
  done
}

# guard_asks_for_more_nodes ARGUMENT...: whether these arguments of srun give no task count, and more nodes than
# the job has.
guard_asks_for_more_nodes() {
  local guard_nodes=''
  [[ " $*" == *' -'@(N|-nodes)* ]] || return
  while [[ ${1-} == -* ]]; do
    case $1 in
      -n* | --ntasks | --ntasks=*) return 1 ;;
      -N | --nodes) guard_nodes=${2-} && shift ;;
      -N*) guard_nodes=${1#-N} ;;
      --nodes=*) guard_nodes=${1#*=} ;;
      -[AbBCcDdeFGiJLMmopqrSTtWwx]) shift ;;
      --*=*) ;;
      --?*) [[ $(srun --help) != *" $1="* ]] || shift ;;
    esac
    shift
  done
  [[ $guard_nodes =~ ^[1-9][0-9]* ]] && ((BASH_REMATCH[0] > SLURM_JOB_NUM_NODES))
}

# guard_is_at_gate PID: whether it has the FIFO on descriptor 4 open.
guard_is_at_gate() {
  local guard_fd
  for guard_fd in "/proc/$1/fd/"*; do [[ ! $guard_fd -ef /dev/fd/4 ]] || return 0; done
  return 1
}

# Notes each direct call that is running on this node and has no note yet.
guard_note_direct_calls() {
  local guard_pid guard_word guard_words guard_stat guard_call guard_has_copy
  while IFS=/ read -r _ _ guard_pid _; do
    guard_read_process "$guard_pid" || continue
    # The flag 64 marks a fork that has run no program, such as srun's shepherd.
    ((!(guard_stat[9] & 64))) || continue
    [[ ! -e $guard_records/steps/direct.$guard_call && /proc/$guard_pid/ns/pid -ef /proc/self/ns/pid ]] || continue
    # An srun with another SLURM_CONF still counts if it waits at the gate, as when the script made its own slurm.conf
    # from our copy.
    guard_has_copy=yes
    grep -qzxF "SLURM_CONF=$guard_conf" "/proc/$guard_pid/environ" || guard_has_copy=''
    [[ -n $guard_has_copy ]] || guard_is_at_gate "$guard_pid" || continue
    # Skip a call that the stand-in makes, which has its own HPCLAUNCH_SRUN_CALL, and a call for another job.
    ! grep -zE '^(HPCLAUNCH_SRUN_CALL|SLURM_JOB_ID)=' "/proc/$guard_pid/environ" |
      grep -qzvxE "SLURM_JOB_ID=($guard_job_ids)|HPCLAUNCH_SRUN_CALL=${HPCLAUNCH_SRUN_CALL-}" || continue
    guard_words=()
    while IFS= read -r -d '' guard_word; do guard_words+=("$guard_word"); done <"/proc/$guard_pid/cmdline"
    guard_asks_for_step "${guard_words[@]:1}" || continue
    if [[ $(<"/proc/${guard_stat[4]}/comm") == timeout ]]; then
      echo "parent ${guard_stat[4]}"
    elif [[ $(<"/proc/${guard_stat[5]}/comm") == timeout ]]; then
      echo "leader ${guard_stat[5]}"
    fi >"$guard_records/steps/direct.$guard_call" &&
      echo "direct $guard_task$guard_call" >>"${guard_records%/steps/"${guard_task%/}"}/steps/calls"
    # Under plain sbatch, Slurm would refuse a call for more nodes than the job has. The task count that hpclaunch
    # added makes srun shrink it instead, so note it as a failure.
    if [[ -n ${guard_default_tasks-} ]] && guard_asks_for_more_nodes "${guard_words[@]:1}" &&
      grep -qzxF "SLURM_NTASKS=${SLURM_NTASKS-}" "/proc/$guard_pid/environ"; then
      : >"$guard_records/steps/too-wide"
    fi
    if [[ -z $guard_has_copy ]] || grep -qzE '^(--prol|SLURM_PROLOG=)' "/proc/$guard_pid/"{cmdline,environ}; then
      guard_await_step "$guard_call" &
    fi
  done < <(find /proc/[0-9]*/exe -maxdepth 0 -lname '*/srun*')
}

# Opens descriptor 3 to write to a new FIFO. It has no name, so nothing is left when the job is killed.
# It is made in /tmp, since not every shared file system has FIFOs.
guard_renew_gate() {
  local guard_fifo=/tmp/$guard_gate_name.$BASHPID.$RANDOM$RANDOM
  mkfifo -m 600 -- "$guard_fifo" || return
  # shellcheck disable=SC2094  # With a reader, opening it to write does not wait.
  exec 5<>"$guard_fifo" 3>"$guard_fifo" 5<&-
  rm -- "$guard_fifo"
}

# Lets readers through the gate, once they are noted. Opening a FIFO to write waits for a reader, and
# its readers wait until it has no writer. Meanwhile a new FIFO takes its place, to hold later ones.
guard_serve_gate() {
  trap '' "${guard_signals[@]}"
  guard_renew_gate && ln -s "/proc/$BASHPID/fd/3" "$1/$guard_gate_name" && cd -- "$1" || return
  while exec 4>/dev/fd/3 && guard_renew_gate; do
    guard_note_direct_calls
    exec 5</dev/fd/4 4>&-
    # Frees a reader that had looked up the old FIFO, but opened it only after this.
    { exec 3>&- && sleep 3 && : <>/dev/fd/5; } &
    exec 5<&-
  done
}

# guard_copy_conf FILE: prints a slurm.conf with its includes filled in, and sets the entries of guard_site.
# In a file that is our copy, they are those from before our hooks.
guard_copy_conf() {
  local guard_line guard_text guard_include='^[[:space:]]*include[[:space:]]+([^[:space:]#]+)'
  local guard_setting='^[[:space:]]*(plugstackconfig|srunprolog|srunepilog|accountingstoragetype)'
  guard_setting+='[[:space:]]*=[[:space:]]*("([^"]*)"|([^[:space:]#]+))'
  while IFS= read -r guard_line || [[ -n $guard_line ]]; do
    if [[ $guard_line == *include* && $guard_line =~ $guard_include ]]; then
      guard_text=${BASH_REMATCH[1]}
      [[ $guard_text == /* ]] || guard_text=${1%/*}/$guard_text
      guard_copy_conf "$guard_text" || return
      continue
    fi
    printf '%s\n' "$guard_line"
    if [[ $guard_line == *@(plugstack|srun|storagetype)* && $guard_line != */hpclaunch-@(prolog|epilog)\" &&
      $guard_line =~ $guard_setting ]]; then
      guard_site[${BASH_REMATCH[1],,}]=${BASH_REMATCH[3]}${BASH_REMATCH[4]}
    fi
  done <"$1"
}

# Writes the copy of slurm.conf. Slurm looks for its other files in the same folder.
guard_write_conf() (
  local guard_folder=${guard_conf%/*} guard_stack guard_file guard_links=()
  local -A guard_site=()
  shopt -s nocasematch
  for guard_file in "${SLURM_CONF%/*}"/*; do
    [[ ${guard_file##*/} == @(slurm.conf|hpclaunch-*) ]] || guard_links+=("$guard_file")
  done
  guard_copy_conf "$SLURM_CONF" >"$guard_conf" || exit
  ((${#guard_links[@]} == 0)) || ln -s -- "${guard_links[@]}" "$guard_folder" || exit
  guard_stack=${guard_site[plugstackconfig]:-${SLURM_CONF%/*}/plugstack.conf}
  [[ $guard_stack == /* && $guard_stack != *[][[:space:]*?#\\]* ]] || exit
  # The gate is named through its server's /proc entry, so srun does not wait for it on another node, or once the
  # server has gone.
  printf 'include %s\n' "/proc/$guard_gate_server/cwd/$guard_gate_name" "$guard_stack" \
    >"$guard_folder/hpclaunch-plugstack" || exit
  exec >>"$guard_conf"
  printf '\nPlugStackConfig="%s"\n' "$guard_folder/hpclaunch-plugstack" && guard_write_hook prolog &&
    guard_write_hook epilog
)

# Sets guard_conf to the script's SLURM_CONF, or to nothing where the hooks cannot be set up.
guard_watch_direct_calls() {
  guard_conf=$guard_records/steps/conf/slurm.conf
  # slurm.conf has no way to quote these characters.
  if [[ ${SLURM_CONF-} == /* && $guard_conf != *[\"#\\$'\n']* ]] && mkdir -p -- "${guard_conf%/*}"; then
    guard_serve_gate "${guard_conf%/*}" </dev/null >/dev/null &
    guard_gate_server=$!
    disown
    if guard_write_conf; then
      until [[ /proc/$guard_gate_server/cwd -ef ${guard_conf%/*} ]] || ! kill -0 "$guard_gate_server"; do
        sleep 0.01
      done
      return
    fi
  fi
  guard_conf=''
} 2>/dev/null

guard_close_gate() {
  [[ -n $guard_gate_server ]] || return 0
  kill -KILL "$guard_gate_server"
  rm -f -- "$guard_records/steps/conf/$guard_gate_name"
} 2>/dev/null

# guard_was_refused [TASK/]CALL: whether a direct call has ended without getting a step.
guard_was_refused() {
  if [[ $1 == */* ]]; then
    [[ ! -e $guard_records/steps/${1%/*}/steps/got-step.${1#*/} ]]
  else
    ! guard_call_is_running "$1" && [[ ! -e $guard_records/steps/got-step.$1 ]]
  fi
}

# A task prolog, whose parent becomes the task, and whose output sets the task's variables. It only looks for
# refusals, since Slurm or SLURM_EPILOG tells of each step that starts.
guard_watch_task() {
  printf 'unset %s\n' SLURM_TASK_PROLOG SLURM_SCRIPT_CONTEXT
  guard_task=task.$SLURM_JOB_ID.$SLURM_STEP_ID.$SLURM_PROCID/
  guard_records=$HPCLAUNCH_STEP_RECORDS/${guard_task%/}
  # slurmstepd waits until nothing has the prolog's output or errors open, and then kills its process group.
  exec 2>/dev/null
  set -m
  guard_watch_direct_calls
  [[ -n $guard_gate_server ]] || return 0
  (guard_detach && tail --pid="$PPID" -f /dev/null; guard_close_gate) >/dev/null &
  [[ -z $guard_conf ]] ||
    printf 'export %s\n' {HPCLAUNCH_,}SLURM_CONF="$guard_conf" HPCLAUNCH_SITE_CONF="$SLURM_CONF"
}

# guard_run_epilog ARGUMENT...: srun's epilog where guard_use_epilog applies. It stands in the place of the job's own
# or the site's, and runs that.
guard_run_epilog() {
  local guard_path=$PATH guard_needs_no_exit_code='' guard_entry guard_step=''
  local -A guard_site=()
  guard_records=${HPCLAUNCH_STEP_RECORDS%/steps}
  unset SLURM_EPILOG
  shopt -s nocasematch
  guard_copy_conf "${SLURM_CONF-}" &>/dev/null
  shopt -u nocasematch
  # srun has set SLURM_STEP_ID to its own step by now. /proc still has that of its caller.
  while IFS= read -r -d '' guard_entry; do
    [[ $guard_entry != SLURM_STEP_ID=* ]] || guard_step=${guard_entry#*=}
  done <"/proc/$PPID/environ"
  # The stand-in notes the end of its own calls, and knows which of them count.
  [[ -z ${HPCLAUNCH_SRUN_CALL-} || $guard_step != "${HPCLAUNCH_CALLER_STEP-}" ]] || guard_needs_no_exit_code=yes
  # A job that this one submits may inherit the epilog, and is not ours to judge.
  [[ $SLURM_JOB_ID == "${HPCLAUNCH_STEPS_OF_JOB-}" ]] || guard_needs_no_exit_code=yes
  guard_run_hook epilog "$(type -P -- "${HPCLAUNCH_EPILOG:-${guard_site[srunepilog]-}}")" "$@"
}
