# shellcheck shell=bash
# Keeps secrets out of a log. It runs in a job's environment, so its names start with `guard_`.

# guard_mask_rules whole|cut [SECRET_NAME...]: prints a program for `sed -E` that masks the secrets,
# a line of each at a time. With `cut` it also masks the two halves of one that srun has cut: srun
# passes a long line on in pieces of 1,024 bytes, with labels and other tasks' output between them.
guard_mask_rules() {
  local LC_ALL=C guard_name guard_value guard_quoted guard_line guard_whole='' guard_ends='' guard_halves=''
  local guard_parts guard_part guard_text guard_at guard_atoms guard_atom guard_head guard_tail guard_signs=''
  local guard_byte='(%|\\x)[[:xdigit:]]{2}|\\[0-7]{3}'
  # The escape character, also as XML writers and programming languages spell it.
  local guard_escape='(\x1b|\[NON-XML-CHAR-0x1B\]|&?#(x1[bB]|27);?|\\(x1b|u001b|033))'
  for guard_name in "${@:2}"; do
    guard_value=${!guard_name}
    # The forms that `bash -x` prints.
    printf -v guard_quoted %q "$guard_value"
    if [[ $guard_quoted == \$\'*\' ]]; then guard_quoted=${guard_quoted:2:-1}; else guard_quoted=''; fi
    while IFS= read -r guard_line; do
      # A short line of a longer secret, such as a brace, would only garble the log.
      [[ -n $guard_line && ($guard_line == "$guard_value" || ${#guard_line} -ge 4) ]] || continue
      # Parts of at most 64 bytes keep the regexes small.
      guard_parts=$(((${#guard_line} + 63) / 64))
      for ((guard_part = guard_parts; guard_part > 0; guard_part--)); do
        guard_text=${guard_line:0:${#guard_line}/guard_part} guard_atoms=() guard_head='' guard_tail=''
        guard_line=${guard_line:${#guard_text}}
        for ((guard_at = 0; guard_at < ${#guard_text}; guard_at++)); do
          guard_atom=${guard_text:guard_at:1}
          # Punctuation and the bytes of other letters may be escaped, as in a shell, JSON, XML or a URL.
          case $guard_atom in
            [[:alnum:]_-]) ;;
            [$'\x80'-$'\xbf']) guard_atom="($guard_atom|$guard_byte)?" ;;
            [$'\xc0'-$'\xff']) guard_atom="($guard_atom|$guard_byte|(\\\\u[[:xdigit:]]{4}){1,2}|&#?[[:alnum:]]+;)" ;;
            \') guard_atom="('\\\\''|\\\\?'|&#?[[:alnum:]]+;|%27)" ;;
            [[:punct:]\ ])
              [[ $guard_atom != [][\\/.*^\$+?\(\)\{\}\|] ]] || guard_atom=\\$guard_atom
              guard_atom="(\\\\?$guard_atom|&#?[[:alnum:]]+;|%[[:xdigit:]]{2})"
              ;;
          esac
          guard_atoms+=("$guard_atom")
        done
        printf -v guard_text %s "${guard_atoms[@]}"
        guard_whole+="|$guard_text"
        printf -v guard_text %s "${guard_atoms[@]:0:6}"
        guard_signs+="|$guard_text"
        ((${#guard_atoms[@]} > 6)) || continue
        printf -v guard_text %s "${guard_atoms[@]: -4}"
        guard_signs+="|$guard_text"
        for ((guard_at = 6; guard_at < ${#guard_atoms[@]}; guard_at++)); do
          guard_tail="($guard_tail${guard_atoms[guard_at - 6]})?"
          guard_head="(${guard_atoms[5 - guard_at]}$guard_head)?"
        done
        printf -v guard_text %s "${guard_atoms[@]:0:6}" "$guard_head|$guard_tail" "${guard_atoms[@]: -6}"
        guard_halves+="|$guard_text"
        printf -v guard_text %s "(($guard_tail${guard_atoms[-6]})?${guard_atoms[-5]})?" "${guard_atoms[@]: -4}"
        guard_ends+="|$guard_text"
      done
    done < <(printf '%s\n' "$guard_value" "$guard_quoted")
  done
  [[ -n $guard_whole ]] || return 0
  # Most lines hold no start or end of a secret, and are done after this one quick search.
  printf '%s\n' "/$guard_escape$guard_signs/M!b"
  guard_whole="s/(${guard_whole:1})+/[MASKED]/g"
  # pytest and others shorten a long value to its two ends.
  if [[ -n $guard_halves ]]; then
    guard_whole+=$'\n'"s/(${guard_halves:1})\\.\\.\\./[MASKED].../g; s/\\.\\.\\.(${guard_halves:1})/...[MASKED]/g"
  fi
  if [[ $1 == cut && -n $guard_halves ]]; then
    printf '%s\n' '/^.{1000}/M!b short' "$guard_whole" "s/${guard_halves:1}/[MASKED]/g" ':short'
    guard_whole+=$'\n'"s/^( *[0-9]+: |\\[[0-9,]+\\]<std...>: ?)?(${guard_ends:1})/\\1[MASKED]/"
  fi
  # A line loses its colour codes only when they stand inside a secret.
  printf '%s\n' "$guard_whole" "/$guard_escape/M!b" h \
    "s/$guard_escape(\\[[0-9;?]*[A-Za-z]|\\(B)//g" 't plain' ':plain'  "$guard_whole" t g
}

# guard_mask [SECRET_NAME...]: becomes a filter that masks them. They never appear in `ps`. It
# ignores signals, so that what the job prints as it is stopped reaches the log.
guard_mask() {
  local guard_sed=(sed -u)
  trap '' TERM INT HUP USR1 USR2
  if type -P stdbuf >/dev/null; then guard_sed=(stdbuf -oL sed); fi
  LC_ALL=C exec "${guard_sed[@]}" -E -f <(guard_mask_rules cut "$@")
}
