# shellcheck shell=bash
# Certificates, etcd and the Kubernetes control plane.

NEW_KEY=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

create_authority() {
  quietly openssl req -x509 "${NEW_KEY[@]}" -keyout "$CLUSTER/ca.key" -out "$CLUSTER/ca.crt" -subj /CN=lab -days 365
  openssl ecparam -name prime256v1 -genkey -noout -out "$CLUSTER/service-accounts.key"
  create_identity "$CLUSTER/api" /CN=api
  create_identity "$CLUSTER/admin" /O=system:masters/CN=admin
}

# create_identity PATH SUBJECT: writes PATH.key, PATH.crt and the kubeconfig PATH.conf.
create_identity() {
  openssl req "${NEW_KEY[@]}" -keyout "$1.key" -subj "$2" 2>/dev/null |
    quietly openssl x509 -req -CA "$CLUSTER/ca.crt" -CAkey "$CLUSTER/ca.key" -days 365 -out "$1.crt" \
      -set_serial "$RANDOM$RANDOM" -extfile <(echo "subjectAltName=IP:$API_ADDRESS,IP:$API_SERVICE_ADDRESS")
  install -m 0600 /dev/stdin "$1.conf" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts:
  - name: lab
    context: {cluster: lab, user: lab}
clusters:
  - name: lab
    cluster:
      server: https://$API_ADDRESS
      certificate-authority-data: $(base64 -w0 "$CLUSTER/ca.crt")
users:
  - name: lab
    user:
      client-certificate-data: $(base64 -w0 "$1.crt")
      client-key-data: $(base64 -w0 "$1.key")
END
}

# Ahead of compilers and tests in the CPU queue, so that load doesn't look like a dead node.
start_component() {
  require_cluster
  start_daemon "$CLUSTER/$1" nice -n -5 nsenter --target "$PID" --net env -i -C "$CLUSTER" "${@:2}"
}

start_etcd() {
  start_component etcd "$CACHE/etcd/etcd" --data-dir=etcd --unsafe-no-fsync --log-level=warn
}

start_api() {
  start_component api "$BIN/kube-apiserver" --etcd-servers=http://127.0.0.1:2379 \
    --secure-port=443 --advertise-address="$API_ADDRESS" --service-cluster-ip-range=10.96.0.0/24 \
    --client-ca-file=ca.crt --tls-cert-file=api.crt --tls-private-key-file=api.key \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=service-accounts.key --service-account-signing-key-file=service-accounts.key \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --allow-privileged \
    --admission-control-config-file="$FILES/admission.yaml" \
    --kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key \
    --kubelet-preferred-address-types=InternalIP
}

start_control_plane() {
  local client=(--kubeconfig=admin.conf --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000)
  start_etcd
  start_api
  wait_for_api
  # kubelet renews its lease every 3 s, so a node is dead after five misses.
  start_component manager "$BIN/kube-controller-manager" "${client[@]}" \
    --service-account-private-key-file=service-accounts.key --root-ca-file=ca.crt \
    --node-monitor-period=1s --node-monitor-grace-period=15s
  start_component scheduler "$BIN/kube-scheduler" "${client[@]}"
}

wait_for_api() {
  retry 180 api_is_ready || die_with_log "$CLUSTER/api.log" "the API server is not ready"
}

wait_for_api_if_complete() {
  if is_alive "$CLUSTER/api" && is_alive "$CLUSTER/etcd"; then wait_for_api; fi
}

api_is_ready() {
  is_alive "$CLUSTER/etcd" || die_with_log "$CLUSTER/etcd.log" "etcd stopped"
  is_alive "$CLUSTER/api" || die_with_log "$CLUSTER/api.log" "the API server stopped"
  quietly kubectl get --raw /readyz --request-timeout=5s || { sleep 0.3 && false; }
}

stop_control_plane() {
  local component
  for component in registry scheduler manager api etcd network; do stop_daemon "$CLUSTER/$component"; done
}
