# shellcheck shell=bash
# Standalone hosts: machines with no Kubernetes.

host_up() {
  (($# <= 2)) || bad_usage
  install_missing
  case ${2:-} in
    "" | --rhel | --no-dbus) ;;
    --peers) install_peers ;;
    --uutils | --dnf5) install_testing "${2#--}" ;;
    --vm | --selinux) install_vm "${2#--}" ;;
    --uefi) install_vm vm ;;
    *) bad_usage ;;
  esac
  create_machine "$1" host "${2:-}"
  case ${2:-} in
    --vm | --selinux) create_vm_disks "$MACHINES/$1" "${2#--}" ;;
    --uefi) create_vm_disks "$MACHINES/$1" vm && create_uefi_disk "$MACHINES/$1" ;;
  esac
  : >"$MACHINES/$1/complete"
  power_on "$1"
}

host_down() {
  check_name "$1"
  [[ ! -f $MACHINES/$1/kind ]] || require_machine "$1" host
  remove_machine "$1"
}

# Also takes what a crash left half made.
hosts_down() {
  local dir
  for dir in "$MACHINES"/*; do
    [[ ! -d $dir ]] || remove_machine "${dir##*/}"
  done
}
