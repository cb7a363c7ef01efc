# shellcheck shell=bash
# Machines with a kernel of their own: emulated by QEMU, and reached over a serial port.

OVMF=/usr/share/OVMF

is_vm() { [[ -f $MACHINES/$1/vm ]]; }

# Now and then the emulated kernel hangs before it has touched its disk.
start_vm() {
  launch_vm "$1"
  if ! retry 90 grep -qa EXT4-fs "$MACHINES/$1/supervisor.log"; then
    halt_machine "$1"
    launch_vm "$1"
  fi
  wait_for_vm "$1" 0
}

launch_vm() {
  : >"$MACHINES/$1/supervisor.log"
  start_daemon "$MACHINES/$1/supervisor" unshare --net "$LAB" internal emulate "$1"
}

# QEMU's user networking opens its sockets in this namespace, which stands on the bridge for a node.
# So a node reaches only the lab, and is cut off like any other.
emulate() {
  local dir=$MACHINES/$1 part more
  cd "$dir" || exit
  part=$CACHE/$(<vm)
  if [[ $(<kind) == node ]]; then
    plug_in "$dir"
    more=(-m 2048 -smp 2 -nic "user,model=virtio-net-pci,ipv6=off,hostfwd=tcp::10250-:10250"
      -drive "file=images.img,format=raw,if=none,id=images" -device "nvme-ns,drive=images,nsid=3")
  elif [[ -f uefi ]]; then
    more=(-m 1024 -nic none -drive "if=pflash,format=raw,readonly=on,file=$OVMF/OVMF_CODE_4M.fd"
      -drive "if=pflash,format=raw,file=firmware.fd")
  else
    more=(-m 1024 -nic none -kernel "$part/kernel" -append "root=/dev/nvme0n1 rw $(<"$part/arguments")")
  fi
  [[ ! -f spare.img ]] || more+=(-drive "file=spare.img,format=raw,if=none,id=spare" -device "nvme-ns,drive=spare")
  exec qemu-system-x86_64 -accel tcg -nodefaults -display none -serial file:/dev/stdout -serial pipe:shell \
    -device nvme,serial=lab \
    -drive file=disk.img,format=raw,if=none,id=root,cache=unsafe -device nvme-ns,drive=root,nsid=1 \
    -drive file=agent.img,format=raw,if=none,id=agent -device nvme-ns,drive=agent,nsid=2 "${more[@]}"
}

unplug_disk() {
  require_machine "$1"
  rm "$MACHINES/$1/spare.img" || die "$1 has no spare disk; only virtual machines do"
}

vm_boots() { grep -c 'lab-shell is ready' "$MACHINES/$1/supervisor.log" || true; }

# wait_for_vm NAME BOOTS: until it has booted more often than that.
wait_for_vm() {
  retry 400 vm_has_booted "$@" || die_with_log "$MACHINES/$1/supervisor.log" "$1 did not finish booting"
}

vm_has_booted() {
  is_alive "$MACHINES/$1/supervisor" || die_with_log "$MACHINES/$1/supervisor.log" "$1 stopped while booting"
  (($(vm_boots "$1") > $2))
}

reboot_vm() {
  local boots
  boots=$(vm_boots "$1")
  # Delayed, so that the answer gets out.
  in_vm "$1" systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot </dev/null
  wait_for_vm "$1" "$boots"
}

# in_vm NAME CMD...: reads all of stdin first, and prints once the command has ended.
in_vm() (
  dir=$MACHINES/$1 id=$BASHPID.$RANDOM input="" answered=""
  is_alive "$dir/supervisor" || die "$1 is not running; it needs 'e2e/lab node power-on $1'"
  [[ -t 0 ]] || input=$(base64 -w0)
  exec 8<>"$dir/shell.out"
  flock 8
  boots=$(vm_boots "$1") deadline=$((SECONDS + 600))
  echo "$id:$input:$(LC_ALL=C printf '%q ' "${@:2}")" >"$dir/shell.in"
  # Skips the answers to callers that gave up.
  until [[ $answered == "$id" ]]; do
    until read -r -t 0 -u 8; do
      ((SECONDS < deadline && boots == $(vm_boots "$1"))) || die "$1 does not answer, or has rebooted"
      sleep 0.05
    done
    IFS=: read -r -t 60 -u 8 answered status output errors || die "$1 does not answer"
  done
  base64 -d <<<"$output"
  base64 -d <<<"$errors" >&2
  exit "$status"
)
