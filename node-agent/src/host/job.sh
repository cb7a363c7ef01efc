#!/bin/sh
# Runs one job from the directory that holds this file, and leaves `output` and `exit` there.
job=${0%/*}
umask 077
if [ "$1" = stopped ]; then
  echo "${SERVICE_RESULT:-unknown}" >"$job/result"
  exit 0
fi
# Whoever makes this directory first decides whether the job runs, so it never runs twice.
mkdir "$job/started" || exit 0

# `tail` bounds the output, and writes it at the end of its input. The relay before it can be
# ended, to bring that about while a stray child still holds the pipe.
(trap '' TERM && exec tail -c "$1" <"$job/copy" >"$job/output") &
collector=$!
cat <"$job/raw" >"$job/copy" &
relay=$!
trap 'wait "$collector"; exit 0' TERM

# shellcheck source=/dev/null
(umask 022 && . "$job/launch") </dev/null >"$job/raw" 2>&1
status=$?

# No process is left to time this: on cgroup v1, systemd can take seconds to see one end.
looks=0
while kill -0 "$relay"; do
  [ $((looks += 1)) -ne 100 ] || kill "$relay"
  sleep 0.01
done
wait "$collector"
echo "$status" >"$job/exit"
