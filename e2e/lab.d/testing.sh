# shellcheck shell=bash
# A root of Debian testing, for what newer systems have: uutils and needrestart as in Ubuntu 26.04,
# and dnf 5 as in Fedora. No stable Debian has a recent uutils, or any dnf 5.

TESTING_PACKAGES=(systemd systemd-sysv dbus procps util-linux apt-utils strace rust-coreutils needrestart
  busybox-static)

# install_testing LAYER
install_testing() {
  (
    lock install-testing
    build_part testing "${TESTING_PACKAGES[*]} $(cksum <"$LAB.d/recipes/debian-root")"
    build_part "$1" "$(cat "$CACHE/testing.done" "$LAB.d"/recipes/rhel-* | cksum)"
  )
}

# Testing's index expires in a week, and a mirror's copy may be older. Its signature is still checked.
build_testing() {
  REPOSITORY=haproxy RHEL="dnf5 rpm createrepo-c file" bootstrap "$1" forky "${TESTING_PACKAGES[*]}" \
    --aptopt='Acquire::Check-Valid-Until "false"'
}

build_dnf5() { build_rhel "$1" testing; }

build_uutils() {
  local tool
  mkdir -p "$1/layer/usr/bin"
  for tool in "$CACHE"/testing/root/usr/lib/cargo/bin/coreutils/*; do
    [[ ! -e $CACHE/testing/root/usr/bin/${tool##*/} ]] || ln -s "${tool#"$CACHE/testing/root"}" "$1/layer/usr/bin/"
  done
}
