#!/usr/bin/env bash
# Starts COUNT ranks on this machine with the variables that srun would give them, and exits with
# the highest of their exit codes. Unless they are to be on --one-node, each is a node of its own:
# n0, n1 and so on. NCCL then lets them share one GPU, and joins them over loopback.
set -uo pipefail

one_node=false
if [[ ${1:-} == --one-node ]]; then
  one_node=true
  shift
fi
if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 [--one-node] COUNT COMMAND..." >&2
  exit 2
fi
count=$1
unset "${!SLURM@}" "${!PMI@}" "${!OMPI_COMM@}"
export SLURM_JOB_ID=$$ SLURM_STEP_ID=$RANDOM SLURM_STEP_NUM_TASKS=$count NCCL_SOCKET_IFNAME=lo
if $one_node; then
  export SLURM_STEP_NODELIST=n0 SLURM_STEP_TASKS_PER_NODE=$count
else
  export SLURM_STEP_NODELIST="n[0-$((count - 1))]" SLURM_STEP_TASKS_PER_NODE="1(x$count)"
  # Or NCCL would look for a real network, and for NVLink between the "nodes".
  export NCCL_NET=Socket NCCL_IB_DISABLE=1 NCCL_MNNVL_ENABLE=0 NCCL_NVLS_ENABLE=0
fi

ranks=()
trap 'kill "${ranks[@]}" 2>/dev/null' TERM INT
for ((rank = 0; rank < count; rank++)); do
  if $one_node; then node=n0; else node=n$rank; fi
  SLURM_PROCID=$rank SLURMD_NODENAME=$node NCCL_HOSTID=$node "${@:2}" &
  ranks+=($!)
done
worst=0
for rank in "${ranks[@]}"; do
  wait "$rank"
  code=$?
  if ((code > worst)); then worst=$code; fi
done
exit "$worst"
