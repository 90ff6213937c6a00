# shellcheck shell=bash disable=SC2154  # Comes after files.sh, which sets the shared variables.

# publish_guard FOLDER GUARD STAND_IN: guard.sh comes last, so a folder that has it is whole.
publish_guard() {
  [[ ! -e $1/guard.sh ]] || return 0
  make_folders -- "$1"/bin{,-wrappers}
  write_draft "$3"
  chmod +x -- "$draft"
  link_draft "$draft" "$1/bin/srun"
  link_draft "$draft" "$1/bin-wrappers/srun"
  publish "$1/guard.sh" "$2"
  return 0
}
