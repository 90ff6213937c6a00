# shellcheck shell=bash
# Finding a job's artifacts.

# list_artifacts FOLDER GLOB...: plain files only, and no link to a folder is followed downwards.
list_artifacts() {
  local folder=$1 glob match file found IFS=
  [[ $folder != \~/* ]] || folder=$HOME${folder:1}
  shopt -s globstar dotglob
  reply artifact-folder "$folder"
  for glob in "${@:2}"; do
    found=''
    if cd -- "$folder"; then
      # With an empty IFS, the glob is matched and nothing else is done to it.
      for match in ./$glob; do
        [[ -e $match ]] || continue
        while read -r -d '' file; do
          reply artifact "${file#./}"
          found=yes
        done < <(find "$match" -xtype f -print0)
      done
    fi
    [[ -n $found ]] || reply unmatched "$glob"
  done
}
