# shellcheck shell=bash disable=SC2154,SC2034,SC2329,SC2317  # Part of the guard. Nodes run the guard_report_ functions.
# Ends a stage early: when its log falls silent, when a line matches, or to leave time for `after` once
# the job is being stopped. Only a job with one of those keys has a watchdog. Its lines for the `end` record are:
#   ended_for=silence|match
#   ended_at_line=TEXT                   the last line before the silence, or the one that matched
#   body_log_to=BYTES                    where the log stood in the silence
#   node_state=NODE                      the node answered during the silence
#   node_state=NODE T|D RANK PROGRAM     a process of the job was stopped, or waiting in the kernel

guard_watchdog='' guard_ended_for='' guard_watch_facts=()

# What Slurm writes to the log. It is no sign of life from the job.
guard_chatter='^( *[0-9]+: )?(srun|slurmstepd[^ ]*|pyxis): |^\[[0-9-]+T[0-9:.]+\] (error|warning): '

# guard_read_log FROM TO [MOST]: prints that range of the log, or its last MOST bytes.
guard_read_log() {
  local guard_from=$((${3:-$2} < $2 - $1 ? $2 - ${3:-$2} : $1))
  tail -c "+$((guard_from + 1))" -- "$guard_attempt/log" | head -c "$(($2 - guard_from))"
}

# guard_split_lines: prints the whole lines of its input as the launcher's regexes see them (see
# LogReader). It leaves out each line that the launcher might read otherwise: one that srun has cut, or
# that holds a NUL, an unknown terminal code, a misencoded character, U+017F or U+212A (see grep_regex).
# The last line is \002, the number of bytes that were used up, and the labels whose line is still cut.
guard_split_lines() {
  { tr '\0\2' '\1\1' && echo; } | awk -v cut="$guard_cut_labels" -v added="$guard_added_labels" '
    function show(text, rest) {
      if (text ~ /^(\357\273\277|\377\376|\376\377)/) return
      if (text ~ /\340[\200-\237]|\355[\240-\277]|\360[\200-\217]|\364[\220-\277]|\305\277|\342\204\252/) return
      gsub(/\033(\(B|\[[0-9;:?]*[mKJGHABCDhl])/, "", text)
      if (text == "" || text ~ /[\001\033]/) return
      print text
      rest = text
      sub(/^ *[0-9]+: /, "", rest)
      if (rest == text) sub(/^\[[0-9]+\] /, "", rest)
      while (sub(/^\[((rank|default)[0-9]+\]|[0-9]+,[0-9]+\]<std(out|err)>): ?/, "", rest)) continue
      if (rest != text && rest != "" && rest !~ /^\[[^]]*[0-9]\]([:< ])/ && text !~ huge) print rest
    }
    function take(line, is_whole, label, was_cut, count, parts, i) {
      label = match(line, /^ *[0-9]+: /) ? substr(line, 1, RLENGTH) : ""
      if (label != "") {
        was_cut = (label + 0) in is_cut
        if (length(line) - RLENGTH == 1024) { if (is_whole) is_cut[label + 0]; return }
        if (was_cut) { if (is_whole) delete is_cut[label + 0]; return }
        if (added) line = substr(line, RLENGTH + 1)
      }
      count = split(line, parts, "\r")
      for (i = 1; i < count + is_whole; i++) show(parts[i])
    }
    BEGIN {
      huge = "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]\\]"
      for (i = split(cut, labels, " "); i > 0; i--) is_cut[labels[i] + 0]
    }
    NR > 1 { take(last, 1); used += length(last) + 1 }
    { last = $0 }
    END {
      take(last, 0)
      printf "\002%.0f", used
      for (i in is_cut) printf " %s", i
      print ""
    }'
}

# guard_find_match SIZE: searches the log from guard_searched to SIZE, and prints the facts of a match.
guard_find_match() {
  local guard_line guard_used
  guard_line=$(guard_read_log "$guard_searched" "$1" | guard_split_lines |
    grep -a -m 1 -E -e $'^\002' -e "$guard_stop_regex")
  if [[ $guard_line == [!$'\002']* ]]; then
    printf '%s\n' ended_for=match "ended_at_line=${guard_line:0:400}"
    return 0
  fi
  read -r guard_used guard_cut_labels <<<"${guard_line:1}"
  guard_searched=$((guard_searched + ${guard_used:-0}))
  return 1
}

# Whether this node is fetching or unpacking an image, other than for another Slurm job.
guard_is_importing() {
  local guard_pid guard_tools='(mk|un)squashfs |enroot (import|create) |(apptainer|singularity) .*://'
  guard_tools+='|(apptainer|singularity|podman|podman-hpc|docker|shifterimg) (-[^ ]+ )*(pull|build) '
  for guard_pid in $(pgrep -u "$UID" -f "^([^ ]*bash )?([^ ]*/)?($guard_tools)"); do
    grep -z '^SLURM_JOB_ID=' "/proc/$guard_pid/environ" | grep -qzvxF "SLURM_JOB_ID=$SLURM_JOB_ID" || return 0
  done
  return 1
}

# guard_report_silence OUTPUT_FOLDER: the job's processes are those with this folder in their environment.
guard_report_silence() {
  local guard_pid guard_state guard_name guard_seen guard_rank
  echo "node_state=$SLURMD_NODENAME"
  ! guard_is_importing || echo importing
  while read -r guard_pid guard_state guard_name; do
    [[ $guard_state == [TD] ]] || continue
    guard_seen=$'\n'$(tr '\0' '\n' <"/proc/$guard_pid/environ")$'\n' guard_rank=-
    [[ $guard_seen == *$'\n'"HPCLAUNCH_OUTPUT_DIR=$1"$'\n'* ]] || continue
    [[ $guard_seen == *$'\n'"SLURMD_NODENAME=$SLURMD_NODENAME"$'\n'* ]] || continue
    if [[ $guard_seen =~ [[:cntrl:]]RANK=([0-9]+) ]] ||
      [[ $guard_seen == *$'\n'SLURM_STEP_ID=[0-9]* && $guard_seen =~ [[:cntrl:]]SLURM_PROCID=([0-9]+) ]]; then
      guard_rank=${BASH_REMATCH[1]}
    fi
    echo "node_state=$SLURMD_NODENAME $guard_state $guard_rank $guard_name"
  done < <(ps -u "$UID" -o pid=,state=,comm=)
}

# Whether the job has written anything since the last call. A line that has no end yet counts, also while
# the mask for secrets holds it back.
guard_has_output() {
  local guard_was=$guard_size guard_was_read=$guard_mask_read
  if ((${#guard_secrets[@]} > 0)); then
    guard_mask_pid=${guard_mask_pid:-$(pgrep -P "$guard_copier_pid" -x sed)}
    read -r _ guard_mask_read <"/proc/${guard_mask_pid:-0}/io"
  fi
  guard_size=$(stat -c %s -- "$guard_attempt/log") || guard_size=$guard_was
  if ((guard_size <= guard_was)); then
    [[ $guard_size != "$guard_was" || $guard_mask_read != "$guard_was_read" ]]
  else
    guard_read_log "$guard_was" "$guard_size" 65536 | grep -a -v -q -E "$guard_chatter"
  fi
}

# Prints the facts of a silence, or fails if it has a harmless reason or is over.
guard_confirm_silence() {
  local guard_answers guard_line
  [[ $(timeout -s KILL 5 squeue -h -j "$guard_job" -o '<%T>') != *@(<SUSPENDED>|<STOPPED>)* ]] || return
  guard_answers=$(guard_on_each_node "$BASH" -p -c \
    "$(declare -f guard_is_importing guard_report_silence); guard_report_silence \"\$1\"" \
    hpclaunch-check "$HPCLAUNCH_OUTPUT_DIR")
  ! grep -qx importing <<<"$guard_answers" && ! guard_has_output && ((!guard_is_told)) || return
  guard_line=$(guard_read_log "$guard_log_from" "$guard_size" 262144 | tr -d '\0' | tr '\r' '\n' |
    grep -a -v -E -e "$guard_chatter" -e '^( *[0-9]+:)?[[:space:]]*$' | tail -n 1)
  printf '%s\n' ended_for=silence "ended_at_line=${guard_line:0:400}" "body_log_to=$guard_size" \
    "$(grep -a '^node_state=' <<<"$guard_answers")"
}

# guard_end_stage SECONDS: kills the stage's processes unless they are gone by then.
guard_end_stage() {
  local guard_until=$((SECONDS + $1))
  while ((SECONDS < guard_until)); do
    kill -0 -- "-$guard_body" || return 0
    sleep 0.2
  done
  kill -KILL -- "-$guard_body"
}

# For a job that is being stopped. Slurm kills it KillWait after SIGTERM, and pack.sh a little after 240 s.
# The body gets half of that time, and `after` the rest but for a fifth, in which the guard writes its record.
guard_share_kill_wait() {
  local guard_wait=30 guard_since=${guard_terminated_at:-$((SECONDS - 1))}
  if [[ -n $guard_shared ]] && guard_is_running; then
    guard_wait=240
  elif [[ $(timeout -s KILL 5 scontrol show config) =~ KillWait\ *=\ *([0-9]+) ]]; then
    guard_wait=${BASH_REMATCH[1]}
  fi
  if [[ $guard_stage == after ]]; then
    guard_wait=$((guard_wait - (guard_wait + 4) / 5))
  else
    guard_wait=$((guard_wait / 2))
  fi
  guard_end_stage "$((guard_since + guard_wait - SECONDS))"
}

# Time is the count of one-second sleeps, so neither a change of the clock nor a suspension adds to it.
# SIGURG from the guard says that it got SIGTERM.
guard_watch() {
  local guard_is_told=$guard_terminated guard_quiet=0 guard_size=$guard_log_from guard_searched=$guard_log_from
  local guard_mask_pid='' guard_mask_read='' guard_cut_labels='' guard_searched_at=''
  export LC_ALL=C
  trap '' "${guard_signals[@]}"
  trap guard_is_told=1 URG
  echo "$BASHPID"
  while kill -0 "$$"; do
    if ((guard_is_told)); then
      guard_is_told=0
      # A job that asked for SIGTERM as a warning goes on.
      if [[ -n $guard_shared ]] || ! guard_is_running; then
        [[ $guard_stages != *after ]] || guard_share_kill_wait
        return
      fi
    fi
    sleep 1
    if [[ -z $guard_silence$guard_stop_regex ]] || ((guard_is_told)); then continue; fi
    if guard_has_output || [[ -s $guard_records/quiet ]]; then guard_quiet=0; else ((++guard_quiet)); fi
    if [[ -n $guard_stop_regex && $guard_size != "$guard_searched_at" ]] && ((guard_size > guard_searched)); then
      guard_searched_at=$guard_size
      ! guard_find_match "$guard_size" || break
    fi
    [[ -n $guard_silence ]] || continue
    if ((guard_quiet > 0 && guard_quiet % (guard_silence / 60 + 1) == 0)) && guard_is_importing; then guard_quiet=0; fi
    ((guard_quiet >= guard_silence)) || continue
    ! guard_confirm_silence || break
    guard_quiet=0
  done
  kill -TERM -- "-$guard_body"
  kill -CONT -- "-$guard_body"
  guard_end_stage 10
}

# Opens descriptor 5 for what the watchdog says. It has a process group of its own.
guard_start_watchdog() {
  exec 5< <(
    exec </dev/null 2>/dev/null 6>&- 7>&- 9<&-
    set -m
    guard_watch &
    trap '' "${guard_signals[@]}"
    set +m
    wait
  )
  read -r guard_watchdog <&5
  ((!guard_terminated)) || kill -URG "$guard_watchdog" 2>/dev/null
}

# Sets guard_ended_for, and makes sure that a stage that was ended early has failed.
guard_stop_watchdog() {
  local guard_line
  # A watchdog that has written its facts is ending the stage. Let it finish, so that all of the stage's processes go.
  read -r -t 0 <&5 || kill -KILL -- "-$guard_watchdog" 2>/dev/null
  guard_watchdog=''
  while IFS= read -r guard_line; do
    guard_watch_facts+=("$guard_line")
    [[ $guard_line == ended_for=* ]] || continue
    guard_ended_for=${guard_line#*=} guard_status=$((guard_status ? guard_status : 143))
  done <&5
  exec 5<&-
}
