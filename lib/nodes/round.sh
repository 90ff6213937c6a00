# shellcheck shell=bash disable=SC2154  # Comes after mask.sh, and before the check_ variables.
# The tests of one job, each made of steps. For a test NAME and each of its workloads, it leaves
# NAME.log, the workload's NAME.WORKLOAD.json and then srun's NAME.WORKLOAD.status.
set +e

# check_step NAME RANKS_ON_EACH_NODE DRILL WORKLOAD FLAG...
check_step() {
  local nodes status check_place files=$HPCLAUNCH_OUTPUT_DIR/$1
  IFS=+ read -ra nodes <<<"$1"
  local ranks=$((${#nodes[@]} * $2))
  check_place=("--jobid=$SLURM_JOB_ID" --overlap "--job-name=check-$1" "--nodelist=${1/+/,}"
    "--nodes=${#nodes[@]}" "--ntasks=$ranks" "--ntasks-per-node=$2")
  (($2 <= check_cpus)) || check_place+=(--overcommit)
  check_launch "$check_program" "${@:4}" ${3:+"--inject=$3"} "--ranks=$ranks" \
    "--json=$files.$4.json" </dev/null 2>&1 | guard_mask "${check_secrets[@]}" >>"$files.log"
  status=${PIPESTATUS[0]}
  # When the whole job is being stopped, this shell goes too before it blames the node.
  ((status == 0)) || sleep 1
  echo "$status" >"$files.$4.status"
  return "$status"
}

# check_alone NODE DRILL
check_alone() {
  if ((check_ranks_within > 1)); then
    check_step "$1" "$check_ranks_within" "$2" allreduce "${check_allreduce[@]}" || return
  fi
  check_step "$1" "$check_ranks" "$2" embedding "${check_embedding[@]}"
}

# check_pair NODE+NODE DRILL
check_pair() { check_step "$1" "$check_ranks" "$2" allreduce "${check_allreduce[@]}"; }

# check_all FUNCTION [NAME DRILL]...: all at once.
check_all() {
  local run=$1 started=()
  while (($# > 1)); do
    "$run" "$2" "$3" &
    started+=($!)
    shift 2
  done
  ((${#started[@]} == 0)) || wait "${started[@]}"
  return 0
}
