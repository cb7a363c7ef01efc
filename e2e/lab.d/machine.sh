# shellcheck shell=bash
# Machines: what standalone hosts and cluster nodes have in common.

HOST_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

check_name() {
  [[ $1 =~ ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$ ]] ||
    die "'$1' is not a host name: use up to 63 lower-case letters, digits and hyphens"
}

# require_machine NAME [KIND]
require_machine() {
  check_name "$1"
  [[ -f $MACHINES/$1/kind ]] || die "there is no ${2:-node or host} named $1; see 'e2e/lab status'"
  [[ $# == 1 || $(<"$MACHINES/$1/kind") == "$2" ]] || die "$1 is not a $2"
}

# machines_of KIND
machines_of() {
  local dir
  for dir in "$MACHINES"/*; do
    if [[ -f $dir/kind && $(<"$dir/kind") == "$1" ]]; then echo "${dir##*/}"; fi
  done
}

list_machines() {
  local kind name state
  for kind in node host; do
    for name in $(machines_of "$kind"); do
      state=on
      [[ ! -f $MACHINES/$name/cut ]] || state="cut"
      is_alive "$MACHINES/$name/supervisor" || state=off
      echo "$name $kind $state"
    done
  done
}

# create_machine NAME KIND [--FLAVOUR]: a new disk. `complete` is for the caller to write.
create_machine() {
  local dir=$MACHINES/$1 id
  check_name "$1"
  [[ ! -f $dir/complete ]] || die "$1 exists already; see 'e2e/lab status'"
  remove_machine "$1"
  mkdir -p "$dir"/{disk,work,root}
  echo "$2" >"$dir/kind"
  [[ -z ${3:-} ]] || : >"$dir/${3#--}"
  copy_files base "$dir"
  [[ ${3:-} != --no-dbus ]] || copy_files no-dbus "$dir"
  read -r id </proc/sys/kernel/random/uuid
  echo "${id//-/}" >"$dir/disk/etc/machine-id"
  echo "$1" >"$dir/disk/etc/hostname"
  echo "127.0.0.1 localhost $1" >"$dir/disk/etc/hosts"
  : >"$dir/disk/etc/resolv.conf"
}

# copy_files SET DIR
copy_files() { cp -R "$FILES/$1/." "$2/disk/"; }

remove_machine() {
  halt_machine "$1"
  rm -f "$MACHINES/$1/complete"
  remove_tree "$MACHINES/$1"
}

# Like pulling the plug: nothing gets to shut down.
halt_machine() {
  stop_daemon "$MACHINES/$1/supervisor"
  remove_cgroups "$MACHINES/$1"
}

start_machine() {
  is_dead "$MACHINES/$1/supervisor" || return 0
  halt_machine "$1"
  start_daemon "$MACHINES/$1/supervisor" unshare --mount "$LAB" internal supervise "$1"
}

power_on() {
  require_machine "$1"
  [[ $(<"$MACHINES/$1/kind") == host ]] || require_cluster
  if is_vm "$1"; then
    is_alive "$MACHINES/$1/supervisor" || start_vm "$1"
    return
  fi
  start_machine "$1"
  wait_for_boot "$1"
}

power_off() {
  require_machine "$1"
  halt_machine "$1"
}

reboot_machine() {
  local before
  if is_vm "$1"; then
    reboot_vm "$1"
    return
  fi
  require_running "$1"
  before=$(<"$MACHINES/$1/init.pid")
  # The shutdown may end systemctl before it answers.
  quietly in_machine "$1" systemctl reboot || true
  retry 180 has_new_init "$1" "$before" || die_with_log "$MACHINES/$1/supervisor.log" "$1 did not reboot"
  wait_for_boot "$1"
}

has_new_init() { [[ $(<"$MACHINES/$1/init.pid") != "$2" ]]; }

wait_for_boot() {
  retry 180 has_booted "$1" || die_with_log "$MACHINES/$1/supervisor.log" "$1 did not finish booting"
}

has_booted() {
  is_alive "$MACHINES/$1/supervisor" || die_with_log "$MACHINES/$1/supervisor.log" "$1 stopped while booting"
  local socket=dbus/system_bus_socket
  [[ ! -f $MACHINES/$1/no-dbus ]] || socket=systemd/private
  is_alive "$MACHINES/$1/init" && [[ -S /proc/$PID/root/run/$socket ]] &&
    [[ $(in_machine "$1" timeout 30 systemctl is-system-running --wait 2>/dev/null) =~ ^(running|degraded)$ ]]
}

is_running() {
  if is_vm "$1"; then is_alive "$MACHINES/$1/supervisor"; else is_alive "$MACHINES/$1/init"; fi
}

# Sets PID to the machine's init.
require_running() {
  require_machine "$1"
  is_alive "$MACHINES/$1/init" || die "$1 is not running; it is rebooting, or needs 'e2e/lab node power-on $1'"
}

# become_in_machine NAME CMD...
become_in_machine() {
  if is_vm "$1"; then
    in_vm "$@"
    exit
  fi
  require_running "$1"
  # A shutdown stops every process for a moment. nsenter would stop with its child, and for good, so
  # timeout does the forking, with no limit.
  exec nsenter --no-fork --target "$PID" --mount --uts --ipc --net --pid --cgroup \
    /usr/bin/timeout --foreground 0 \
    /usr/bin/setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio \
    /usr/bin/env -i PATH="$HOST_PATH" HOME=/root LANG=C.UTF-8 ${TERM:+"TERM=$TERM"} "${@:2}"
}

in_machine() { (become_in_machine "$@"); }
