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

make() (
  unset CARGO_TARGET_DIR CARGO_BUILD_BUILD_DIR
  case $1 in
    # This is one of those tests.
    test*) command make -C "$CHECKOUT" help | grep "^make $1 " ;;
    # The registry is in the lab's network.
    publish) lab run -- make -C "$CHECKOUT" "$@" PROFILE=dev ;;
    *) command make -C "$CHECKOUT" "$@" PROFILE=dev ;;
  esac
)
