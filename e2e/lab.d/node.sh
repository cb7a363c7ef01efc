# shellcheck shell=bash
# Nodes: machines with containerd, a kubelet and a port on the bridge.

MAX_NODES=200

node_add() {
  lock cluster
  require_cluster
  create_node "$@"
  power_on "$1"
  wait_for_nodes "$1"
}

node_remove() {
  lock cluster
  require_machine "$1" node
  remove_machine "$1"
  kubectl delete node "$1" --ignore-not-found >/dev/null
  # Kubernetes would keep them for most of a minute, and hold up a new node of the same name.
  quietly kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$1" --force --wait=false
}

# create_node NAME [--rhel|--no-dbus|--vm] [--small-disk] [KUBELET ARGS]
create_node() {
  local dir=$MACHINES/$1 flavour="" small="" argument arguments=() number
  for argument in "${@:2}"; do
    case $argument in
      --rhel | --no-dbus | --vm) flavour=$argument ;;
      --small-disk) small="small-disk" ;;
      *) arguments+=("$argument") ;;
    esac
  done
  [[ $flavour != --vm || -z $small ]] || die "a node can't have both --vm and --small-disk"
  [[ $flavour != --vm ]] || install_vm vm-node
  [[ $flavour != --rhel ]] || install_missing
  create_machine "$1" node "$flavour"
  number=$(free_node_number)
  echo "$number" >"$dir/number"
  mkdir -p "$dir"/{containerd,kubelet,"$small"}
  copy_files node "$dir"
  [[ $flavour != --vm ]] || copy_files vm-node "$dir"
  # An older kubelet refuses to start with a feature gate that it doesn't know.
  ((${KUBERNETES#1.} >= 32)) || sed -i '/crashLoopBackOff/I d; /maxContainerRestart/d' "$dir/disk/etc/kubernetes/kubelet.yaml"
  sed -i "s/@NUMBER@/$number/" "$dir/disk/etc/cni/net.d/10-lab.conflist"
  create_identity "$dir/disk/etc/kubernetes/kubelet" "/O=system:nodes/CN=system:node:$1"
  cp "$CLUSTER/ca.crt" "$dir/disk/etc/kubernetes/"
  # containerd then trusts the lab's registry.
  install -D -m 0644 "$CLUSTER/ca.crt" "$dir/disk/etc/ssl/certs/lab.pem"
  echo "KUBELET_ARGS=--node-ip=$(node_address "$number") ${arguments[*]}" >"$dir/disk/etc/kubernetes/kubelet.env"
  [[ $flavour != --vm ]] || create_vm_node_disks "$dir"
  : >"$dir/complete"
}

free_node_number() {
  local number
  for ((number = 1; number <= MAX_NODES; number++)); do
    grep -qsx "$number" "$MACHINES"/*/number || { echo "$number" && return; }
  done
  die "the lab holds at most $MAX_NODES nodes"
}

wait_for_nodes() {
  local name
  retry 180 nodes_are_ready "$@" && return
  for name; do in_machine "$name" journalctl --unit=kubelet --lines=10 --no-pager >&2 || true; done
  die "not all of these nodes became Ready: $*"
}

# A Node's status outlives its power, so it counts only if it is from this boot.
nodes_are_ready() {
  local name boot_id statuses
  statuses=$(kubectl get nodes --output=jsonpath='{range .items[*]}{.metadata.name} {.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status};{end}') || return
  for name; do
    if ! { boot_id=$(boot_id_of "$name") && [[ ";$statuses" == *";$name $boot_id True;"* ]]; }; then
      sleep 0.3
      return 1
    fi
  done
}

boot_id_of() {
  if is_vm "$1"; then
    sed -n 's/.*lab-shell is ready in boot \([0-9a-f-]*\).*/\1/p' "$MACHINES/$1/supervisor.log" | tail -n 1
  else
    is_alive "$MACHINES/$1/init" && cat "/proc/$PID/root/proc/sys/kernel/random/boot_id"
  fi
}
