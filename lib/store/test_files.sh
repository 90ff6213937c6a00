# shellcheck shell=bash disable=SC2154  # Comes after files.sh, which sets the shared variables.
# Reading the copies of a job's XML files that the guard kept.

# send_test_files FOLDER SKIP: sends about 8 MiB of them, in order, after the first SKIP.
send_test_files() {
  local LC_ALL=C file bytes=0
  while IFS= read -r -d '' file && ((bytes < 8 << 20)); do
    send test-file "$1/$file" "$file"
    bytes=$((bytes + ${#content}))
  done < <(find "$1" -type f -printf '%P\0' 2>/dev/null | sort -z | tr '\0\n' '\n\0' |
    tail -n "+$(($2 + 1))" | tr '\0\n' '\n\0')
  ((bytes < 8 << 20)) || reply more
}
