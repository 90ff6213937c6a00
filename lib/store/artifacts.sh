# shellcheck shell=bash
# Finding and reading a job's artifacts, with a few processes however many files there are.

# list_artifacts FOLDER GLOB...: plain files only, and no link to a folder is followed downwards.
# Each glob's reply is followed by the size and name of each of its files, and then by the links to
# folders that were passed over.
list_artifacts() {
  local folder=$1 glob at IFS=
  [[ $folder != \~/* ]] || folder=$HOME${folder:1}
  shopt -s globstar dotglob
  reply artifact-folder "$folder"
  for glob in "${@:2}"; do
    reply artifact-glob "$glob"
    cd -- "$folder" || continue
    refresh "$PWD"
    # With an empty IFS, the glob is matched and nothing else is done to it.
    for ((at = 1; at < ${#glob}; at++)); do
      # shellcheck disable=SC2086
      [[ ${glob:at:1} != / ]] || refresh ./${glob:0:at}/
    done
    # shellcheck disable=SC2086
    printf '%s\0' ./$glob | xargs -0 sh -c 'exec find "$@" -xtype f -print0' sh | LC_ALL=C sort -zu |
      xargs -0r stat -L --printf '3\0artifact\0%s\0%n\0' >&3
    # shellcheck disable=SC2086
    printf '%s\0' ./$glob |
      xargs -0 sh -c 'exec find "$@" -type l -xtype d -printf "2\0artifact-link\0%p\0"' sh >&3
  done
}

# send_artifacts FOLDER MOST_BYTES FILE...: the files' bytes, and then a line with each one's size,
# which shows whether they can be cut apart by the sizes that were listed.
send_artifacts() {
  cd -- "$1" || return
  {
    printf './%s\0' "${@:3}" | xargs -0 cat && printf './%s\0' "${@:3}" | xargs -0 stat -Lc %s
  } | head -c "$2" >&3
}
