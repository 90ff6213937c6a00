# shellcheck shell=bash disable=SC2154,SC2034,SC2016  # Comes after stand_in.sh, in one file.
# Leads a bash's calls of srun and kill to the stand-in, and picks what to do from how the file was started.

# hpclaunch_define NAME: defines a function that calls the stand-in, unless NAME is a function already.
# Its body hides itself from `set -x`, and its `||` keeps `set -e` and an ERR trap out of this file.
hpclaunch_define() {
  declare -F -- "$1" >/dev/null || eval "function $1 {
    { local hpclaunch_flags=\$- hpclaunch_status=0 hpclaunch_posix=+o; set +aeuxv; } ${hpclaunch_quiet:-2>/dev/null}
    if [[ -o posix ]]; then set +o posix; hpclaunch_posix=-o; fi
    . $hpclaunch_self $1 \"\$@\" || hpclaunch_status=\$?
    [[ \$hpclaunch_posix == +o ]] || set -o posix
    { set \"-\${hpclaunch_flags//[^aeuxv]/}\"; return \$hpclaunch_status; } ${hpclaunch_quiet:-2>/dev/null}
  }"
}

# Puts the stand-in first on PATH if a folder before it has one of its programs. Only for a shell that is starting.
hpclaunch_go_first() {
  local hpclaunch_rest=$PATH: hpclaunch_folder
  while [[ -n $hpclaunch_rest ]]; do
    hpclaunch_folder=${hpclaunch_rest%%:*} hpclaunch_rest=${hpclaunch_rest#*:}
    [[ $hpclaunch_folder != "$hpclaunch_bin" ]] || return 0
    [[ ! -x $hpclaunch_folder/srun && ! -x $hpclaunch_folder/pkill ]] || break
  done
  PATH=$hpclaunch_bin:$PATH
}

# Some sites' `module load slurm` sets SLURM_CONF back to their own file.
hpclaunch_restore_conf() {
  if [[ -n ${HPCLAUNCH_SLURM_CONF-} && ${SLURM_CONF-} -ef $HPCLAUNCH_SITE_CONF &&
    ${SLURM_JOB_ID-} == "$HPCLAUNCH_STEPS_OF_JOB" ]] && ! hpclaunch_in_task; then
    SLURM_CONF=$HPCLAUNCH_SLURM_CONF
  fi
}

# Makes up for a new PATH or SLURM_CONF. PATH stays as the script set it, since bash looks in its hash table first.
# The argument only keeps `$_`.
hpclaunch_refresh() {
  local hpclaunch_name
  # Do nothing in a shell where the stand-in was not set up. It may still inherit the wrapper of `module`, which calls
  # this.
  [[ -n ${hpclaunch_bin-} ]] || return 0
  for hpclaunch_name in srun pkill killall scancel env timeout; do
    [[ ! -e $hpclaunch_bin/$hpclaunch_name ]] || hash -p "$hpclaunch_bin/$hpclaunch_name" "$hpclaunch_name" || :
  done
  hpclaunch_restore_conf
  hpclaunch_seen=$hpclaunch_bin/srun${SLURM_CONF-}
  # A sourced file may define `module` anew, so the command after it comes here too.
  [[ $BASH_COMMAND != @(.|source)\ * ]] || hpclaunch_seen=''
  # A DEBUG trap does not reach into functions, so `module` has to call this itself.
  declare -F module >/dev/null && hpclaunch_name=$(declare -f module) && [[ $hpclaunch_name != *hpclaunch_* ]] || return 0
  eval "module() {
    hpclaunch_$hpclaunch_name
    hpclaunch_module \"\$@\"
    { set -- \$?; ! declare -F hpclaunch_refresh >/dev/null || hpclaunch_refresh; return \$1; } $hpclaunch_quiet
  }"
}

# Sets hpclaunch_text to the start of what this shell is to run. Fails if that cannot be read, as from a pipe.
hpclaunch_read_text() {
  hpclaunch_text=${BASH_EXECUTION_STRING-}
  [[ -n $hpclaunch_text || ! -f $0 || $0 -ef $BASH ]] || read -r -d '' -n 200000 hpclaunch_text <"$0"
  [[ -n $hpclaunch_text ]] && ((${#hpclaunch_text} < 200000))
} 2>/dev/null

# Defines the functions that hpclaunch_prepare_for_changes chose. The argument only keeps `$_`.
hpclaunch_define_chosen() {
  local hpclaunch_name
  for hpclaunch_name in ${hpclaunch_chosen[@]+"${hpclaunch_chosen[@]}"}; do hpclaunch_define "$hpclaunch_name"; done
}

# Guards against a later change of PATH or SLURM_CONF. Both means have a price, so a shell gets only what its text
# calls for. A function named srun shows in `command -v srun` and $BASH_COMMAND. A DEBUG trap takes time, and reaches
# only the top level: any further would need `set -T`, which changes what the script's own traps do.
hpclaunch_prepare_for_changes() {
  local hpclaunch_change='((PATH|SLURM_CONF)\+?=|(module|ml|source|\.|eval|spack)[[:blank:]])' hpclaunch_name
  local hpclaunch_nested=$'(\n[[:blank:]]+|[({][^\n]*[[:blank:];]|[({]\n?)(export +)?'
  [[ " $hpclaunch_text" =~ [[:space:]\;\&\|\(]$hpclaunch_change ]] || return 0
  hpclaunch_chosen=()
  [[ $hpclaunch_text =~ (command\ +-p?v|type\ +-[a-z]+)\ +\"?(srun|\$) ]] || hpclaunch_chosen=(srun)
  for hpclaunch_name in pkill killall scancel; do
    [[ $hpclaunch_text != *$hpclaunch_name* || $hpclaunch_text == *-[pvP]\ $hpclaunch_name* ]] ||
      hpclaunch_chosen+=("$hpclaunch_name")
  done
  if hpclaunch_in_task || [[ -n $hpclaunch_own_trap || $hpclaunch_text =~ $hpclaunch_nested$hpclaunch_change|\ DEBUG ]]; then
    hpclaunch_define_chosen
  fi
  ! hpclaunch_in_task || return 0
  hpclaunch_refresh 2>/dev/null
  # The functions take over in a long loop, and under `set -v`, which would print the trap before every command.
  # They cannot make up for a script that sets SLURM_CONF.
  hpclaunch_turns=1000
  [[ $hpclaunch_text != *SLURM_CONF=* ]] || hpclaunch_turns=-1
  [[ -n $hpclaunch_own_trap ]] || trap -- '{
    [[ ${BASH_CMDS[srun]-}${SLURM_CONF-} == "$hpclaunch_seen" && $BASH_COMMAND != [.s][\ o]* ]] || hpclaunch_refresh "$_"
    [[ $- != *v* && hpclaunch_turns-- -ne 0 ]] ||
      { hpclaunch_last=$_; trap - DEBUG; hpclaunch_define_chosen "$hpclaunch_last"; }
  } '"$hpclaunch_quiet" DEBUG
}

# Whether the script is for dash or zsh. They read no BASH_ENV, but an alias can have a path as its name.
hpclaunch_takes_aliases() {
  local hpclaunch_line
  read -r hpclaunch_line <"$hpclaunch_script"
  [[ $hpclaunch_line =~ ^#!\ *([^ ]*/env\ +)?([^ ]*sh)(\ +-[a-z]+)?$ ]] &&
    [[ $(realpath -- "$(type -P -- "${BASH_REMATCH[2]}")") =~ /(dash|zsh)[^/]*$ ]]
} 2>/dev/null

# Leads this shell's calls of srun and kill to the stand-in.
hpclaunch_install() {
  local hpclaunch_text hpclaunch_name hpclaunch_real hpclaunch_aliases=''
  local hpclaunch_rest=${HPCLAUNCH_SRUN_PATHS-}/bin:/usr/bin:$PATH:
  printf -v hpclaunch_self %q "$HPCLAUNCH_STAND_IN"
  # BASH_ENV holds the variable's name and not its value, since bash expands BASH_ENV as it starts.
  if [[ ${BASH_ENV-} != '${HPCLAUNCH_STAND_IN-}' ]]; then
    export HPCLAUNCH_BASH_ENV=${BASH_ENV-} BASH_ENV='${HPCLAUNCH_STAND_IN-}'
  fi
  # Leaves alone a bash that is part of a call, such as a site's wrapper around srun.
  [[ ${SLURM_STEP_ID-} != "${HPCLAUNCH_CALLER_STEP-none}" ]] || return 0
  if [[ -n ${HPCLAUNCH_EPILOG+set} && ${SLURM_EPILOG-} != "$HPCLAUNCH_STAND_IN" ]]; then
    # An epilog named srun is the stand-in of the job that submitted this one.
    [[ ${SLURM_EPILOG-} == */srun ]] || HPCLAUNCH_EPILOG=${SLURM_EPILOG-}
    export SLURM_EPILOG=$HPCLAUNCH_STAND_IN
  fi
  # A restricted shell could not run the functions.
  ! shopt -q restricted_shell || return 0
  hpclaunch_read_text || hpclaunch_text+=' ( PATH= srun'
  # The redirections that hide a command from `set -x`. For `exec {fd}>trace`, bash picks from 10 up.
  hpclaunch_quiet='2>/dev/null'
  if [[ "$hpclaunch_text ${BASH_XTRACEFD:+BASH_XTRACEFD=$BASH_XTRACEFD}" =~ BASH_XTRACEFD=\"?([0-9]+)|BASH_XTRACEFD ]]; then
    hpclaunch_quiet="${BASH_REMATCH[1]:-10>/dev/null 11}>/dev/null $hpclaunch_quiet"
  fi
  while [[ -n $hpclaunch_rest ]]; do
    hpclaunch_name=${hpclaunch_rest%%:*} hpclaunch_rest=${hpclaunch_rest#*:}
    hpclaunch_name=${hpclaunch_name%/srun}/srun
    if [[ $hpclaunch_name =~ ^/[[:alnum:]/_.+-]+$ && -x $hpclaunch_name && ! -e ${hpclaunch_name%/*}/../guard.sh ]]; then
      hpclaunch_define "$hpclaunch_name"
      hpclaunch_aliases+="alias $hpclaunch_name='\"\$HPCLAUNCH_STAND_IN\" --hpclaunch-as=$hpclaunch_name'; "
    fi
  done
  # A task may be in a container that has no srun.
  [[ -n $hpclaunch_aliases ]] || ! hpclaunch_in_task || return 0
  if ! hpclaunch_in_task || [[ $hpclaunch_text == *srun* ]]; then hpclaunch_define kill; fi
  hpclaunch_bin=${HPCLAUNCH_STAND_IN%/*}
  hpclaunch_go_first
  hpclaunch_restore_conf
  if [[ -n ${hpclaunch_script-} ]]; then
    # The script is about to start, perhaps in a bash that will not read this file: one that runs as
    # sh, or whose profile sets BASH_ENV, as Lmod's does.
    hpclaunch_define srun
    export -f srun
    if [[ -n ${HPCLAUNCH_SRUN_PATHS-} ]] && hpclaunch_takes_aliases; then
      # shellcheck disable=SC2034  # For script.sub.
      hpclaunch_script_flags=(-c "$hpclaunch_aliases. \"\$0\"")
    fi
  else
    [[ $(declare -f srun) != *hpclaunch_* ]] || unset -f srun
    hpclaunch_prepare_for_changes
  fi
}

if [[ $0 == /bin/./bash && ${SLURM_SCRIPT_CONTEXT-} == prolog_task ]]; then
  exec "$0" -p "${HPCLAUNCH_STAND_IN%/*/*}/guard.sh" --hook guard_watch_task
elif [[ $0 == "${SLURM_EPILOG-}" && $0 -ef ${BASH_SOURCE[0]} && ${SLURM_SCRIPT_CONTEXT-} == epilog_srun ]]; then
  hpclaunch_recover_variables
  export HPCLAUNCH_{STEP_RECORDS,STEPS_OF_JOB,EPILOG}
  exec "$BASH" -p "${0%/*/*}/guard.sh" --hook guard_run_epilog "$@"
elif [[ $0 -ef ${BASH_SOURCE[0]} && ${1-} == --hpclaunch-as=* ]]; then
  hpclaunch_call program "${1#*=}" "${@:2}"
elif [[ $0 -ef ${BASH_SOURCE[0]} ]]; then
  hpclaunch_call program "${0##*/}" "$@"
elif [[ -n ${hpclaunch_flags-} ]]; then
  hpclaunch_call function "$@"
else
  hpclaunch_own_trap=''
  # shellcheck source=/dev/null
  [[ ! -r ${HPCLAUNCH_BASH_ENV-} ]] || { . "$HPCLAUNCH_BASH_ENV"; hpclaunch_own_trap=$(trap -p DEBUG); }
  hpclaunch_install
  { set "-${hpclaunch_options//[^aeuxv]/}"; } 2>/dev/null
fi
