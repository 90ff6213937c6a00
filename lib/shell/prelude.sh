# shellcheck shell=bash
# The start of every program that the launcher sends to the login node. Replies go to descriptor 3,
# so that nothing a site's set-up or wrappers print can be taken for one.
set +euxv
# Finish the program even if the launcher dies or the connection drops.
trap '' HUP PIPE
exec 3>&1 1>&2 </dev/null

# reply KIND FIELD...
reply() { printf '%s\0' "$#" "$@" >&3; }

# fail MESSAGE: ends the program with an error that the launcher does not retry.
fail() {
  reply failure "$1"
  exit 0
}

# refresh FOLDER...: an NFS client remembers for up to a minute that a name was missing. Opening
# the folder makes it ask the server again.
refresh() {
  local folder
  for folder; do : <"$folder"; done 2>/dev/null
  return 0
}
