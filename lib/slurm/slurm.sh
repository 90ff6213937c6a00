# shellcheck shell=bash
# Finds Slurm's commands on the login node, and runs them in a clean environment.

# Removes what would change Slurm's options or output, or leak from an enclosing job into ours.
# Variables that only say where Slurm is are kept.
clear_slurm_variables() {
  local name
  for name in "${!SLURM@}" "${!SBATCH_@}" "${!SRUN_@}" "${!SALLOC_@}" "${!SQUEUE_@}" "${!SACCT_@}" \
    "${!SCANCEL_@}" "${!SINFO_@}" "${!SCONTROL_@}" "${!PYXIS_@}" "${!_SLURM_SPANK_@}" "${!PMI_@}" \
    "${!PMIX_@}" "${!HPCLAUNCH_@}"; do
    case $name in
      SLURM_CONF | SLURM_CONF_SERVER | SLURM_JWT | SLURM_SACK_* | SLURM_CLUSTERS | PMIX_MCA_*) ;;
      SLURM_ROOT | SLURM_HOME | SLURM_DIR | SLURM_PREFIX) ;;
      *) unset "$name" ;;
    esac
  done
}

have_slurm() { type -P sbatch >/dev/null && type -P squeue >/dev/null; }

# Runs the cluster file's lines in this shell, and stops at the first that fails.
run_login_setup() {
  local setup_status
  for setup_line; do
    eval "$setup_line" 3>&-
    setup_status=$?
    set +euxv
    ((setup_status == 0)) || return "$setup_status"
  done
}

load_bash_profile() {
  local file own_path=$PATH
  for file in /etc/profile "$HOME"/.{bash_profile,bash_login,profile}; do
    [[ -r $file ]] || continue
    # shellcheck source=/dev/null
    source "$file" 3>&-
    set +euxv
    [[ $file == /etc/profile ]] || break
  done
  PATH=$PATH:$own_path
}

# For a login shell that is not bash: takes over where it finds Slurm. The NUL ends its banner.
import_login_shell_path() {
  local entry
  [[ -x ${SHELL-} ]] || return 0
  while IFS= read -r -d '' entry; do
    case $entry in
      PATH=*) PATH=${entry#PATH=}:$PATH ;;
      SLURM_CONF=* | SLURM_CONF_SERVER=* | LD_LIBRARY_PATH=*) export "${entry?}" ;;
    esac
  done < <(echo 'exec /bin/sh -c "/usr/bin/head -c 1 /dev/zero; exec /usr/bin/env -0"' | "$SHELL" -l 3>&-)
}

# find_slurm SETUP_LINE...: a login shell's start-up files are slow, so they are the second try.
find_slurm() {
  local said
  # A module may choose the cluster with this variable; the caller's environment may not.
  unset SLURM_CLUSTERS
  [[ -z ${SLURM_JOB_ID-} ]] || unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
  if ! run_login_setup "$@" || ! have_slurm; then
    load_bash_profile
    have_slurm || import_login_shell_path
    unset SLURM_CLUSTERS
    if ! run_login_setup "$@"; then
      said=$(eval "$setup_line" 2>&1 3>&-)
      fail "this line of login_setup failed: $setup_line${said:+$'\n'$said}
Mend it in the cluster file."
    fi
    have_slurm || fail "sbatch and squeue are not on PATH on $HOSTNAME, even in a login shell.
Name a login node with --cluster and ssh:, or load Slurm in the cluster file's login_setup."
  fi
  clear_slurm_variables
  if has_several_clusters; then reply several-clusters; fi
}

has_several_clusters() { [[ ${SLURM_CLUSTERS-} == *,* || ${SLURM_CLUSTERS-} == all ]]; }

# ask KIND COMMAND...: replies with the command's status and all that it printed.
ask() {
  local said
  # sacct alone does not read this variable.
  if [[ $2 == sacct && -n ${SLURM_CLUSTERS-} ]]; then set -- "$@" "--clusters=$SLURM_CLUSTERS"; fi
  said=$(command "${@:2}" 2>&1 3>&-)
  reply "$1" "$?" "$said"
}

# cancel_where TEST...: cancels each of this user's jobs for which `TEST... ID LOG TEXT` succeeds.
# TEXT holds the job's name, script and working folder. Fails if Slurm did not answer, or refused.
cancel_where() {
  local listing line fields cluster status=0 row='<([0-9]+) ([^ >]*)>(.*)<log>(.*)$'
  local -A ids=()
  listing=$(command squeue --me --all --federation --sibling --noheader \
    '--Format=UserID:<,JobID: ,Cluster:>,Name: ,Command: ,WorkDir:<log>,StdOut:' 3>&-) || return
  while IFS= read -r line; do
    [[ $line =~ $row ]] || continue
    fields=("${BASH_REMATCH[@]}")
    # Each of several clusters may have a job with this id, so scancel is told which is meant.
    cluster=local
    if has_several_clusters; then cluster=--clusters=${fields[2]}; fi
    if "$@" "${fields[1]}" "${fields[4]}" "${fields[3]}"; then ids[$cluster]+="${fields[1]} "; fi
  done < <(printf '%s\n' "$listing")
  for cluster in "${!ids[@]}"; do
    # shellcheck disable=SC2086  # One option, or none.
    printf %s "${ids[$cluster]}" | xargs scancel --quiet ${cluster#local} 3>&- || status=1
  done
  return "$status"
}

# ask_start_time SCRIPT: replies with the time now, and sbatch's estimate, both in seconds.
ask_start_time() {
  local said
  said=$(printf %s "$1" | SLURM_TIME_FORMAT=%s command sbatch --test-only 2>&1 3>&-)
  reply start-time "$(date +%s)" "$said"
}
