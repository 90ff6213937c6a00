# shellcheck shell=bash disable=SC2154,SC2317  # Settings come before this text; srun calls `look`.
# The batch script of doctor's look at the compute nodes. Each node answers through srun, so one that
# has lost a mount can still say so. An answer is the line hpclaunch-probe|NODE|CHECK|TEXT.
#   probe_program    the workload program's path; empty to leave it out
#   probe_version    the first line of its --version
#   probe_container  set when jobs run it in a container, outside which it need not start
#   probe_runner     the container runtime's program; empty to leave it out

tell() {
  local text=${2//$'\n'/ }
  printf 'hpclaunch-probe|%s|%s|%s\n' "$SLURMD_NODENAME" "$1" "${text:0:300}"
}

# briefly COMMAND...: sets `said`. A mount whose server is gone would hold the command for ever.
briefly() {
  said=$(timeout --kill-after=1 30 "$@" 2>&1)
  case $? in
    0) return 0 ;;
    124 | 137) said='no answer in 30 s' ;;
  esac
  return 1
}

look_at_run_dir() {
  local draft=$HPCLAUNCH_OUTPUT_DIR/draft.$SLURMD_NODENAME
  # shellcheck disable=SC2016  # The inner shell expands it.
  if ! briefly sh -c 'test -d "$0" || { echo "it is not mounted there"; exit 1; }
      { echo x >"$1"; } 2>/dev/null || { echo "cannot write there"; exit 1; }
      ln -- "$1" "$1.link" && rm -f -- "$1" "$1.link"' "$HPCLAUNCH_OUTPUT_DIR" "$draft"; then
    tell nodes "run_dir cannot be used: $said"
  fi
}

look_at_program() {
  if ! briefly test -x "$probe_program"; then
    tell workload "there is no program $probe_program${said:+: $said}"
  elif briefly "$probe_program" --version; then
    [[ $'\n'$said$'\n' == *$'\n'"$probe_version"$'\n'* ]] ||
      tell workload "$probe_program is ${said%%$'\n'*}, and not $probe_version"
  elif [[ -z $probe_container ]]; then
    tell workload "$probe_program does not start: $said"
  fi
}

look_at_runner() {
  if ! type -P -- "$probe_runner" >/dev/null; then
    tell containers "$probe_runner is not on a job's PATH"
  elif [[ $probe_runner == apptainer ]]; then
    briefly apptainer --version
    tell apptainer "$said"
  fi
}

look() {
  look_at_run_dir
  [[ -z $probe_program ]] || look_at_program
  [[ -z $probe_runner ]] || look_at_runner
  tell 'done' ''
}

tell started ''
export probe_program probe_version probe_container probe_runner
# The job has more tasks than nodes only so that Slurm gives it as many nodes as it can.
unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE
timeout 150 srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  --mpi=none --chdir=/ --wait=0 --kill-on-bad-exit=0 \
  bash -c "$(declare -f tell briefly look_at_run_dir look_at_program look_at_runner look); look"
status=$?
((status != 124)) || tell gave-up ''
exit "$status"
