# shellcheck shell=bash
# Write-once files. A draft is written, read back and then linked to its name; only the link
# decides, because on NFS and Lustre neither locks nor appends can be trusted.
shopt -s nullglob
run='' content='' draft='' draft_count=0
draft_prefix=$HOSTNAME.$$.$RANDOM
trap '((draft_count == 0)) || rm -f -- "$run/tmp/$draft_prefix".*' EXIT

# cannot_write WHAT [ERROR]. The launcher waits for space if the disk is full. NFS may report that
# only when the file is closed, which bash ignores, so no ERROR at all counts as a full disk too.
cannot_write() {
  if [[ -z ${2-} || $2 == *'No space left on device'* || $2 == *'Disk quota exceeded'* ]]; then
    reply disk-full
  fi
  fail "cannot write $1${2:+ (${2##*: })}.
Nothing was damaged. Free some space, or point run_dir at a folder that you can write to."
}

# slurp FILE: sets `content`.
slurp() {
  content=''
  IFS= read -r -d '' content <"$1" || [[ -r $1 ]]
}

make_folders() {
  local said
  said=$(LC_ALL=C mkdir -p "$@" 2>&1) || cannot_write "${*: -1}" "${said%%$'\n'*}"
}

# write_draft TEXT [END_OF_NAME]: sets `draft`.
write_draft() {
  draft=$run/tmp/$draft_prefix.$((++draft_count))${2-}
  if ! { printf %s "$1" >"$draft" && slurp "$draft" && [[ $content == "$1" ]]; } 2>/dev/null; then
    cannot_write "in $run" "$(LC_ALL=C && { printf %s "$1" >"$draft"; } 2>&1)"
  fi
}

# link_draft DRAFT FILE: fails when another's file has that name.
link_draft() {
  local said
  [[ ! $1 -ef $2 ]] || return 0
  # Over NFS, a link that worked can be reported as failed.
  if ln -- "$1" "$2" 2>/dev/null || [[ $1 -ef $2 ]]; then return 0; fi
  [[ ! -e $2 ]] || return 1
  said=$(LC_ALL=C ln -- "$1" "$2" 2>&1) && return 0
  [[ $said == *'File exists' ]] || cannot_write "$2" "$said"
  return 1
}

# link_drafts DRAFT FILE [DRAFT FILE]...: tries many links side by side. `link_draft` then tells how each went.
link_drafts() { (($# == 0)) || printf '%s\0' "$@" | xargs -0 -n 2 -P 4 ln -- 2>/dev/null; }

# publish FILE TEXT: fails when the file is already there.
publish() {
  write_draft "$2"
  link_draft "$draft" "$1"
}

# create_once FILE TEXT: fails when the file is already there. Unlike `publish` it starts no process,
# but others may see the file without its text. So it is for a record that counts even when cut short.
create_once() {
  local said status
  # With noclobber bash opens with O_EXCL, which the server decides on NFS 3 and later.
  set -o noclobber
  { printf %s "$2" || true; } 2>/dev/null >"$1"
  status=$?
  set +o noclobber
  ((status != 0)) || return 0
  said=$(LC_ALL=C && set -o noclobber && { printf %s "$2" >"$1"; } 2>&1) && return 0
  [[ $said == *'cannot overwrite existing file' ]] || cannot_write "$1" "$said"
  return 1
}

# send KIND FILE [FIELD...]: replies with the file's content, if it exists.
send() {
  [[ -e $2 ]] || return 0
  slurp "$2" || fail "cannot read $2; check its owner and mode"
  reply "$1" "$content" "${@:3}"
}
