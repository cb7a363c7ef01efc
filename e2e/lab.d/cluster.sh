# shellcheck shell=bash
# The cluster as a whole.

# Keeps what works, starts what is stopped, and replaces what is half made.
cluster_up() {
  local number name names=()
  { [[ $1 =~ ^(0|[1-9][0-9]{0,2})$ ]] && (($1 <= MAX_NODES)); } || die "NODES must be from 0 to $MAX_NODES, not '$1'"
  install_cluster
  lock cluster
  if ! grep -qsx "$KUBERNETES_PART" "$CLUSTER/complete" || ! network_is_separate; then
    remove_cluster
    create_cluster
  fi
  start_control_plane
  for ((number = 1; number <= $1; number++)); do
    name=node-$number
    [[ -f $MACHINES/$name/complete ]] || create_node "$name"
    require_machine "$name" node
    [[ ! -f $MACHINES/$name/cut ]] || node_heal "$name"
    start_machine "$name"
    names+=("$name")
  done
  for name in "${names[@]}"; do wait_for_boot "$name"; done
  wait_for_nodes "${names[@]}"
  retry 60 quietly kubectl get serviceaccount default ||
    die_with_log "$CLUSTER/manager.log" "the controller manager is not working"
}

create_cluster() {
  say "starting the cluster"
  mkdir -p "$CLUSTER/images"
  cp "$CACHE/images/busybox.tar" "$CLUSTER/images/"
  start_network
  create_authority
  echo "$KUBERNETES_PART" >"$CLUSTER/complete"
}

cluster_down() {
  lock cluster
  remove_cluster
}

remove_cluster() {
  local name
  rm -f "$CLUSTER/complete"
  for name in $(machines_of node); do remove_machine "$name"; done
  stop_control_plane
  remove_tree "$CLUSTER"
}
