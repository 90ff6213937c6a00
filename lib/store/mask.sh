# shellcheck shell=bash
# Keeps secrets out of a log. It runs in a job's environment, so its names start with `guard_`.

# Each secret as it is and as `bash -x` shows it, a line at a time.
guard_secret_texts() {
  local guard_name guard_quoted guard_line
  for guard_name; do
    printf -v guard_quoted %q "${!guard_name}"
    if [[ $guard_quoted == \$\'*\' ]]; then guard_quoted=${guard_quoted:2:-1}; fi
    printf '%s\n' "${!guard_name}" "${!guard_name//\'/\'\\\'\'}" "$guard_quoted" |
      while IFS= read -r guard_line; do
        # A short line of a longer secret, such as a brace, would only garble the log.
        if [[ -n $guard_line && ($guard_line == "${!guard_name}" || ${#guard_line} -ge 4) ]]; then
          printf '%d %s\n' "${#guard_line}" "$guard_line"
        fi
      done
  done
}

# guard_mask [SECRET_NAME...]: becomes a filter that masks them, longest first. They are on no command
# line. It outlasts a signal, so that a writer's last words get through.
guard_mask() {
  local guard_sed=(sed -u)
  trap '' TERM INT HUP USR1 USR2
  if type -P stdbuf >/dev/null; then guard_sed=(stdbuf -oL sed); fi
  LC_ALL=C exec "${guard_sed[@]}" -f <(guard_secret_texts "$@" | LC_ALL=C sort -rn |
    LC_ALL=C sed -e 's/^[0-9]* //' -e 's/[][\/.*^$]/\\&/g' -e 's/.*/s\/&\/[MASKED]\/g/')
}
