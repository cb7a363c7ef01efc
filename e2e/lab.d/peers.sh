# shellcheck shell=bash
# A Debian 13 root with the tools that the benchmarks compare us with.

PEER_PACKAGES=(systemd systemd-sysv dbus procps curl util-linux apt-utils strace busybox-static login
  mgmt cfengine3 puppet-agent)

install_peers() {
  (
    lock install-peers
    build_part peers "${PEER_PACKAGES[*]} $(cksum <"$LAB.d/recipes/debian-root")"
  )
}

build_peers() {
  REPOSITORY=hello RHEL=hello bootstrap "$1" trixie "${PEER_PACKAGES[*]}"
  # Only the benchmark runs them.
  rm -f "$1"/root/etc/systemd/system/*.wants/{cf,mgmt,puppet}*
  micromamba create --yes --always-copy --prefix "$1/root/opt/salt" --override-channels \
    --channel conda-forge python=3.12 pip
  "$1/root/opt/salt/bin/python" -m pip install salt
}
