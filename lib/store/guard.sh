# shellcheck shell=bash  # Comes after mask.sh, in one file.
# Runs a job's script so that each attempt's body runs in one Slurm job, and records how it ended.
#   guard.sh SCRIPT ATTEMPT_FOLDER EVENT_NAME KIND EXTRAS MANIFEST [SECRET_NAME...]
# KIND is `step` for a single srun call; for a script, `worst` or `last` says which step decides.
# EXTRAS holds `link` when other jobs use the output folder, and `log` when the log will be read.
# The job's environment passes through here, so each variable of this file starts with `guard_`.
set +euxv
guard_script=$1 guard_attempt=$2 guard_event=$3 guard_kind=$4 guard_extras=$5 guard_manifest=$6
shift 6
guard_run=${guard_attempt%/*/*/*}

guard_quit() {
  echo "hpclaunch: $1" >&2
  exit 75
}

# guard_write FILE LINE...
guard_write() {
  printf '%s\n' schema=1 "${@:2}" . >"$1" ||
    guard_quit "cannot write in $guard_run from ${SLURMD_NODENAME-}; is the disk full?"
}

guard_write_start() {
  local guard_now
  printf -v guard_now '%(%s)T' -1
  guard_write "$1" "job_id=$SLURM_JOB_ID" "nodes=${SLURM_JOB_NODELIST-}" "time=$guard_now"
}

guard_announce() { : >"$guard_run/events/$guard_event.$1.${SLURM_RESTART_COUNT:-0}"; }

guard_claim() {
  local guard_stop guard_draft=$guard_run/tmp/job.$SLURM_JOB_ID.$$ guard_claim=''
  guard_write_start "$guard_draft"
  # The file says who won: over NFS, a link that worked can be reported as failed.
  ln -- "$guard_draft" "$guard_attempt/started" 2>/dev/null
  rm -f -- "$guard_draft"
  IFS= read -r -d '' guard_claim <"$guard_attempt/started"
  if [[ $guard_claim != *$'\n'"job_id=$SLURM_JOB_ID"$'\n'* ]]; then
    guard_quit "job $SLURM_JOB_ID does not hold the claim to this attempt, and does nothing"
  fi
  for guard_stop in "$guard_run/stop" "${guard_attempt%/*}/stop" "$guard_attempt/outcome.json"; do
    [[ ! -e $guard_stop ]] || guard_quit "this attempt is over, so job $SLURM_JOB_ID does nothing"
  done
}

# shellcheck disable=SC2317  # Called by a trap.
guard_signalled() {
  [[ $1 != TERM ]] || guard_terminated=1
  [[ -z $guard_body ]] || kill "-$1" "$guard_body" 2>/dev/null
}

guard_run_body() {
  local guard_masker='' guard_signal guard_tick
  for guard_signal in TERM INT HUP USR1 USR2; do
    # shellcheck disable=SC2064  # The name is meant to be fixed now.
    trap "guard_signalled $guard_signal" "$guard_signal"
  done
  if (($# > 0)); then
    exec 8> >(guard_mask "$@")
    guard_masker=$!
  else
    exec 8>&1
  fi
  (
    trap - INT QUIT
    exec bash "$guard_script" --guarded
  ) >&8 2>&8 8>&- &
  guard_body=$!
  exec 8>&-
  # A signal ends `wait` early.
  while kill -0 "$guard_body" 2>/dev/null; do wait "$guard_body"; done
  wait "$guard_body"
  guard_status=$?
  # Bounded, because a process left in the background keeps the pipe open.
  for ((guard_tick = 0; guard_tick < 100; guard_tick++)); do
    if [[ -z $guard_masker ]] || ! kill -0 "$guard_masker" 2>/dev/null; then break; fi
    sleep 0.02
  done
}

# Sets guard_slurm to STATE/WORST_STEP. The controller soon forgets a job, and without accounting a
# script's steps would be lost with it.
guard_ask_slurm() {
  guard_slurm=''
  if [[ $guard_kind == worst ]] &&
    [[ $(squeue -h -j "$SLURM_JOB_ID" -t all -O 'UserID:<,State:/,DerivedEC:>' 2>/dev/null) =~ \<([A-Z_]+/[0-9:]+)\> ]]; then
    guard_slurm=${BASH_REMATCH[1]}
  fi
}

guard_record_end() {
  local guard_file guard_srun=0 guard_result=0 guard_log_to=0
  for guard_file in "$guard_records"/failed-srun.*; do
    [[ -e $guard_file ]] || continue
    guard_srun=${guard_file##*.}
    break
  done
  if [[ $guard_kind == last && -e $guard_records/last-srun ]]; then guard_srun=$(<"$guard_records/last-srun"); fi
  guard_ask_slurm
  [[ ! -s $HPCLAUNCH_RESULT ]] || guard_result=1
  [[ $guard_extras != *log* ]] || guard_log_to=$(wc -c <"$guard_attempt/log")
  guard_write "$guard_records/end" "exit_code=$guard_status" "failed_srun=$guard_srun" \
    "slurm=$guard_slurm" "earlier_step=$guard_earlier_step" "terminated=$guard_terminated" \
    "wrote_result=$guard_result" "log_from=$guard_log_from" "log_to=$guard_log_to" "elapsed=$SECONDS"
  guard_announce end
  # Slurm's dependencies go by the exit code alone.
  ((guard_status != 0)) || guard_status=$guard_srun
  if ((guard_status == 0)) && [[ ${guard_slurm#*/} == *[1-9]* && ${guard_slurm#*/} != "$guard_earlier_step" ]]; then
    guard_status=1
  fi
}

SECONDS=0
guard_body='' guard_status=1 guard_terminated=0 guard_earlier_step='' guard_log_from=0
guard_claim
# A site may send output elsewhere, and Slurm 25.11 drops each backslash from its path. The empty log
# would then meet every must_not_match.
[[ /dev/stdout -ef $guard_attempt/log ]] || exec >>"$guard_attempt/log" 2>&1 ||
  guard_quit "cannot write in $guard_attempt"
# A requeued job starts afresh, so that what it wrote before never decides.
guard_records=$guard_attempt${SLURM_RESTART_COUNT:+/requeue.$SLURM_RESTART_COUNT}
guard_records=${guard_records%/requeue.0}
export HPCLAUNCH_OUTPUT_DIR=$guard_records/output HPCLAUNCH_RESULT=$guard_records/output/result.json
[[ -d $HPCLAUNCH_OUTPUT_DIR ]] || mkdir -p -- "$HPCLAUNCH_OUTPUT_DIR" ||
  guard_quit "cannot write in $guard_attempt"
if [[ $guard_records != "$guard_attempt" ]]; then
  guard_write_start "$guard_records/started"
  # Slurm keeps the worst step of earlier starts too.
  guard_ask_slurm
  guard_earlier_step=${guard_slurm#*/} guard_log_from=$(wc -c <"$guard_attempt/log")
fi
if [[ $guard_extras == *link* ]]; then
  ln -sfn -- "${HPCLAUNCH_OUTPUT_DIR#"${guard_attempt%/*}/"}" "${guard_attempt%/*}/output"
fi
[[ -z $guard_manifest ]] || guard_stage_files
if [[ . -ef $guard_attempt ]]; then cd -- "$HPCLAUNCH_OUTPUT_DIR" || exit; fi
if [[ $guard_kind != step ]]; then
  export HPCLAUNCH_STEP_RECORDS=$guard_records PATH=$guard_run/bin:$PATH
fi
guard_announce start
guard_run_body "$@"
guard_record_end
exit "$guard_status"
