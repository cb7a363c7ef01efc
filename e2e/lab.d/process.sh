# shellcheck shell=bash
# Process records. A pid is trusted only with its start time and the kernel's boot ID, so a
# record left by a crash never matches a stranger. These run on every poll, so they don't fork.

# Sets BIRTH, or fails if the process has ended.
read_birth() {
  local stat fields boot_id
  read -r stat 2>/dev/null <"/proc/$1/stat" || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] || return 1
  read -r boot_id </proc/sys/kernel/random/boot_id
  BIRTH=${fields[19]}@$boot_id
}

# record_process NAME PID: writes NAME.pid.
record_process() {
  read_birth "$2" && echo "$2 $BIRTH" >"$1.pid"
}

# is_alive NAME: sets PID.
is_alive() {
  local recorded
  read -r PID recorded 2>/dev/null <"$1.pid" && read_birth "$PID" && [[ $BIRTH == "$recorded" ]]
}

is_dead() { ! is_alive "$1"; }

# start_daemon NAME CMD...: in a session of its own, logging to NAME.log.
start_daemon() {
  is_dead "$1" || return 0
  # It records itself before it starts, so no crash leaves a daemon without a record.
  (record_process "$1" "$BASHPID" && exec setsid "${@:2}") >>"$1.log" 2>&1 </dev/null 9>&- &
  retry 30 is_alive "$1" || die_with_log "$1.log" "${1##*/} did not start"
}

stop_daemon() {
  if is_alive "$1"; then
    quietly kill -KILL -- "-$PID" "$PID" || true
    retry 60 has_ended "$1" || die "${1##*/} (pid $PID) does not end"
  fi
  rm -f "$1.pid"
}

# Its ports stay open until the last of its threads has gone.
has_ended() {
  local threads=("/proc/$PID"/task/*)
  is_dead "$1" && ((${#threads[@]} == 1))
}
