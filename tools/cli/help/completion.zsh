#compdef PROGRAM
# Zsh completion for PROGRAM: put it on fpath as _PROGRAM, or source it after compinit.
_PROGRAM() {
  # Each row is COMMAND WORD KIND HELP.
  local -a table=(
    TABLE
  )
  local -a fields flags actions clusters
  local row command=- wanted=file previous=$words[CURRENT-1]
  (( CURRENT == 2 )) || command=$words[2]
  if compset -P 1 '--*='; then previous=${IPREFIX%=}; fi
  for row in $table; do
    fields=(${(s: :)row})
    [[ $fields[1] == "$command" ]] || continue
    if [[ $fields[3] == action ]]; then
      actions+=("$fields[2]:${fields[4,-1]}")
    elif [[ $fields[2] == "$previous" && $fields[3] != switch ]]; then
      wanted=$fields[3]
    else
      flags+=("$fields[2]:${fields[4,-1]}")
    fi
  done

  if [[ $PREFIX == -* ]]; then
    _describe option flags
  elif (( $#actions > 0 && CURRENT <= 3 )); then
    _describe command actions
  elif [[ $wanted == cluster ]]; then
    clusters=(${XDG_CONFIG_HOME:-$HOME/.config}/hpclaunch/clusters/*.y*ml(N:t:r))
    _alternative 'clusters:cluster:compadd -a clusters' 'files:file:_files'
  elif [[ $wanted == folder ]]; then
    _files -/
  elif [[ $wanted == file ]]; then
    _files
  fi
}

if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM "$@"; else compdef _PROGRAM PROGRAM; fi
