# shellcheck shell=bash
# Hosts with a kernel of their own: emulated by QEMU, with no network card, and reached over a
# serial port.

is_vm() { [[ -f $MACHINES/$1/vm ]]; }

install_vm() {
  [[ $HOSTTYPE == x86_64 ]] || die "virtual machines need an x86-64 machine"
  (
    lock install-vm
    install_tools qemu-system-x86_64=qemu-system-x86
    build_part vm "$({ cat "$CACHE/extras.done" "$LAB.d/recipes/vm-root"; cat "$FILES"/vm/{etc/systemd/system,usr/local/libexec}/*; } | cksum)"
  )
}

build_vm() {
  mkdir -p "$1"/{layer,work,merged}
  unshare --mount --net --pid --fork --kill-child "$LAB" internal fill-vm-disk "$1"
  rm -rf "$1"/{layer,work,merged}
}

fill_vm_disk() {
  cd "$1" || exit
  mount -t overlay overlay -o lowerdir=../debian/root,upperdir=layer,workdir=work,index=off,metacopy=off merged
  cp -R "$FILES/base/." "$FILES/vm/." merged/
  mkdir -p merged/opt/lab/extras
  mount --bind -o ro ../extras/debs merged/opt/lab/extras
  mount -t proc proc merged/proc
  mount -t tmpfs tmpfs merged/tmp
  cp "$LAB.d/recipes/vm-root" ../extras/linux-image-*.deb merged/tmp/
  chroot merged env -i PATH="$HOST_PATH" HOME=/root /tmp/vm-root
  umount merged/{opt/lab/extras,proc,tmp}
  cp merged/boot/vmlinuz-* kernel
  mkfs.ext4 -q -d merged disk.img 2G
}

# create_vm_disks DIR: the agent's disk has dist/bin as it is now.
create_vm_disks() {
  cp --sparse=always --reflink=auto "$CACHE/vm/disk.img" "$1/"
  mkdir -p "$1/agent"
  cp "$REPO/dist/bin/hostconfig-agent" "$1/agent/" || die "there is no agent to run; run 'make binaries'"
  quietly mkfs.ext4 -O ^has_journal -d "$1/agent" "$1/agent.img" 512M
  mkfifo "$1"/shell.{in,out}
  : >"$1/vm"
}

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
  local dir=$MACHINES/$1
  : >"$dir/supervisor.log"
  start_daemon "$dir/supervisor" env -C "$dir" qemu-system-x86_64 -accel tcg -m 1024 -nodefaults -nic none \
    -display none -serial file:/dev/stdout -serial pipe:shell -kernel ../../../vm/kernel \
    -append "root=/dev/nvme0n1 rw rootwait console=ttyS0 systemd.show_status=error mitigations=off cryptomgr.notests panic=-1" \
    -device nvme,serial=lab \
    -drive file=disk.img,format=raw,if=none,id=root,cache=unsafe -device nvme-ns,drive=root,nsid=1 \
    -drive file=agent.img,format=raw,if=none,id=agent -device nvme-ns,drive=agent,nsid=2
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
  echo "$id:$input:$(LC_ALL=C printf '%q ' "${@:2}")" >"$dir/shell.in"
  # Skips the answers to callers that gave up.
  until [[ $answered == "$id" ]]; do
    IFS=: read -r -t 600 -u 8 answered status output errors || die "$1 does not answer"
  done
  base64 -d <<<"$output"
  base64 -d <<<"$errors" >&2
  exit "$status"
)
