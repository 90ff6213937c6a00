# shellcheck shell=bash disable=SC2154  # Part of the guard, which sets the shared variables.
# Puts a job's `files` in its output folder.

# Each job gets copies, which it may change.
guard_stage_files() {
  local guard_entry guard_mode
  while IFS= read -r -d '' guard_entry; do
    guard_mode=${guard_entry#* }
    install -D -m "${guard_mode%% *}" -- "$guard_run/files/${guard_entry%% *}" \
      "$HPCLAUNCH_OUTPUT_DIR/${guard_mode#* }" || guard_quit "cannot write the job's files"
  done <"$guard_run/files/$guard_manifest" || guard_quit "cannot write the job's files"
}
