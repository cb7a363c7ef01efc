# shellcheck shell=bash
# The cluster's network: a bridge in a namespace with no uplink, held open by an idle process.
# Node number N is 10.77.0.(10+N), and its pods are in 10.244.N.0/24.

API_ADDRESS=10.77.0.1
API_SERVICE_ADDRESS=10.96.0.1

node_address() { echo "10.77.0.$((10 + $1))"; }

start_network() {
  start_daemon "$CLUSTER/network" unshare --net sleep infinity
  # Until unshare has done its work, the holder is still in this machine's own network.
  retry 30 network_is_separate || die_with_log "$CLUSTER/network.log" "could not make a network namespace"
  in_lab ip -batch - <<END
link set lo up
link add br0 address 02:77:00:00:01:00 up type bridge
address add $API_ADDRESS/24 dev br0
address add $API_SERVICE_ADDRESS/32 dev br0
END
  in_lab sysctl -qw net.ipv4.ip_forward=1
}

network_is_separate() {
  is_alive "$CLUSTER/network" && [[ $(<"/proc/$PID/comm") == sleep ]]
}

# Sets PID to the holder of the network.
require_cluster() {
  network_is_separate || die "the cluster is not up; run 'e2e/lab up'"
}

become_in_lab() {
  require_cluster
  KUBECONFIG=$CLUSTER/admin.conf KUBECACHEDIR=$CLUSTER/kubectl-cache SSL_CERT_FILE=$CLUSTER/ca.crt PATH=$BIN:$PATH \
    exec nsenter --target "$PID" --net "$@"
}

# become_shell [BASH ARGS]: the user's own start-up files could point KUBECONFIG at a real cluster.
become_shell() {
  PATH=$(realpath -m "${CARGO_TARGET_DIR:-$REPO/target}")/debug:$PATH \
    become_in_lab env PS1='lab:\w\$ ' bash --norc "$@"
}

in_lab() { (become_in_lab "$@"); }

kubectl() { in_lab "$BIN/kubectl" "$@"; }

# plug_in DIR: joins the caller's new network namespace to the bridge.
plug_in() {
  local number address
  number=$(<"$1/number")
  address=$(node_address "$number")
  quietly in_lab ip link delete "port$number" || true
  require_cluster
  # A fixed MAC address keeps the neighbours' ARP caches right across a reboot.
  ip -batch - <<END
link add eth0 address $(printf '02:77:00:00:00:%02x' "$number") type veth peer name port$number netns $PID
link set eth0 up
address add $address/24 dev eth0
route add default via $API_ADDRESS
END
  sysctl -qw net.ipv4.ip_forward=1
  in_lab ip link set "port$number" up
  in_lab ip route replace "10.244.$number.0/24" via "$address"
  [[ -f $1/cut ]] || in_lab ip link set "port$number" master br0
}

# Off the bridge the node's link stays up, and its packets are silently lost.
node_cut() {
  require_machine "$1" node
  : >"$MACHINES/$1/cut"
  set_port "$1" nomaster
}

node_heal() {
  require_machine "$1" node
  rm -f "$MACHINES/$1/cut"
  set_port "$1" master br0
}

set_port() {
  ! is_running "$1" || in_lab ip link set "port$(<"$MACHINES/$1/number")" "${@:2}"
}
