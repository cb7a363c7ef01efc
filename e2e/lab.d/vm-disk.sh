# shellcheck shell=bash
# The disks of emulated machines. Each of the parts vm, selinux and vm-node caches one image.

KERNEL_ARGUMENTS="rootwait console=ttyS0 systemd.show_status=error mitigations=off cryptomgr.notests panic=-1"
declare -A VM_PACKAGES=([vm]="" [vm-node]="apparmor grub-pc-bin linux-base" [selinux]="selinux-policy-default selinux-utils policycoreutils")
# Where a node's root partition starts. GRUB's core lies before it.
PARTITION_OFFSET=1048576
# A node's /boot comes after its root, and has room for three kernels.
ROOT_MIB=4000 BOOT_MIB=56

# install_vm PART
install_vm() {
  [[ $HOSTTYPE == x86_64 ]] || die "virtual machines need an x86-64 machine"
  (
    lock "install-$1"
    install_tools qemu-system-x86_64=qemu-system-x86 sfdisk=fdisk
    build_part "$1" "${VM_PACKAGES[$1]} $(cat "$CACHE/extras.done" "$LAB.d/vm-disk.sh" "$LAB.d"/recipes/{vm,"$1"}-root \
      "$FILES"/vm/{etc/systemd/system,usr/local/libexec}/* | cksum)" build_vm
  )
}

build_vm() {
  mkdir -p "$1"/{layer,work,merged}
  [[ ${1##*/} != vm-node ]] || local -x LATER_KERNELS=5
  [[ -z ${VM_PACKAGES[${1##*/}]} ]] || download_debs "$1/more" "${VM_PACKAGES[${1##*/}]}"
  unshare --mount --net --pid --fork --kill-child "$LAB" internal fill-vm-disk "$1"
  rm -rf "${1:?}"/{layer,work,merged,more,boot}
}

fill_vm_disk() {
  local part=${1##*/} in_root=(chroot merged env -i PATH="$HOST_PATH" HOME=/root DEBIAN_FRONTEND=noninteractive)
  cd "$1" || exit
  mount -t overlay overlay -o lowerdir=../debian/root,upperdir=layer,workdir=work,index=off,metacopy=off merged
  cp -R "$FILES/base/." "$FILES/vm/." merged/
  mkdir -p merged/opt/lab/extras
  mount --bind -o ro ../extras/debs merged/opt/lab/extras
  mount -t proc proc merged/proc
  mount -t tmpfs tmpfs merged/tmp
  cp "$LAB.d"/recipes/*-root ../extras/linux-image-*.deb merged/tmp/
  "${in_root[@]}" /tmp/vm-root
  if [[ $part != vm ]]; then
    cp -R more/debs merged/tmp/
    [[ ! -d more/kernels ]] || cp -R more/kernels merged/opt/
    "${in_root[@]}" sh -ec "apt-get install --yes --no-install-recommends /tmp/debs/*.deb"
    "${in_root[@]}" "/tmp/$part-root" "$KERNEL_ARGUMENTS"
  fi
  umount merged/{opt/lab/extras,proc,tmp}
  if [[ $part == vm-node ]]; then make_bootable_disk; else make_bare_disk "$part"; fi
}

make_bare_disk() {
  local security=""
  [[ $1 != selinux ]] || security="security=selinux"
  cp merged/boot/vmlinuz-* kernel
  echo "$KERNEL_ARGUMENTS $security" >arguments
  mkfs.ext4 -q -d merged disk.img 2G
}

# What grub-install would do, with no loop device. The boot code ends where the disk's ID begins.
make_bootable_disk() {
  truncate --size=4G disk.img
  local boot_offset=$((PARTITION_OFFSET + (ROOT_MIB << 20)))
  printf '%s\n' 'label-id: 0x1ab00001' "start=$((PARTITION_OFFSET / 512)), size=${ROOT_MIB}MiB, type=linux, bootable" \
    "start=$((boot_offset / 512)), size=${BOOT_MIB}MiB, type=linux" | sfdisk --quiet disk.img
  mv merged/boot boot
  mkdir merged/boot
  mkfs.ext4 -q -E "offset=$PARTITION_OFFSET,nodiscard" -d merged disk.img "${ROOT_MIB}M"
  mkfs.ext4 -q -m 0 -N 1024 -J size=1 -E "offset=$boot_offset,nodiscard" -d boot disk.img "${BOOT_MIB}M"
  dd if=boot/grub/i386-pc/boot.img of=disk.img bs=440 count=1 conv=notrunc
  dd if=boot/grub/i386-pc/core.img of=disk.img bs=512 seek=1 conv=notrunc
  find merged -type d -printf '%P\n' >directories
}

# create_vm_disks DIR PART: the agent's disk has dist/bin as it is now.
create_vm_disks() {
  cp --sparse=always --reflink=auto "$CACHE/$2/disk.img" "$1/"
  mkdir -p "$1/agent"
  cp "$REPO/dist/bin/hostconfig-agent" "$1/agent/" || die "there is no agent to run; run 'make binaries'"
  quietly mkfs.ext4 -O ^has_journal -d "$1/agent" "$1/agent.img" 512M
  truncate --size=128M "$1/spare.img"
  mkfifo "$1"/shell.{in,out}
  echo "$2" >"$1/vm"
}

# Makes the spare disk in DIR an EFI system partition, with systemd-boot and one entry.
create_uefi_disk() {
  local esp=(-i "$1/spare.img@@$PARTITION_OFFSET")
  (lock install-uefi && install_tools mcopy=mtools "$OVMF/OVMF_CODE_4M.fd=ovmf")
  cp "$OVMF/OVMF_VARS_4M.fd" "$1/firmware.fd"
  mkdir -p "$1"/esp/{EFI/BOOT,loader/entries}
  dpkg-deb --fsys-tarfile "$CACHE"/extras/debs/systemd-boot-efi_*.deb |
    tar --extract --to-stdout ./usr/lib/systemd/boot/efi/systemd-bootx64.efi >"$1/esp/EFI/BOOT/BOOTX64.EFI"
  cp "$CACHE/vm/kernel" "$1/esp/linux"
  printf '%s\n' "title Debian" "linux /linux" "options root=/dev/nvme0n1 rw $KERNEL_ARGUMENTS" >"$1/esp/loader/entries/debian.conf"
  printf '%s\n' 'label: gpt' "start=$((PARTITION_OFFSET / 512)), size=120M, type=uefi" | sfdisk --quiet "$1/spare.img"
  mformat "${esp[@]}" -T $((120 << 11)) -F ::
  mcopy "${esp[@]}" -s "$1"/esp/* ::
}

# Writes the node's own files, which are in DIR/disk, into its copy of the image.
create_vm_node_disks() {
  create_vm_disks "$1" vm-node
  install -D "$BIN/kubelet" "$1/disk/opt/kubernetes/kubelet"
  node_address "$(<"$1/number")" >"$1/disk/etc/lab-vm"
  # debugfs goes on past a file that is not there, but its mkdir of what is there damages the disk.
  env -C "$1/disk" find . -mindepth 1 -type d -printf '%P\n' | grep -vxFf "$CACHE/vm-node/directories" | sed 's|^|mkdir /|' >"$1/seed"
  env -C "$1/disk" find . -type l -printf 'symlink /%P %l\n' -o -type f -printf 'rm /%P\nwrite %P /%P\n' >>"$1/seed"
  quietly env -C "$1/disk" debugfs -w -f ../seed "../disk.img?offset=$PARTITION_OFFSET"
  rm -rf "$1/disk"
  truncate --size=1G "$1/images.img"
  fill_image_disk "$1"
}

fill_image_disk() {
  tar --create --directory "$CLUSTER/images" . | dd of="$1/images.img" bs=1M conv=notrunc status=none
}
