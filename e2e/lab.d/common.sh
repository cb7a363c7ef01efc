# shellcheck shell=bash
# Messages, waits and locks.

say() { echo "lab: $*" >&2; }

die() {
  say "$@"
  exit 1
}

bad_usage() {
  usage >&2
  exit 2
}

have() { command -v "$1" >/dev/null; }

# retry SECONDS CMD...: true once CMD succeeds, false if the time runs out first.
retry() {
  local deadline=$((SECONDS + $1)) tries=0
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    if ((++tries < 20)); then sleep 0.03; else sleep 0.2; fi
  done
}

quietly() { "$@" >/dev/null 2>&1; }

# die_with_log FILE MESSAGE
die_with_log() {
  tail -n 20 "$1" >&2 || true
  die "$2; the whole log is $1"
}

# Held on descriptor 9 until this command exits. Daemons must close it.
lock() {
  mkdir -p "$CACHE"
  exec 9>"$CACHE/$1.lock"
  flock 9
}

# Tests leave immutable files behind.
remove_tree() {
  quietly rm -rf --one-file-system "$1" && return
  quietly chattr -R -i -a "$1" || true
  rm -rf --one-file-system "$1"
}
