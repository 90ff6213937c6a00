# shellcheck shell=bash disable=SC2154,SC2317  # Settings come before this text; srun calls `look`.
# The batch script of doctor's checks of the compute nodes. Each node answers through srun, so one that
# has lost a mount can still say so. An answer is the line hpclaunch-probe|NODE|CHECK|TEXT.
#   probe_program    the workload program's path; empty to leave it out
#   probe_version    the first line of its --version
#   probe_container  set when jobs run it in a container, outside which it need not start
#   probe_runner     the container runtime's program; empty to leave it out
#   probe_has_setup  set when the cluster has a job_setup

# look_at_setup runs this script again, only for the set-up that comes before this text.
[[ -z ${probe_is_rerun-} ]] || exit 0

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
    return 1
  fi
}

# Starts the job's own batch script as this node would if it were the job's first: from the
# environment that the job had before job_setup, where no module is loaded yet.
look_at_setup() {
  local name own=$HPCLAUNCH_OUTPUT_DIR/setup.$SLURMD_NODENAME script=${HPCLAUNCH_OUTPUT_DIR%/*}/job.sub
  local environment=() how='fails'
  for name in "${!probe_env_@}"; do environment+=("${!name}"); done
  for name in SLURMD_NODENAME HOSTNAME TMPDIR HPCLAUNCH_OUTPUT_DIR; do
    [[ -z ${!name-} ]] || environment+=("$name=${!name}")
  done
  cd -- "$HPCLAUNCH_OUTPUT_DIR" || return
  timeout --kill-after=1 90 env -i "${environment[@]}" SLURM_OVERLAP=1 probe_is_rerun=1 \
    "HPCLAUNCH_SETUP_LINE=$own.line" "HPCLAUNCH_SCRIPT=$own.script" "$BASH" "$script" --guarded \
    >"$own.log" 2>&1 </dev/null
  case $? in
    0) [[ -s $own.line ]] || return 0 ;;
    124 | 137) how='has not ended after 90 s' ;;
  esac
  [[ ! -s $own.line ]] || how+=" at this line: $(sed -n "$(tr -cd 0-9 <"$own.line")p" -- "$script")"
  said=$(tail -n 1 -- "$own.log")
  said=${said#"$script": line *: }
  tell nodes "job_setup $how${said:+ ($said)}"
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
  # The first node has run job_setup already.
  if look_at_run_dir && [[ -n $probe_has_setup && $SLURMD_NODENAME != "$probe_first_node" ]]; then
    look_at_setup
  fi
  [[ -z $probe_program ]] || look_at_program
  [[ -z $probe_runner ]] || look_at_runner
  tell 'done' ''
}

tell started ''
export probe_program probe_version probe_container probe_runner probe_has_setup
export probe_first_node=$SLURMD_NODENAME
# This script's parent is the guard, which has the environment from before job_setup.
count=0
while [[ -n $probe_has_setup ]] && IFS= read -r -d '' entry; do
  export "probe_env_$((++count))=$entry"
done <"/proc/$PPID/environ"
# The job has more tasks than nodes only so that Slurm gives it as many nodes as it can.
unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE
timeout 180 srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  --mpi=none --chdir=/ --wait=0 --kill-on-bad-exit=0 \
  bash -c "$(declare -f tell briefly look_at_{run_dir,setup,program,runner} look); look"
status=$?
((status != 124)) || tell gave-up ''
exit "$status"
