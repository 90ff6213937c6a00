# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# What the prolog and epilog of a direct call (direct_calls.sh) find out about its srun. The notes are
# files in `steps`:
#   got-step.CALL   Slurm gave it a step
#   watched.CALL    it is being watched for a stop
#   stopped.CALL    the script stopped it on purpose
#   timed-out.CALL  a `timeout` program over it stopped it
#   killed-early    a task of some call had been killed before its stop
#   direct-exits    a line for each call, with srun's wait status. Only without accounting, under stepmgr, and in a pack

# guard_read_process PID: sets guard_stat to the fields of /proc/PID/stat, under their numbers in
# proc(5), and guard_call to an id that no later process with this PID has.
guard_read_process() {
  read -r guard_call <"/proc/$1/stat" || return
  IFS=' ' read -r -a guard_stat <<<"0 1 2 ${guard_call##*) }"
  guard_call=$1.${guard_stat[22]}
} 2>/dev/null

# guard_call_is_running CALL
guard_call_is_running() {
  local guard_stat guard_call
  guard_read_process "${1%.*}" && [[ $guard_call == "$1" && ${guard_stat[3]} != Z ]]
}

# guard_waits_in FOLDER WORD: whether the thread with this folder in /proc sleeps in a kernel function
# that has the word in its name.
guard_waits_in() {
  local guard_function=''
  read -r guard_function <"$1/wchan"
  [[ $guard_function == *"$2"* ]]
}

# guard_count_sleeps FOLDER: sets guard_sleeps to the number of times that the thread has gone to sleep.
guard_count_sleeps() {
  local guard_field
  while read -r guard_field guard_sleeps; do
    [[ $guard_field != voluntary_ctxt_switches: ]] || return 0
  done <"$1/status"
  return 1
}

# guard_got_sigterm CALL THREAD SLEEPS [SIGCONTS]: whether srun's signal thread, which had slept that often at the start,
# has taken SIGTERM or SIGHUP, and else only so many SIGCONTs. The kernel counts what a thread writes, also to /dev/null,
# and this one answers each signal with a text of another length. Under --quiet it only wakes.
guard_got_sigterm() {
  local guard_io guard_sleeps guard_answer=$'srun: forcing job termination\n' guard_other=$'srun: got SIGCONT\n'
  mapfile -t guard_io <"$2/io" && guard_count_sleeps "$2" || return
  local guard_bytes=${guard_io[1]#wchar: } guard_writes=${guard_io[3]#syscw: }
  ((guard_writes -= ${4:-0}, guard_bytes == guard_writes * ${#guard_answer} + ${4:-0} * ${#guard_other})) || return
  ((guard_writes > 0)) || { ((guard_sleeps > $3)) && grep -qzxE -e '-Q+|--quiet?' "/proc/${1%.*}/cmdline"; }
}

# guard_has_timed_out CALL: whether a `timeout` program over the call has run out. To signal its process
# group, it first ignores that signal itself.
guard_has_timed_out() {
  local guard_timer guard_relation guard_stat guard_call
  read -r guard_relation guard_timer <"$guard_records/steps/direct.$1" || return
  [[ ! -e $guard_records/steps/stop.$guard_timer ]] || return
  [[ $guard_relation == parent ]] || ! guard_read_process "$guard_timer" || [[ ${guard_stat[3]} == Z ]] ||
    ((guard_stat[33] & (1 << (15 - 1) | 7)))
}

# guard_note_stop CALL: notes a watched call as stopped if its srun got SIGTERM, was killed, or was the
# target of the stand-in for kill or scancel.
guard_note_stop() {
  local guard_thread guard_slept guard_watched=$guard_records/steps/watched.$1
  read -r guard_slept guard_thread <"$guard_watched" || return
  if guard_call_is_running "$1"; then
    # `timeout` follows its signal with SIGCONT.
    [[ -e $guard_records/steps/stop.srun.${1%.*} ]] || guard_got_sigterm "$1" "$guard_thread" "$guard_slept" ||
      { guard_has_timed_out "$1" && guard_got_sigterm "$1" "$guard_thread" "$guard_slept" 1; } ||
      # With no signal thread to ask, a `timeout` that leads srun's group and has run out is taken to have hit it.
      { [[ -z $guard_thread && $(<"$guard_records/steps/direct.$1") == leader* ]] && guard_has_timed_out "$1"; } || return
  else
    # srun is gone. It was killed if its `watched` file is still there, since we hold back a normal exit until that is
    # removed.
    [[ -e $guard_watched ]] || return
  fi
  if guard_has_timed_out "$1"; then : >"$guard_records/steps/timed-out.$1"; else : >"$guard_records/steps/stopped.$1"; fi
} 2>/dev/null

# Whether srun's messages, on standard input, tell of a task that was killed before srun got SIGTERM.
guard_was_killed_early() {
  [[ ! -e $guard_records/steps/sent-kill && $(LC_ALL=C grep -a -o -E -e 'forcing job termination' \
    -e 'Job step aborted' -e 'Force Terminated' -e 'tasks? [0-9,-]+: Killed') == task*forcing* ]]
}

# guard_find_forks PID: sets guard_forks to its children that have run no program (flag 64). Once srun has a
# step, it has one: the shepherd.
guard_find_forks() {
  local guard_children=() guard_child guard_stat guard_call
  guard_forks=()
  IFS=' ' read -r -a guard_children <"/proc/$1/task/$1/children"
  for guard_child in "${guard_children[@]}"; do
    if guard_read_process "$guard_child" && ((guard_stat[9] & 64)); then guard_forks+=("$guard_child"); fi
  done
  ((${#guard_forks[@]} > 0))
}

guard_pause() { read -r -t "$1" <&4 || :; }

# Gives a process that outlives its hook only the standard descriptors, and 4 for guard_pause.
guard_detach() {
  local guard_fd
  trap '' "${guard_signals[@]}"
  for guard_fd in "/proc/$BASHPID/fd/"*; do
    guard_fd=${guard_fd##*/}
    ((guard_fd < 3)) || exec {guard_fd}>&-
  done
  exec </dev/null 2>/dev/null 4<> <(:)
}

# guard_fill_shepherds_pipe PID: opens the pipe from this srun to its shepherd as descriptor 3, and fills it.
# Fails if it cannot tell when a writer waits at that pipe.
guard_fill_shepherds_pipe() {
  local guard_forks guard_fd guard_filler guard_stat guard_call guard_misses=0
  guard_find_forks "$1" && ((${#guard_forks[@]} == 1)) || return
  for guard_fd in "/proc/${guard_forks[0]}/fd/"*; do
    if [[ -p $guard_fd && ! $guard_fd -ef /proc/$1/fd/${guard_fd##*/} ]]; then exec 3<"$guard_fd"; fi
  done
  [[ -p /dev/fd/3 ]] || return
  yes >/dev/fd/3 &
  guard_filler=$!
  until guard_waits_in "/proc/$guard_filler" pipe || ((guard_misses > 5)); do
    guard_read_process "$guard_filler" && [[ ${guard_stat[3]} == [RD] ]] || guard_misses=$((guard_misses + 1))
    guard_pause 0.005
  done
  kill -KILL "$guard_filler"
  wait "$guard_filler"
  ((guard_misses <= 5))
}

# guard_watch_for_stop CALL: closes its output once srun may go on.
# A stopped step ends as one that crashed by SIGKILL does, in accounting too after an MPI abort. Only srun's
# signal thread knows the difference, and that is gone before the epilog. Just before that, srun writes a NUL
# to its shepherd, whose job is to cancel the step if srun dies. So this fills their pipe, which holds srun
# there until the thread has been looked at. The shepherd leaves at the first byte, and this does its job.
guard_watch_for_stop() {
  local guard_srun=${1%.*} guard_thread guard_sleeps='' guard_try guard_fd guard_host guard_is_held=''
  local guard_stat guard_call
  [[ -z $guard_task ]] || return 0
  # If srun's messages go to a file, descriptor 5 reads those from now on.
  exec 5</dev/null
  [[ ! -f /proc/$guard_srun/fd/2 ]] || { exec 5<"/proc/$guard_srun/fd/2" && wc -c <&5 >/dev/null; }
  for ((guard_try = 0; guard_try < 20 && ${#guard_sleeps} == 0; guard_try++)); do
    ((guard_try == 0)) || guard_pause 0.005
    for guard_thread in "/proc/$guard_srun/task/"*; do
      if guard_waits_in "$guard_thread" sig && guard_count_sleeps "$guard_thread"; then break; fi
    done
    # From Slurm 26.05 on there is no such thread: srun does not block SIGTERM, and any worker may answer it.
    if [[ -z $guard_sleeps ]] && guard_read_process "$guard_srun" && ((!(guard_stat[32] & 1 << (15 - 1)))); then
      guard_thread='' guard_sleeps=0
    fi
  done
  guard_fill_shepherds_pipe "$guard_srun" && guard_is_held=yes
  # If srun has closed the pipe, it has finished already, and there is nothing to watch.
  for guard_fd in "/proc/$guard_srun/fd/"* none; do [[ ! $guard_fd -ef /dev/fd/3 ]] || break; done
  [[ $guard_fd != none ]] || return
  [[ -z $guard_is_held ]] || echo "${guard_sleeps:-0} $guard_thread" >"$guard_records/steps/watched.$1"
  exec >/dev/null
  while [[ -n $guard_is_held ]] && guard_call_is_running "$1" && ! guard_waits_in "/proc/$guard_srun" pipe; do
    guard_pause 0.1
  done
  guard_note_stop "$1"
  if [[ -e $guard_records/steps/stopped.$1 ]] &&
    { cat <&5 && { guard_call_is_running "$1" || echo forcing job termination; }; } | guard_was_killed_early; then
    : >"$guard_records/steps/killed-early"
  fi
  rm -f -- "$guard_records/steps/watched.$1"
  # Under stepmgr, nothing else may learn the exit code of a call that has replaced our epilog.
  if [[ -n ${SLURM_STEPMGR-} ]] &&
    grep -hzE '^(--epil|SLURM_EPILOG=)' "/proc/$guard_srun/"{cmdline,environ} | grep -qzv '/srun$'; then
    read -r _ < <(guard_note_exit_code "$guard_srun")
  fi
  (($(tr -dc '\0' <&3 | wc -c) == 0)) || return 0
  # Steps are listed under the kernel's host name. $HOSTNAME would not do: Slurm sets it to the node's name.
  read -r guard_host </proc/sys/kernel/hostname
  # Under stepmgr, Slurm lists a job's steps only when it is asked for that job.
  tr '|' '\n' <<<"$guard_job_ids" | xargs -n 1 scontrol --oneliner show step |
    sed -nE "s/^StepId=([^ ]+) .*SrunHost:Pid=${guard_host%%.*}[^: ]*:$guard_srun( .*|\$)/\1/p" |
    xargs -r scancel
}

# guard_await_step CALL: does the work of our prolog for a call that may have replaced it.
guard_await_step() {
  local guard_forks
  guard_detach
  until guard_find_forks "${1%.*}"; do
    guard_call_is_running "$1" || return
    guard_pause 0.005
  done
  set -o noclobber
  true >"$guard_records/steps/got-step.$1" && guard_watch_for_stop "$1"
}

# guard_note_exit_code PID: for an srun that is about to exit. Only a process's parent is told its exit code, but /proc
# shows it until the parent has collected it. So the parent is paused for the moment that srun takes to exit.
guard_note_exit_code() {
  local guard_srun=$1 guard_parent guard_try guard_lock
  guard_read_process "$guard_srun" && guard_parent=${guard_stat[4]} || return
  # Leaves alone a parent that is no part of the script, or that would notice, by catching SIGCONT.
  grep -qzxF -e "HPCLAUNCH_STEP_RECORDS=$guard_records/steps" -e "SLURM_JOB_ID=${guard_job_ids%%|*}" \
    "/proc/$guard_parent/environ" &&
    guard_read_process "$guard_parent" && ((!(guard_stat[34] >> ($(kill -l CONT) - 1) & 1))) || return
  trap '' "${guard_signals[@]}"
  # Only one hook at a time may pause a parent. Otherwise the first to finish would resume it, and it would collect
  # the other sruns before their exit codes were read.
  guard_lock=$guard_records/steps/paused.$guard_parent
  set -o noclobber
  for ((guard_try = 0; guard_try < 300; guard_try++)); do
    ! true >"$guard_lock" || break
    sleep 0.1
  done
  # The caller lets srun exit when it reads the first line from here.
  for ((guard_try = 0; guard_try < 300; guard_try++)); do
    kill -STOP "$guard_parent" || break
    if guard_read_process "$guard_parent" && [[ ${guard_stat[3]} == T ]]; then echo paused; fi
    guard_read_process "$guard_srun" || break
    if [[ ${guard_stat[3]} == Z ]]; then
      echo "$guard_call ${guard_stat[52]}" >>"$guard_records/steps/direct-exits"
      break
    fi
    sleep 0.01
  done
  kill -CONT "$guard_parent"
  rm -f -- "$guard_lock"
} 2>/dev/null

# guard_note_step prolog|epilog: either hook shows that the call got a step.
guard_note_step() {
  local guard_stat guard_call PATH=$guard_path
  guard_read_process "$PPID" && [[ -e $guard_records/steps/direct.$guard_call ]] || return
  [[ $1 == prolog || ! -e $guard_records/steps/watched.$guard_call ]] || rm -f -- "$guard_records/steps/watched.$guard_call"
  set -o noclobber
  true >"$guard_records/steps/got-step.$guard_call" && [[ $1 == prolog ]] || return
  # In a process group of its own, the watcher outlives a signal to srun's.
  read -r _ < <(
    set -m
    (guard_detach && guard_watch_for_stop "$guard_call") &
  )
} 2>/dev/null

# guard_run_hook prolog|epilog SITE_PROGRAM ARGUMENT...: the body of both hooks, whose parent is srun.
guard_run_hook() {
  local guard_stat guard_call guard_code=0
  guard_note_step "$1"
  if [[ -x $2 ]]; then
    [[ $1 == epilog ]] || exec "${@:2}"
    "${@:2}" || guard_code=$?
  fi
  [[ $1 == prolog || -n $guard_needs_no_exit_code ]] || read -r _ < <(PATH=$guard_path guard_note_exit_code "$PPID")
  return "$guard_code"
}

# guard_write_hook prolog|epilog: writes that program, and prints the line of slurm.conf that names it.
guard_write_hook() {
  local guard_hook=${guard_conf%/*}/hpclaunch-$1 guard_path=$PATH guard_needs_no_exit_code=$guard_task
  # Under stepmgr, accounting is the only other record of a step, and it may be down or late.
  [[ ${guard_site[accountingstoragetype]-} != */slurmdbd || -n ${SLURM_STEPMGR-} ]] || guard_needs_no_exit_code=yes
  {
    echo '#!/bin/bash -p'
    declare -p guard_records guard_signals guard_job_ids guard_path guard_task guard_needs_no_exit_code
    declare -f guard_{read_process,call_is_running,waits_in,count_sleeps,got_sigterm,has_timed_out,find_forks} \
      guard_{pause,detach,fill_shepherds_pipe,watch_for_stop,note_stop,note_exit_code,note_step,run_hook,was_killed_early}
    printf 'guard_run_hook %s %q "$@"\n' "$1" "${guard_site[srun$1]-}"
  } >"$guard_hook" && chmod +x -- "$guard_hook" && [[ -x $guard_hook ]] && echo "Srun$1=\"$guard_hook\""
}
