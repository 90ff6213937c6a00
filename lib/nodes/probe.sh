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
# A step that Slurm's controller delays or refuses prints nothing, since that is no node's fault.
probe_unreached() {
  probe_run "$1" "$2" true | sed -n 's/.*Task launch for .* failed on node \([^ :]*\): /\1 /p'
}

# probe_silent FOLDER JOB_ID NODE[,NODE...] [MOST]: asks twice, as a busy node may miss one call, and
# leaves FOLDER/NODE.silent with the reason for each that missed both. Succeeds if there is such a
# node. More than MOST of them count as none.
probe_silent() {
  local missed commas node why status=1
  missed=$(probe_unreached "$2" "$3" | cut -d' ' -f1 | sort -u | paste -sd,)
  commas=${missed//[^,]/}
  [[ -n $missed ]] && ((${#commas} < ${4:-${#missed}})) || return 1
  while read -r node why; do
    [[ ,$missed, == *,"$node",* ]] || continue
    mkdir -p -- "$1"
    echo "$why" >"$1/$node.silent"
    status=0
  done < <(probe_unreached "$2" "$missed")
  return "$status"
}
