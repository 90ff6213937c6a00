# shellcheck shell=bash disable=SC2154  # Part of the guard, which sets the shared variables.
# Puts a job's `files` in its output folder.

# Each job gets copies, which it may change.
guard_stage_files() {
  local guard_archive
  while read -r guard_archive; do
    # Neither path is an argument, since tar gives a meaning to colons and backslashes in those.
    (cd -- "$HPCLAUNCH_OUTPUT_DIR" && TAR_OPTIONS='' exec tar -xmpof -) \
      <"$guard_run/files/$guard_archive" || guard_quit "cannot write the job's files"
  done <"$guard_run/files/$guard_manifest.list" || guard_quit "cannot write the job's files"
}
