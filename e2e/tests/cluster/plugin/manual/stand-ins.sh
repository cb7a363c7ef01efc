#!/bin/bash
# Sourced before each of the manual's commands: where its programs are in the lab. $CHECKOUT is the
# repository, and $HOST a host with no agent.

lab() { "$CHECKOUT/e2e/lab" "$@"; }
kubectl() { lab kubectl "$@"; }
helm() { lab helm "$@"; }
journalctl() { lab exec node-1 -- journalctl "$@" | grep -v '^-- No entries'; }
sudo() { lab exec "$HOST" -- env --chdir /srv "$@"; }

cargo() {
  # The dependencies are built already, without optimisation.
  env --chdir "$CHECKOUT" cargo "$@" --debug --force --root "$HOME/.cargo"
}

make() {
  case $1 in
    # This is one of those tests.
    test*) command make -C "$CHECKOUT" help | grep "^make $1 " ;;
    # The lab's builder need not be docker.
    *) (unset CARGO_TARGET_DIR CARGO_BUILD_BUILD_DIR && command make -C "$CHECKOUT" "${@/BUILDER=docker/PROFILE=dev}" PROFILE=dev) ;;
  esac
}

# The lab is the cluster, and loads an image as kind does.
kind() {
  local node
  case "$1 $2" in
    'create cluster') lab up 3 ;;
    'load image-archive')
      for node in node-1 node-2 node-3; do
        lab exec "$node" -- ctr --namespace k8s.io images import - <"$3"
      done
      ;;
    *) return 1 ;;
  esac
}

# The lab has no registry.
skopeo() { test -s "${3#oci-archive:}"; }
