#!/bin/sh
# SSH_ASKPASS: hands ssh's question to the launcher, and its answer back. See askpass.cpp.
# A notice, such as "touch your key", takes no answer.
[ "${SSH_ASKPASS_PROMPT-}" != none ] || exit 0
folder=${0%/*}
exec 3<"$folder/answers"
printf '%s\0' "$1" >"$folder/questions"
IFS= read -r answer <&3 || exit 1
printf '%s\n' "$answer"
