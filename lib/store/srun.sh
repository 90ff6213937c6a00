#!/bin/bash
# Stands in for srun in a user's script and notes a call that fails. Slurm itself knows only of the
# steps that it started, not of a call that it refused.
set +euxv
PATH=${PATH//"${0%/*}:"/}
if [[ $(type -P srun) -ef $0 ]]; then
  echo "hpclaunch: the real srun is not on PATH" >&2
  exit 127
fi
(
  trap - INT QUIT
  exec srun "$@"
) <&0 &
hpclaunch_step=$!
for hpclaunch_signal in TERM INT HUP QUIT USR1 USR2; do
  # shellcheck disable=SC2064  # Both are meant to be fixed now.
  trap "kill -$hpclaunch_signal $hpclaunch_step 2>/dev/null" "$hpclaunch_signal"
done
# A signal ends `wait` early.
while kill -0 "$hpclaunch_step" 2>/dev/null; do wait "$hpclaunch_step"; done
wait "$hpclaunch_step"
hpclaunch_status=$?
((hpclaunch_status == 0)) || : >"$HPCLAUNCH_STEP_RECORDS/failed-srun.$$.$hpclaunch_status"
echo "$hpclaunch_status" >"$HPCLAUNCH_STEP_RECORDS/last-srun"
exit "$hpclaunch_status"
