# shellcheck shell=bash disable=SC2154  # Comes after files.sh, which sets the shared variables.
# Finding, creating and grouping runs.

# use_root FOLDER: the cluster's run_dir.
use_root() {
  root=$1
  [[ $root != \~/* ]] || root=$HOME${root:1}
  root=${root%/}
}

# find_run [FOLDER_NAME]: the latest when no name is given.
find_run() {
  local plan latest=''
  refresh "$root" "$root/$1"
  if [[ -n $1 ]]; then
    run=$root/$1
  else
    for plan in "$root"/*/plan.json; do
      if [[ -r $plan && (-z $latest || $plan -nt $latest) ]]; then latest=$plan; fi
    done
    run=${latest%/*}
  fi
  reply folder "$run"
  [[ -n $run ]] || return 0
  send plan "$run/plan.json"
  send choice "$run/cluster"
  [[ ! -e $run/released ]] || reply released
}

# make_run_folder FOLDER_NAME private|open
make_run_folder() {
  run=$root/$1
  make_folders -- "$root"
  [[ $2 != private ]] || make_folders -m 700 -- "$run"
  make_folders -- "$run"/{tmp,events,files,jobs}
}

publish_choice() { publish "$run/cluster" "$1"; }

# publish_plan PLAN SUITE_FOLDER_NAME INDEX_ENTRY: plan.json is written last, so a run that has it is whole.
publish_plan() {
  write_draft "$1"
  add_to_index "$2" "$3"
  link_draft "$draft" "$run/plan.json"
}

# join_group GROUP_FOLDER_NAME [RECORD]: lists the group, after adding this run if given its record.
join_group() {
  local group=$root/.groups/$1 member
  refresh "$root" "$root/.groups"
  if [[ -n ${2-} ]]; then
    make_folders -- "$group"
    publish "$group/${run##*/}" "$2"
  fi
  for member in "$group"/*; do send member "$member" "$root/${member##*/}"; done
}

# leave_group GROUP_FOLDER_NAME RUN_FOLDER
leave_group() { rm -f -- "$root/.groups/$1/${2##*/}"; }

# stage_piece UPLOADER BLOB OFFSET BYTES: takes them from the program's data. Safe to repeat.
stage_piece() {
  local said upload=$run/tmp/$1.$2
  [[ ! -e $run/files/$2 ]] || upload=/dev/null
  said=$(LC_ALL=C dd of="$upload" bs=1M count="$4" seek="$3" iflag=count_bytes,fullblock oflag=seek_bytes \
    conv=notrunc status=none <&4 2>&1) || cannot_write "in $run" "$said"
}

# finish_blob UPLOADER BLOB: its name ends in its size.
finish_blob() {
  local upload=$run/tmp/$1.$2
  if [[ ! -e $run/files/$2 ]]; then
    [[ $(wc -c <"$upload") == "${2##*-}" ]] || cannot_write "all of $upload"
    link_draft "$upload" "$run/files/$2"
  fi
  rm -f -- "$upload"
}

# list_blobs MANIFEST LINES: the blobs that hold the files of a job.
list_blobs() { publish "$run/files/$1.list" "$2"; }

# add_to_index SUITE_FOLDER_NAME ENTRY: the index is a cache, so a failure only marks it as partial.
add_to_index() {
  local index=$root/.history/$1
  { [[ -d $index ]] || mkdir -p -- "$index" && : >"$index/$2"; } 2>/dev/null && return
  rm -f -- "$index/complete" 2>/dev/null
  return 1
}
