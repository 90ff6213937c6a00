#!/bin/bash
# small_disk.sh HPCLAUNCH SUITE: uses a run_dir that is full, and then read-only. Run it in a mount
# namespace of its own, in a sandbox's folder. Its jobs never start, so no node needs the disk.
program=$1
launch() {
  "$program" "$@" -c cluster.yaml 2>&1
  echo "exit $?"
}
checksums() { find disk -type f -exec md5sum {} + | sort; }

mkdir disk && mount -t tmpfs -o size=256k none disk || exit
launch submit "$2" --run r --detach
before=$(checksums)

cat /dev/zero >disk/filler 2>/dev/null
launch submit --run new --command true
launch cancel r
echo "queued: $(squeue -h | wc -l)"
rm disk/filler

mount -o remount,ro disk
launch submit --run new --command true
mount -o remount,rw disk

[[ $before != "$(checksums)" ]] || echo intact
launch cancel r
