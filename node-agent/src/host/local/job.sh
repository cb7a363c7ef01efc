#!/bin/sh
# What systemd runs for the job in the directory that holds this file. It uses only built-in commands.
job=${0%/*}

case $1 in
  start)
    # $2 is the agent's directory in /proc, and $3 its handle on the job. Without that it has ended,
    # and its id may be another program's.
    # shellcheck disable=SC3013
    [ "$2/fd/$3" -ef "$job" ] || exit 0
    exec "$2/exe" job "$job" "$4"
    ;;
  stop) : >"$job/stopping" ;;
  stopped)
    [ "${EXIT_STATUS:-}" != 126 ] || : >"$job/refused"
    read -r label <"$job/label"
    if read -r code 2>/dev/null <"$job/exit"; then ending="exited $code"; else ending="was cut short"; fi
    [ "${SERVICE_RESULT:-}" != timeout ] || ending="timed out"
    echo "${SERVICE_RESULT:-unknown}" >"$job/result"
    printf '%s %s\n' "$label" "$ending" >&2
    ;;
esac
