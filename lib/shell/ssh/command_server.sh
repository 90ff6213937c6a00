#!/usr/bin/env bash
# Runs the launcher's commands on the login node, one at a time, until its input ends.
# remote_shell.cpp is the other side. For each command:
#
#   reads   TOKEN                  writes  TOKEN:ready on both streams
#   reads   ARGUMENTS INPUT_SIZE, then each argument's SIZE and escaped text, then the input
#                                  writes  the command's output
#                                          TOKEN:exited N or TOKEN:signalled N on standard output
#                                          TOKEN:end on standard error
#                                          TOKEN:idle once nothing of the command can write any more
#
# Variables have a prefix so as not to overwrite any that the user exports.

# Sites export TMOUT to log idle users out, and `read` obeys it.
unset TMOUT
export -n SHELLOPTS BASHOPTS
# Under sshd, `bash -c` reads ~/.bashrc when SHLVL is low. Raise it so that commands do not.
export SHLVL=3

read_request() {
  local hpclaunch_count hpclaunch_size hpclaunch_word
  read -r hpclaunch_count hpclaunch_input_size || return
  hpclaunch_argv=()
  while ((hpclaunch_count-- > 0)); do
    read -r hpclaunch_size && IFS= read -r -N "$hpclaunch_size" hpclaunch_word || return
    # The leading dot keeps the word from being empty, which old versions of bash mishandle.
    printf -v hpclaunch_word %b "$hpclaunch_word"
    hpclaunch_argv+=("${hpclaunch_word:1}")
  done
}

pass_input() {
  if ((hpclaunch_input_size > 0)); then exec head -c "$hpclaunch_input_size"; fi
}

# Copies input to output. It keeps reading when the connection is gone, so that the command does not
# die of SIGPIPE.
relay() {
  trap '' PIPE
  exec tee /dev/null 2>/dev/null
}

# Runs the command with its output on descriptors 3 and 4. Bash's own job messages, and the exit
# status, go to `report`.
run_command() {
  # Job control gives it a process group of its own, and leaves SIGINT and SIGQUIT at their defaults.
  set -m
  (exec -- "${hpclaunch_argv[@]}") <&0 >&3 2>&4 3>&- 4>&- &
  wait "$!"
  local hpclaunch_status=$?
  jobs
  echo "status $hpclaunch_status"
  set +m
  # Input that the command left unread must not be taken for the next request.
  if read -r -d '' -n 1; then exec cat >/dev/null; fi
} 2>&1

# Writes the command's ending. `exit 143` and SIGTERM have the same status, so tell them apart by
# bash's job message: "Exit 143" or "Terminated".
report() {
  local remarks='' line status ending=exited
  while read -r line && [[ $line != status\ * ]]; do remarks+=$line; done
  [[ -n $line ]] || return
  status=${line#status }
  if ((status > 128)) && [[ $remarks != *[!0-9]"$status"[!0-9]* ]]; then
    ending=signalled status=$((status - 128))
  fi
  echo "$hpclaunch_token:$ending $status" >&3
  echo "$hpclaunch_token:end" >&4
}

while read -r hpclaunch_token; do
  echo "$hpclaunch_token:ready"
  echo "$hpclaunch_token:ready" >&2
  read_request || break
  { { pass_input | run_command | report; } 4>&1 2>/dev/null | relay >&2 3>&-; } 3>&1 | relay
  echo "$hpclaunch_token:idle"
done
