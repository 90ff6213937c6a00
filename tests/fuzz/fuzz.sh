#!/usr/bin/env bash
# Builds the fuzzer with clang, ASan and UBSan, and runs each target, or the named ones, for SECONDS.
# It needs Debian's clang and libclang-rt-dev. CXXFLAGS replaces the default -O1.
#
# What it finds goes to BUILD_DIR/findings. Mend the cause, and keep the input as
# tests/fuzz/inputs/TARGET/good-NAME or bad-NAME, which the ordinary tests replay.
set -euo pipefail

if (($# < 2)) || [[ ! $2 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 BUILD_DIR SECONDS [TARGET]..." >&2
  exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
build=$(realpath -m "$1")
seconds=$2
targets=("${@:3}")
if ((${#targets[@]} == 0)); then mapfile -t targets < <(ls "$here/inputs"); fi
for target in "${targets[@]}"; do
  if [[ ! -d $here/inputs/$target ]]; then
    echo "there is no target $target; name a folder of $here/inputs" >&2
    exit 2
  fi
done

cmake -S "$here/../.." -B "$build" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
  -DHPCLAUNCH_SANITIZE=ON -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG="${CXXFLAGS:--O1} -gline-tables-only -fsanitize=fuzzer-no-link"
cmake --build "$build" --target fuzzer

mkdir -p "$build/findings"
failed=()
for target in "${targets[@]}"; do
  mkdir -p "$build/corpus/$target"
  log=$build/$target.log
  if FUZZ_TARGET=$target nice "$build/bin/fuzzer" -max_total_time="$seconds" -max_len=4096 \
    -print_funcs=0 -timeout=10 -rss_limit_mb=1024 -dict="$here/words.dict" \
    -artifact_prefix="$build/findings/$target-" \
    "$build/corpus/$target" "$here/inputs/$target" >"$log" 2>&1; then
    echo "$target: $(tail -n 1 "$log")"
  else
    echo "$target: FAILED; see $log"
    failed+=("$target")
  fi
done
((${#failed[@]} == 0))
