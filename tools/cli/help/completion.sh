# shellcheck shell=bash
# Bash completion for PROGRAM.
_PROGRAM() {
  # Each row is COMMAND WORD KIND HELP.
  local table=(
    TABLE
  )
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=-
  local row fields wanted=file flags=() actions=() file
  ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}
  # Bash cuts --flag=value into three words.
  if [[ $current == = ]]; then current=''; fi
  if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
  for row in "${table[@]}"; do
    [[ $row == "$command "* ]] || continue
    read -ra fields <<<"$row"
    if [[ ${fields[2]} == action ]]; then
      actions+=("${fields[1]}")
    elif [[ ${fields[1]} == "$previous" && ${fields[2]} != switch ]]; then
      wanted=${fields[2]}
    elif [[ ${fields[1]} == --* ]]; then
      flags+=("${fields[1]}")
    fi
  done

  COMPREPLY=()
  if [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "${flags[*]}" -- "$current")
  elif ((${#actions[@]} > 0 && COMP_CWORD <= 2)); then
    mapfile -t COMPREPLY < <(compgen -W "${actions[*]}" -- "$current")
  elif [[ $wanted != text ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -A "$([[ $wanted == folder ]] && echo directory || echo file)" -- "$current")
  fi
  [[ $wanted == cluster ]] || return 0
  for file in "${XDG_CONFIG_HOME:-$HOME/.config}/hpclaunch/clusters/$current"*.y*ml; do
    [[ -e $file ]] || continue
    file=${file##*/}
    COMPREPLY+=("${file%.*}")
  done
}
complete -F _PROGRAM PROGRAM
