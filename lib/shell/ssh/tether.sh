#!/bin/sh
# tether.sh FOLDER COMMAND...
# Runs COMMAND until standard input ends, as it does when the launcher dies in any way. Then removes
# FOLDER and kills this process group, which the launcher made for it.
folder=$1
shift
exec 3<&0 </dev/null
{
  read -r _ <&3
  rm -rf -- "$folder"
  kill -s KILL 0
} >/dev/null 2>&1 &
exec "$@" 3<&-
