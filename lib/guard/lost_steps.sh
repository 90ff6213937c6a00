# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Finds steps whose end never reached srun, because a node was lost or cut off. Then either the step outlives
# its srun, which may exit with 0, or srun outlives its step, and waits for ever.

# Prints the steps that Slurm still lists although their srun has returned. Only a job on several nodes
# can lose a node and go on.
guard_list_orphans() {
  local guard_id guard_step guard_srun
  ((guard_node_count > 1)) || return 0
  for guard_id in ${guard_job_ids//|/ }; do
    while read -r guard_step guard_srun; do
      [[ -e /proc/$guard_srun ]] || echo "$guard_id.${guard_step##*.}"
    done < <(guard_list_steps "${guard_id/#$SLURM_JOB_ID/$guard_job}")
  done
}

# guard_is_lost STEP: whether a step that has outlived its srun has lost a node, and so will never end.
# A sound step leaves Slurm's list once its nodes have cleaned up, and until then some node knows it.
guard_is_lost() {
  local guard_pause guard_answers guard_misses=0
  for guard_pause in 0.1 0.2 0.5 1 2 {5,5,5,5,5,5}{,,}; do
    guard_list_orphans | grep -qxF "$1" || return
    ((guard_misses < 2)) || return 0
    sleep "$guard_pause"
    [[ $guard_pause == 5 ]] || continue
    # shellcheck disable=SC2016  # Each node expands it.
    guard_answers=$(guard_on_each_node /bin/sh -c \
      'scontrol listpids "$0" "$SLURMD_NODENAME"; [ $? = 1 ] || echo known' "$1")
    # A line that ends in two task numbers is a running task, so the script has only killed srun.
    ! grep -qE '^[0-9]+( +[0-9]+){4} *$' <<<"$guard_answers" || return
    if [[ $guard_answers == *known* ]]; then guard_misses=0; else guard_misses=$((guard_misses + 1)); fi
  done
  return 1
}

# guard_is_flushing PID: whether it is stopped, waits for a disk, or has output in a pipe that is not yet read.
guard_is_flushing() {
  local guard_output
  for guard_output in "/proc/$1/fd/"{1,2}; do
    [[ ! -p $guard_output ]] || ! read -r -t 0 <"$guard_output" || return 0
  done
  [[ $(ps -L -o state= -p "$1") == *[DTt]* ]]
}

# Prints the job's srun processes that have had a step, if Slurm lists none any more. Once srun has a step it forks,
# and the fork lives until srun has seen that step end.
guard_list_stuck_sruns() {
  local guard_pid guard_stat guard_call guard_srun guard_found=() guard_steps
  while IFS=/ read -r _ _ guard_pid _; do
    guard_read_process "$guard_pid" || continue
    guard_srun=/proc/${guard_stat[4]}
    [[ $guard_srun/exe -ef /proc/$guard_pid/exe ]] || continue
    grep -qzxF "HPCLAUNCH_OUTPUT_DIR=$HPCLAUNCH_OUTPUT_DIR" "$guard_srun/environ" || continue
    grep -qzxF "SLURM_JOB_ID=$SLURM_JOB_ID" "$guard_srun/environ" || continue
    # These options put the step in another job.
    grep -qzE '^(--jobi|--clus|-M)' "$guard_srun/cmdline" || guard_is_flushing "${guard_stat[4]}" ||
      guard_found+=("${guard_stat[4]}")
  done < <(find /proc/[0-9]*/exe -maxdepth 0 -lname '*/srun*')
  ((${#guard_found[@]} > 0)) || return 0
  guard_steps=$(timeout 20 scontrol --oneliner show step "$guard_job") || return 0
  # The batch step shows that the answer is whole. Any line that is not understood may be a step.
  if [[ $guard_steps == *'.batch '* ]] && ! grep -qvE '^(StepId=[^ ]+\.(batch|extern) |$)' <<<"$guard_steps"; then
    echo "${guard_found[*]}"
  fi
}

# Whether stepmgr itself has no step. The controller lists the batch step, and scontrol passes over a stepmgr that does
# not answer. So this asks from within a step, which a whole answer lists.
guard_stepmgr_is_idle() {
  local guard_steps
  guard_steps=$(timeout 60 srun "${guard_own_step[@]}" --{nodes,ntasks}=1 --nodelist="$SLURMD_NODENAME" \
    scontrol --oneliner show step "$guard_job" </dev/null | grep -vE '^(StepId=[^ ]+\.(batch|extern) |$)')
  [[ $guard_steps == *' Name=hpclaunch-check '* && $guard_steps != *$'\n'* ]]
}

# Kills an srun that has outlived its step by half a minute. slurmstepd tries for a minute at most to tell srun that
# a task has ended, and no one tells it later. To spare the controller, the pauses grow to 8 minutes. It returns when
# its input ends.
guard_end_stuck_sruns() {
  local guard_pause=30 guard_stuck='' guard_was
  trap '' "${guard_signals[@]}"
  while read -r -t "$guard_pause" _ || (($? > 128)); do
    guard_was=$guard_stuck guard_stuck=$(guard_list_stuck_sruns)
    if [[ -z $guard_stuck ]]; then
      guard_pause=$((guard_pause < 480 ? 2 * guard_pause : 480))
    elif [[ $guard_stuck != "$guard_was" ]]; then
      guard_pause=30
    elif [[ -z ${SLURM_STEPMGR-} ]] || guard_stepmgr_is_idle; then
      # shellcheck disable=SC2086  # A list of ids.
      : >"$guard_records/stuck-srun" && kill -KILL $guard_stuck
    else
      guard_pause=480
    fi
  done
}

# Opens descriptor 4, whose closing ends the watch. It leaves out a heterogeneous job, since Slurm lists its steps in
# parts, and a part may be missing.
guard_watch_for_stuck_sruns() {
  [[ -z ${SLURM_HET_SIZE-} ]] || return 0
  guard_has_other_nodes || return 0
  exec 4> >(
    exec &>/dev/null 3>&- 5<&- 6>&- 7>&- 9<&-
    guard_end_stuck_sruns
  )
}
