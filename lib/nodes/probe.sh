# shellcheck shell=bash
# Asks a job's nodes whether they are still there. Runs in the job, and on the login node.

# probe_run JOB_ID NODE[,NODE...] COMMAND...: a step with one task on each node. Prints all its output.
probe_run() {
  local commas=${2//[^,]/}
  local count=$((${#commas} + 1))
  timeout --foreground --kill-after=2 30 srun "--jobid=$1" --overlap --job-name=check-probe \
    "--nodelist=$2" "--nodes=$count" "--ntasks=$count" --ntasks-per-node=1 --mpi=none --chdir=/ \
    "${@:3}" </dev/null 2>&1 3>&-
}

# probe_unreached JOB_ID NODE[,NODE...]: prints "NODE WHY" for each node where srun could start no task.
# A step that the controller delays or refuses prints nothing, nor does a node's refusal of the job.
probe_unreached() {
  probe_run "$1" "$2" true |
    sed -n '/revoked\|[Pp]rolog\|bind/d; s/.*Task launch for .* failed on node \([^ :]*\): /\1 /p'
}

# probe_silent FOLDER JOB_ID NODE[,NODE...] [MOST]: leaves FOLDER/NODE.silent, with the reason, for each
# node that does not answer. Succeeds if there is one. More than MOST of them count as none.
probe_silent() {
  local missed entry node status=1
  mapfile -t missed < <(probe_unreached "$2" "$3" | sort -u -k1,1)
  ((${#missed[@]} <= ${4:-${#missed[@]}})) || return 1
  for entry in "${missed[@]}"; do
    node=${entry%% *}
    # srun itself tries to connect for MessageTimeout. A node that is only busy may miss one call.
    [[ $entry == *'connection failure' || -n $(probe_unreached "$2" "$node") ]] || continue
    mkdir -p -- "$1"
    echo "${entry#* }" >"$1/$node.silent"
    status=0
  done
  return "$status"
}
