# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Watches direct calls: those of the real srun that do not go through the stand-in, such as Python's
# of /usr/bin/srun. Slurm keeps no record of a call that it refuses, but every srun reads SLURM_CONF.
# So the script gets a copy of the site's slurm.conf, with these hooks added:
#   PlugStackConfig  Includes a FIFO, the gate. srun reads it before its options, and waits there
#                    until the guard has noted the call.
#   SrunProlog       Notes that the call got a step. A call with no such note was refused.
#   SrunEpilog       Notes srun's exit code. Only without accounting, which otherwise has it.
# The site's own plug-ins, prolog and epilog still run. Tasks and new jobs do not inherit the copy,
# because slurmstepd sets their SLURM_CONF.

guard_gate_name=hpclaunch-gate guard_gate=''

# guard_read_process PID: sets guard_stat to the fields of /proc/PID/stat, under their numbers in
# proc(5), and guard_call to an id that no later process with this PID has.
guard_read_process() {
  read -r guard_call <"/proc/$1/stat" || return
  IFS=' ' read -r -a guard_stat <<<"0 1 2 ${guard_call##*) }"
  guard_call=$1.${guard_stat[22]}
} 2>/dev/null

# guard_asks_for_step ARGUMENT...: false for arguments of srun that only ask a question, or that
# replace our prolog.
guard_asks_for_step() {
  local guard_word guard_may_be_value=0
  (($# > 0)) || return
  for guard_word; do
    case $guard_word in
      -[hV]* | -[vQ][hV] | --he | --hel* | --usa* | --vers* | --tes* | --prol* | --async | --autoc* | \
        --*=list | --*=help | list | help) return 1 ;;
      --*=* | -[!-]?*) guard_may_be_value=0 ;;
      -*) guard_may_be_value=1 ;;
      # The user's command has begun, unless this is the value of the option before it.
      *) ((guard_may_be_value--)) || return 0 ;;
    esac
  done
}

# Notes each direct call that is running on this node and has no note yet.
guard_note_direct_calls() {
  local guard_pid guard_word guard_words guard_stat guard_call
  while IFS=/ read -r _ _ guard_pid _; do
    guard_read_process "$guard_pid" || continue
    # The flag 64 marks a fork that has run no program, such as srun's own helper.
    ((!(guard_stat[9] & 64))) || continue
    [[ ! -e $guard_records/steps/direct.$guard_call && /proc/$guard_pid/ns/pid -ef /proc/$$/ns/pid ]] || continue
    grep -qzxF "SLURM_CONF=$guard_conf" "/proc/$guard_pid/environ" || continue
    if [[ $(<"/proc/${guard_stat[4]}/comm") == timeout ]]; then : >"$guard_records/steps/under-timeout"; fi
    # These mark a call that the stand-in makes, one with a prolog of its own, and one for another job.
    ! grep -zE '^(HPCLAUNCH_SRUN_CALL|SLURM_PROLOG|SLURM_JOB_ID)=' "/proc/$guard_pid/environ" |
      grep -qzvxF "SLURM_JOB_ID=$SLURM_JOB_ID" || continue
    guard_words=()
    while IFS= read -r -d '' guard_word; do guard_words+=("$guard_word"); done <"/proc/$guard_pid/cmdline"
    guard_asks_for_step "${guard_words[@]:1}" || continue
    : >"$guard_records/steps/direct.$guard_call" && echo "direct $guard_call" >>"$guard_records/steps/calls"
  done < <(find /proc/[0-9]*/exe -maxdepth 0 -lname '*/srun*')
}

# Lets readers through the gate, once they are noted. Opening a FIFO to write waits for a reader, and
# its readers wait until it is closed. Meanwhile a new FIFO takes its place, to hold later ones.
guard_serve_gate() {
  local guard_round=0
  trap '' "${guard_signals[@]}"
  cd -- "$guard_gate" || return
  while [[ -p $guard_gate_name ]] && exec 3>"$guard_gate_name"; do
    guard_round=$((guard_round + 1))
    { ln "$guard_gate_name" "old.$guard_round" && mkfifo next && mv -f next "$guard_gate_name"; } ||
      rm -f "$guard_gate_name"
    guard_note_direct_calls
    exec 3>&-
    # Frees a reader that had looked up the old FIFO, but opened it only after this.
    { sleep 3 && : <>"old.$guard_round" && rm "old.$guard_round"; } &
  done
}

# Run by srun's epilog. Only a process's parent is told its exit code, but /proc shows it for as long as
# the parent has not collected it. So the parent is paused for the moment that srun takes to exit.
guard_note_exit_code() {
  local guard_srun=$PPID guard_parent guard_try guard_lock
  guard_read_process "$guard_srun" && guard_parent=${guard_stat[4]} || return
  # Leaves alone a parent that is no part of the script, or that would notice, by catching SIGCONT.
  grep -qzxF "HPCLAUNCH_STEP_RECORDS=$guard_records/steps" "/proc/$guard_parent/environ" &&
    guard_read_process "$guard_parent" && ((!(guard_stat[34] >> ($(kill -l CONT) - 1) & 1))) || return
  trap '' "${guard_signals[@]}"
  # One at a time for each parent, or the first to finish would let it collect the others.
  guard_lock=$guard_records/steps/paused.$guard_parent
  set -o noclobber
  for ((guard_try = 0; guard_try < 300; guard_try++)); do
    ! true >"$guard_lock" || break
    sleep 0.1
  done
  # The epilog returns, and so lets srun exit, when it reads the first line from here.
  for ((guard_try = 0; guard_try < 300; guard_try++)); do
    kill -STOP "$guard_parent" || break
    if guard_read_process "$guard_parent" && [[ ${guard_stat[3]} == T ]]; then echo paused; fi
    guard_read_process "$guard_srun" || break
    [[ ${guard_stat[3]} != Z ]] || { echo "${guard_stat[52]}" >>"$guard_records/steps/direct-exits" && break; }
    sleep 0.01
  done
  kill -CONT "$guard_parent"
  rm -f -- "$guard_lock"
} 2>/dev/null

# guard_run_hook prolog|epilog SITE_PROGRAM ARGUMENT...: the body of both hooks, whose parent is srun.
guard_run_hook() {
  local guard_stat guard_call guard_code=0
  if [[ $1 == prolog ]] && guard_read_process "$PPID"; then : 2>/dev/null >"$guard_records/steps/got-step.$guard_call"; fi
  if [[ -x $2 ]]; then
    [[ $1 == epilog ]] || exec "${@:2}"
    "${@:2}" || guard_code=$?
  fi
  [[ $1 == prolog ]] || read -r _ < <(guard_note_exit_code)
  return "$guard_code"
}

# guard_write_hook prolog|epilog: writes that program, and prints the line of slurm.conf that names it.
guard_write_hook() {
  local guard_hook=${guard_conf%/*}/hpclaunch-$1
  {
    echo '#!/bin/bash -p'
    declare -p guard_records guard_signals
    declare -f guard_read_process guard_note_exit_code guard_run_hook
    printf 'guard_run_hook %s %q "$@"\n' "$1" "${guard_site[srun$1]-}"
  } >"$guard_hook" && chmod +x -- "$guard_hook" && [[ -x $guard_hook ]] && echo "Srun$1=\"$guard_hook\""
}

# guard_copy_conf FILE: prints a slurm.conf with its includes filled in, and sets the entries of guard_site.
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
    if [[ $guard_line == *@(plugstack|srun|storagetype)* && $guard_line =~ $guard_setting ]]; then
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
  mkdir -p -- "$guard_folder" && guard_copy_conf "$SLURM_CONF" >"$guard_conf" || exit
  ((${#guard_links[@]} == 0)) || ln -s -- "${guard_links[@]}" "$guard_folder" || exit
  guard_stack=${guard_site[plugstackconfig]:-${SLURM_CONF%/*}/plugstack.conf}
  [[ $guard_stack == /* && $guard_stack != *[][[:space:]*?#\\]* ]] || exit
  # By this path there is no gate to wait at on another node, or once its server has gone.
  printf 'include %s\n' "/proc/$guard_gate_server/cwd/$guard_gate_name" "$guard_stack" \
    >"$guard_folder/hpclaunch-plugstack" || exit
  exec >>"$guard_conf"
  printf '\nPlugStackConfig="%s"\n' "$guard_folder/hpclaunch-plugstack" && guard_write_hook prolog || exit
  [[ ${guard_site[accountingstoragetype]-} == */slurmdbd ]] || guard_write_hook epilog
)

# Sets guard_conf to the script's SLURM_CONF, or to nothing where the hooks cannot be set up.
guard_watch_direct_calls() {
  guard_conf=$guard_records/steps/conf/slurm.conf
  # slurm.conf has no way to quote these characters. The gate is in /tmp, since not every shared file
  # system has FIFOs.
  if [[ ${SLURM_CONF-} == /* && $guard_conf != *[\"#\\$'\n']* ]] &&
    guard_gate=$(mktemp -d /tmp/hpclaunch-gate.XXXXXX) && mkfifo -- "$guard_gate/$guard_gate_name"; then
    guard_serve_gate </dev/null >/dev/null &
    guard_gate_server=$!
    disown
    if guard_write_conf; then
      until [[ /proc/$guard_gate_server/cwd -ef $guard_gate ]] || ! kill -0 "$guard_gate_server"; do sleep 0.01; done
      return
    fi
  fi
  guard_conf=''
} 2>/dev/null

guard_close_gate() {
  [[ -n $guard_gate ]] || return 0
  kill -KILL "$guard_gate_server"
  # Holding the gate open for a moment frees whoever waits there.
  rm -rf -- "$guard_gate" 3<>"$guard_gate/$guard_gate_name"
} 2>/dev/null

# guard_was_refused CALL: whether a direct call has ended without getting a step.
guard_was_refused() {
  local guard_stat guard_call
  if guard_read_process "${1%.*}" && [[ $guard_call == "$1" && ${guard_stat[3]} != Z ]]; then return 1; fi
  [[ ! -e $guard_records/steps/got-step.$1 ]]
}
