#!/usr/bin/env bash
# Stores a run of release 0.1.0 whose unsubmitted jobs that release would pass though they fail, for
# tests/e2e/upgrade_test.cpp.
#   tools/sandbox/private-network.sh tests/history/record_unsent.sh BIN_DIR
set -euo pipefail
archive=$(realpath "$(dirname "$0")")/releases/unfinished/0.1.0-unsent.tar.gz
[[ ! -e $archive ]] || { echo "$archive exists, and is never changed" >&2 && exit 2; }
PATH=$(realpath "${1:?give the folder that holds hpclaunch}"):$PATH
box=$(mktemp -d)
trap 'hpclaunch sandbox down "$box"; rm -rf "$box"' EXIT
hpclaunch sandbox up "$box" 2>/dev/null
cd "$box"

cat >self.sub <<'END'
#!/bin/bash
cat "$0" >copy
exit 1
END
cat >login.sub <<'END'
#!/bin/bash -l
srun --ntasks=99 true 2>/dev/null
echo done
END
cat >good.sub <<'END'
#!/bin/sh -e
grep 'from a file' "$SLURM_SUBMIT_DIR/input.txt"
srun true
END
echo 'from a file' >input.txt
cat >suite.yaml <<'END'
jobs:
  first: {command: 'echo v: 1', metrics: {v: 'v: (\d+)'}}
  self: {needs: first, script: self.sub}
  login: {needs: first, script: login.sub}
  junit:
    needs: first
    command: echo '<testsuite><testcase name="a"><failure/></testcase></testsuite>' >out.xml
    artifacts: out.xml
  good: {needs: first, script: good.sub, files: input.txt}
END
# With --detach, a job waits for the verdict of a need that has metrics.
hpclaunch submit suite.yaml -c cluster.yaml --commit c1 --run unsent --detach
until [[ -e runs/unsent/jobs/first/1/end ]]; do sleep 0.1; done
tar -czf "$archive" --owner=0 --group=0 --numeric-owner runs
