#!/bin/bash
# full_for_a_while.sh HPCLAUNCH FOLDER: fills run_dir under a launcher. Run it in a mount namespace
# of its own.
program=$1
cd "$2" && mkdir disk && mount -t tmpfs -o size=2m none disk && "$program" sandbox up box --nodes 1 || exit
trap '"$program" sandbox down box' EXIT
sed -i "s|^run_dir:.*|run_dir: $2/disk|; /^file_delay:/d" box/cluster.yaml
echo 'file_delay: 1s' >>box/cluster.yaml

fill() { cat /dev/zero >disk/filler 2>/dev/null; }
# await_waits COUNT: until the launcher has said so often that it waits, or has ended.
await_waits() {
  while (($(grep -c 'run_dir is full, so' said) < $1)) && kill -0 "$launcher"; do sleep 0.1; done
}
await_file() { until [[ -e $1 ]] || ! kill -0 "$launcher"; do sleep 0.1; done; }
# start RUN FLAG...: its job runs until the file RUN.go exists.
start() {
  : >said
  "$program" submit -c box/cluster.yaml --run "$@" \
    --command "touch $PWD/$1.in; until [ -e $PWD/$1.go ]; do sleep 0.1; done" >>said 2>&1 &
  launcher=$!
}

# Full as the run is created, and again as its job ends.
fill
start a --retries 1
await_waits 1
rm disk/filler
await_file a.in
fill
touch a.go
await_waits 2
rm disk/filler
wait "$launcher"
echo "exit $?" >>said
cat said

# Interrupted while it waits, the launcher gives the cause and leaves no job behind.
printf '%s\n' 'defaults: {memory: 100M}' 'jobs:' "  long: {command: 'touch $PWD/long.in; sleep 600'}" \
  "  short: {command: 'touch $PWD/b.in; until [ -e $PWD/b.go ]; do sleep 0.1; done'}" >suite.yaml
: >said
"$program" submit suite.yaml -c box/cluster.yaml --json b.json >>said 2>&1 &
launcher=$!
await_file long.in
await_file b.in
fill
touch b.go
await_waits 1
kill "$launcher"
wait "$launcher"
grep -o -m 1 run-dir-full b.json
# shellcheck source=/dev/null
. box/env
echo "queued: $(squeue -h -t pending,running | wc -l)"
