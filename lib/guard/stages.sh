# shellcheck shell=bash disable=SC2154,SC2034  # Part of the guard, which sets the shared variables.
# Runs the stages around a job's body. Each is one more run of the job's script, with HPCLAUNCH_STAGE
# set, so that it has the job's variables, folder and set-up. The lines for the `end` record are:
#   last_stage=preflight|before      the job got no further, and exit_code is that stage's
#   body_log_to=BYTES                where the log stood as `after` began
#   after_exit_code=CODE
#   after_ended_for=silence|signal   signal: the job was first told to stop during `after`

guard_stage='' guard_stage_facts=()

# Cleans up after a stage, so that another can start.
guard_leave_stage() {
  guard_relay='' guard_log_earlier=$((guard_log_earlier + ${guard_log_bytes:-0}))
  exec 6>&- 7>&- 9<&-
  # Bash has one coprocess at a time.
  [[ -z $guard_log_bytes ]] || wait "$guard_copier_pid" 2>/dev/null
}

# guard_run_stage NAME: sets guard_status. What the stage leaves running is killed.
guard_run_stage() {
  local guard_stage=$1 guard_kind=step
  guard_run_script
  guard_await_log 1
  guard_drain_filters
  kill -KILL -- "-$guard_body" 2>/dev/null
  guard_close_log
  guard_leave_stage
}

# guard_mark_calls body|after: notes where a stage's srun calls begin, since `steps: last` is for the body's alone.
guard_mark_calls() { [[ $guard_kind != last ]] || echo "$1" >>"$guard_records/steps/calls"; } 2>/dev/null

# Fails if the body is not to run.
guard_run_first_stages() {
  local guard_next
  for guard_next in $guard_stages; do
    [[ $guard_next != after ]] || continue
    if [[ $guard_next == preflight ]]; then guard_run_preflight; else guard_run_stage before; fi
    ((guard_status || guard_terminated)) || continue
    guard_stage=$guard_next guard_status=$((guard_status ? guard_status : 143))
    guard_stage_facts+=("last_stage=$guard_stage")
    return 1
  done
  [[ $guard_stages != *before* ]] || guard_mark_calls body || true
}

# Prints the value of HPCLAUNCH_BODY.
guard_describe_body() {
  if [[ -n $guard_stage ]]; then
    echo skipped
  elif [[ $guard_ended_for == silence ]]; then
    echo hung
  elif [[ $guard_ended_for == match ]]; then
    echo matched
  elif ((guard_terminated)) && { [[ -n $guard_shared ]] || ! guard_is_running; }; then
    echo terminated
  elif ((guard_status || guard_failed_step)); then
    echo failed
  else
    echo succeeded
  fi
}

# Prints a number that grows with each srun call.
guard_count_notes() { cat -- "$guard_records"/steps/{calls,direct-exits} 2>/dev/null | wc -c; }

# Sets guard_after_status, and leaves what is known of the body as it is.
guard_run_after() {
  local guard_try guard_was_terminated guard_code=$((guard_status ? guard_status : guard_failed_step))
  [[ -n $guard_stage ]] || guard_leave_stage
  # Slurm's SIGTERM reaches a step before the guard, so the body may have died of one that is still on its way here.
  if ((guard_code && !guard_terminated)) && [[ -z $guard_shared ]] && ! guard_is_running; then
    for ((guard_try = 0; guard_try < 30 && !guard_terminated; guard_try++)); do sleep 0.1; done
  fi
  guard_was_terminated=$guard_terminated
  HPCLAUNCH_BODY=$(guard_describe_body)
  export HPCLAUNCH_BODY HPCLAUNCH_BODY_EXIT_CODE=$guard_code
  [[ $guard_ended_for == silence ]] || guard_stage_facts+=("body_log_to=$(wc -c <"$guard_attempt/log")")
  local guard_status guard_ended_for='' guard_stop_regex='' guard_watch_facts=()
  local guard_notes guard_excused_before=${guard_excused-}
  guard_mark_calls after
  # The body's direct calls have been judged.
  [[ ! -e $guard_records/steps/direct-exits ]] || : >"$guard_records/steps/direct-exits"
  guard_notes=$(guard_count_notes)
  guard_run_stage after
  guard_after_status=$guard_status
  if [[ $(guard_count_notes) != "$guard_notes" ]] && ((!guard_code && !guard_after_status)); then
    guard_read_steps
    guard_count_direct_exits 255
    guard_excused+=$guard_excused_before
  fi
  ((guard_terminated == guard_was_terminated)) || guard_ended_for=${guard_ended_for:-signal}
  guard_stage_facts+=("after_exit_code=$guard_status" "after_ended_for=$guard_ended_for")
}
